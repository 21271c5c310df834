"""Activations and their gradients, in one launch that follows the result's memory."""

import functools
from typing import NamedTuple

import numpy as np

from cupyops.core.activations import Activation
from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS
from cupyops.core.geometry import Shape
from cupyops.core.layouts import memory_order
from cupyops.cuda.elementwise.orders import arranged
from cupyops.cuda.runtime.boundary import fills, load
from cupyops.cuda.runtime.indexing import Divisor, divisor
from cupyops.cuda.runtime.launch import BASICS, BLOCK, Kernel, blocks_for, variants
from cupyops.cuda.runtime.plans import planned

_FILES = (*BASICS, "runtime/activations.cuh", "elementwise/activations.cu")
# A flat pass has so little index arithmetic that a narrow `Index` is not worth its variants.
_VARIANTS = variants(T=FLOATS, Index=[np.int64])
_ACTIVATE = Kernel("activate", _FILES, _VARIANTS)
_ACTIVATION_GRAD = Kernel("activation_grad", _FILES, _VARIANTS)
_ELEMENTS = 4  # to a thread


class Strided(NamedTuple):
    """Up to four loops, from the innermost. The outermost has no size, and the last stride."""

    loops: int
    sizes: tuple[Divisor, Divisor, Divisor]
    strides: tuple[int, int, int, int]


_FLAT = Strided(1, (divisor(1),) * 3, (0, 0, 0, 1))


@planned
def activate(x: Array, activation: Activation, y: Array) -> None:
    """Apply the function to each element."""
    x, y = arranged(memory_order(y), x, y)
    _launch(x, _ACTIVATE, (), activation, y)


@planned
def activation_grad(x: Array, gy: Array, activation: Activation, gx: Array) -> None:
    """Multiply each element of `gy` by the function's slope."""
    x, gy, gx = arranged(memory_order(gx), x, gy, gx)
    _launch(x, _ACTIVATION_GRAD, _in_place(gy), activation, gx)


@fills(1)
def _launch(
    x: Array, kernel: Kernel, others: tuple[object, ...], activation: Activation, y: Array
) -> None:
    inputs = (x, *others, y.size, int(activation.kind), float(activation.parameter))
    kernel(inputs, (y,), grid=blocks_for(y.size, BLOCK * _ELEMENTS), T=y.dtype, Index=np.int64)


def _in_place(gy: Array) -> tuple[Array, Strided]:
    """Give the memory of an array that is broadcast or in another order, and the way through it."""
    if gy.flags.c_contiguous:
        return gy, _FLAT
    distinct = gy[tuple(slice(None if stride else 1) for stride in gy.strides)]
    order = memory_order(distinct) or tuple(range(gy.ndim))
    strided = _strided(gy.shape, distinct.shape, order)
    return (load(gy), _FLAT) if strided is None else (distinct.transpose(order), strided)


@functools.lru_cache(1024)
def _strided(shape: Shape, stored: Shape, order: tuple[int, ...]) -> Strided | None:
    """Broadcast to `shape` an array that is dense in `order`, if four loops are enough."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step if stored[axis] > 1 else 0
        step *= stored[axis]
    loops: list[tuple[int, int]] = []
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if loops and stride == loops[-1][0] * loops[-1][1]:
            loops[-1] = loops[-1][0] * size, loops[-1][1]
        elif size > 1:
            loops.append((size, stride))
    if len(loops) > 4:
        return None
    a, b, c = loops[:-1] + [(1, 0)] * (4 - len(loops))
    sizes = divisor(a[0]), divisor(b[0]), divisor(c[0])
    return Strided(len(loops), sizes, (a[1], b[1], c[1], loops[-1][1]))
