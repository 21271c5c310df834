"""Choosing elements, in one launch with no tables."""

from typing import NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.resizing import Resizing, as_three
from cupyops.cuda.resizing.axes import HEADERS, index_for, prepare, shares_of, stage_planes
from cupyops.cuda.runtime.boundary import fills, store
from cupyops.cuda.runtime.launch import Kernel, blocks_for, variants
from cupyops.cuda.runtime.planes import loaded, stored

_PICK = Kernel(
    "pick",
    (*HEADERS, "runtime/runs.cuh", "resizing/picking.cu"),
    variants(Word=("u1", "u2", "u4", "u8"), WORDS=[1]) + variants(Word=["u8"], WORDS=[2]),
)


class Constant(NamedTuple):
    """The bits of an element of up to 16 bytes."""

    low: np.uint64
    high: np.uint64


@fills(1, channels_last=True)
def pick(x: Array, resizing: Resizing, y: Array) -> None:
    """Copy the chosen elements."""
    axes, rank = as_three(resizing.axes), len(resizing.axes)
    if all(axis.is_copied for axis in axes):
        store(x, y)
        return
    staged = stage_planes(y, rank)
    source, target = loaded(x, rank), stored(staged, rank)
    shares = shares_of(source, target, [axis.output for axis in axes])
    constant = Constant(*np.frombuffer(resizing.fill.ljust(16, b"\0"), np.uint64))
    inputs = (*source, *map(prepare, axes), constant, shares, shares.threads, target.planes)
    word = min(x.itemsize, 8)
    _PICK(
        inputs,
        (target.array,),
        grid=blocks_for(shares.threads),
        Word=f"u{word}",
        WORDS=x.itemsize // word,
        Index=index_for(axes, *inputs, y),
    )
    store(staged, y)
