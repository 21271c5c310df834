"""The sizes of the card, and the Python side of indexing.cuh."""

import functools
from typing import NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import Triple

WARP = 32
# About as many threads as the largest cards hold at once. Work is split until it has this many.
FULL_CARD = 2**18
# The most that one chunk of a convolution's columns takes.
WORKSPACE_BYTES = 256 * 10**6
# What pooling and the box operators may always take. Smaller slabs would not fill the card.
LEAST_SCRATCH_BYTES = 2**24


class Divisor(NamedTuple):
    """A `value`, with what a kernel needs to divide by it without dividing."""

    magic: np.uint64
    shift: int
    value: int


@functools.lru_cache(maxsize=4096)
def divisor(value: int) -> Divisor:
    """Prepare Granlund and Montgomery's division. Zero, which only empty work has, is allowed."""
    if value == 0:
        return Divisor(np.uint64(0), 0, 0)
    shift = (value - 1).bit_length()
    return Divisor(np.uint64(((2**shift - value) << 64) // value), shift, value)


def divisors(values: Triple) -> tuple[Divisor, Divisor, Divisor]:
    """Prepare a divisor for each axis."""
    z, y, x = map(divisor, values)
    return z, y, x


def scratch_bytes(x: Array) -> int:
    """Give the room for temporaries of a call on `x`: under a tenth of it, if it is large."""
    return int(max(x.size * x.itemsize // 12, LEAST_SCRATCH_BYTES))


def by_width(indices: Array | None) -> tuple[Array | None, Array | None]:
    """Pass indices to a pair of parameters, an int32 and an int64 pointer, of which one is null."""
    return (indices, None) if indices is not None and indices.itemsize == 4 else (None, indices)
