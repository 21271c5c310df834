"""Softmax, its logarithm and their gradients, in one launch each."""

import functools
import math
from typing import NamedTuple

import numpy as np

from cupyops.core.activations import Classes
from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT32, FLOAT64, FLOATS
from cupyops.core.geometry import Shape
from cupyops.core.layouts import memory_order
from cupyops.cuda.elementwise.orders import arranged
from cupyops.cuda.runtime.boundary import fills
from cupyops.cuda.runtime.indexing import FULL_CARD, WARP, Divisor, divisor
from cupyops.cuda.runtime.launch import BASICS, BLOCK, Kernel, blocks_for, variants
from cupyops.cuda.runtime.plans import planned

_FILES = (*BASICS, "elementwise/probabilities.cu")
_SOFTMAX = Kernel("softmax", _FILES, variants(T=FLOATS, Index=[np.int64]))
_SOFTMAX_GRAD = Kernel("softmax_grad", _FILES, variants(T=[FLOAT32, FLOAT64], Index=[np.int64]))
# Fewer classes than this to a thread would not pay for the barriers that merge a team.
_CLASSES_PER_THREAD = 8


class Lines(NamedTuple):
    """The lines along the classes, each shared by `team` threads that are `spacing` apart."""

    total: int
    classes: int
    inner: Divisor
    team: int
    spacing: int


@planned
def softmax(x: Array, classes: Classes, y: Array) -> None:
    """Turn each line of logits into probabilities, or their logarithms."""
    _launch_in_order(_SOFTMAX, classes, x, y)


@planned
def softmax_grad(y: Array, gy: Array, classes: Classes, gx: Array) -> None:
    """Give the logits' gradient."""
    _launch_in_order(_SOFTMAX_GRAD, classes, y, gy, gx)


def _launch_in_order(kernel: Kernel, classes: Classes, *arrays: Array) -> None:
    order = memory_order(arrays[-1])
    *operands, result = arranged(order, *arrays)
    lines = _lines(result.shape, classes.axis if order is None else order.index(classes.axis))
    _launch(operands[0], operands[1:], kernel, lines, classes.logarithm, result)


@fills(1)
def _launch(
    first: Array, others: list[Array], kernel: Kernel, lines: Lines, logarithm: bool, result: Array
) -> None:
    grid = blocks_for(lines.total * lines.team)
    kernel((first, *others, lines, logarithm), (result,), grid=grid, T=result.dtype, Index=np.int64)


@functools.lru_cache(1024)
def _lines(shape: Shape, axis: int) -> Lines:
    classes, inner = shape[axis], math.prod(shape[axis + 1 :])
    total = math.prod(shape) // classes
    team = min(_power_of_two(blocks_for(classes, _CLASSES_PER_THREAD)), BLOCK)
    if inner == 1:
        return Lines(total, classes, divisor(1), team, 1)
    # Lines side by side are read in runs, so a team is only as large as it takes to fill the card.
    side_by_side = min(_power_of_two(inner), WARP)
    team = min(team, BLOCK // side_by_side, _power_of_two(blocks_for(FULL_CARD, total)))
    return Lines(total, classes, divisor(inner), team, BLOCK // team)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
