"""Activations and their gradients, in one launch that follows the result's memory."""

import numpy as np

from cupyops.core.activations import Activation
from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS
from cupyops.core.layouts import memory_order
from cupyops.cuda.elementwise.orders import arranged
from cupyops.cuda.runtime.boundary import fills, load
from cupyops.cuda.runtime.launch import BASICS, BLOCK, Kernel, blocks_for, variants
from cupyops.cuda.runtime.plans import planned
from cupyops.cuda.runtime.strided import MOST_LOOPS, Strided, in_memory, merged, strided

_FILES = (*BASICS, "runtime/activations.cuh", "runtime/strided.cuh", "elementwise/activations.cu")
# A flat pass has so little index arithmetic that a narrow `Index` is not worth its variants.
_VARIANTS = variants(T=FLOATS, Index=[np.int64])
_ACTIVATE = Kernel("activate", _FILES, _VARIANTS)
_ACTIVATION_GRAD = Kernel("activation_grad", _FILES, _VARIANTS)
_ELEMENTS = 4  # to a thread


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
    memory, axes = in_memory(gy)
    loops = merged(axes)
    return (memory, strided(loops)) if len(loops) <= MOST_LOOPS else _in_place(load(gy))
