"""Sums and means, and broadcasting, which is their derivative."""

import math
from typing import Any

import numpy as np

from cupyops.autograd.node import FunctionNode, Gradients, call
from cupyops.autograd.records import Record
from cupyops.autograd.routines import is_large, quotient
from cupyops.autograd.shapes import Reshape, cast, check_axes, quietly
from cupyops.autograd.variable import Operand, Variable
from cupyops.backends import gpu_sum
from cupyops.core.arrays import Array, namespace, native_dtype
from cupyops.core.geometry import Shape
from cupyops.cpu.arrays import sum_in_double


class Sum(FunctionNode):
    """The sum over the axes that broadcasting from `shape` would fill, over a `divisor`."""

    def __init__(self, shape: Shape, divisor: int | None = None) -> None:
        self.shape, self.divisor = shape, divisor

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Round to the input's dtype only at the end."""
        (x,) = inputs
        padded = (1,) * (x.ndim - len(self.shape)) + self.shape
        axes = tuple([axis for axis, size in enumerate(padded) if size == 1])
        if x.dtype.kind != "f" and self.divisor is None:
            return (x.sum(axis=axes, keepdims=True).reshape(self.shape),)
        if x.dtype.kind == "f" and not isinstance(x, np.ndarray):
            return (gpu_sum()(x, axes, self.divisor).reshape(self.shape),)
        y = _precise_sum(x, axes).reshape(self.shape)
        if x.dtype.kind in "fc":
            return (quotient(y, self.divisor, native_dtype(x)),)
        return (y if self.divisor is None else y / self.divisor,)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Spread the gradient."""
        return (call(Broadcast(self._records[0].shape, self.divisor), gys[0]),)


class Broadcast(FunctionNode):
    """The input over a `divisor`, repeated to fill `shape`."""

    def __init__(self, shape: Shape, divisor: int | None = None) -> None:
        self.shape, self.divisor = shape, divisor

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Give a view, so that the gradient of a sum takes no memory."""
        (x,) = inputs
        xp = namespace(x)
        if self.divisor is not None:
            x = quotient(x, self.divisor, native_dtype(x))
        return (xp.broadcast_to(x, self.shape),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Add up the repeats."""
        return (call(Sum(self._records[0].shape, self.divisor), gys[0]),)


def total(x: Operand, axis: object, keepdims: bool) -> Operand:
    """Sum as NumPy does."""
    return divided_sum(x, reduced_axes("sum", axis, x.ndim), keepdims, None)


def mean(x: Operand, axis: object, keepdims: bool) -> Operand:
    """Average as NumPy does."""
    axes = reduced_axes("mean", axis, x.ndim)
    return divided_sum(x, axes, keepdims, math.prod([x.shape[axis] for axis in axes]))


def sum_to(gradient: Variable, record: Record) -> Variable:
    """Undo the broadcasting and the promotion of an operand, in its gradient."""
    if gradient.shape != record.shape:
        gradient = call(Sum(record.shape), gradient)
    return cast(gradient, record.dtype)


def reduced_axes(function: str, axis: object, ndim: int) -> tuple[int, ...]:
    """Parse the `axis` of a reduction."""
    return tuple(range(ndim)) if axis is None else check_axes(function, "axis", axis, ndim)


def divided_sum(x: Operand, axes: tuple[int, ...], keepdims: bool, divisor: int | None) -> Operand:
    """Sum along checked axes, and divide before rounding."""
    kept = tuple([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    y: Operand = call(Sum(kept, divisor), x)
    if not keepdims:
        y = call(Reshape(tuple([n for axis, n in enumerate(x.shape) if axis not in axes])), y)
    return y


def _precise_sum(x: Array, axes: tuple[int, ...]) -> Any:
    """Sum in double precision, and keep the axes."""
    if is_large(x):
        return sum_in_double(x, axes)
    # NumPy is accurate only along contiguous runs, and only if it need not buffer them.
    aligned = not isinstance(x, np.ndarray) or x.flags.aligned
    x = x.astype(native_dtype(x), order="C", copy=not aligned)
    wide = np.complex128 if x.dtype.kind == "c" else np.float64
    if x.dtype == np.float32:
        # Along a contiguous run NumPy adds pairwise, which is as good and faster.
        start = x.ndim
        while start - 1 in axes:
            start -= 1
        if math.prod(x.shape[start:]) > 1:
            x = x.sum(axis=tuple(range(start, x.ndim)), keepdims=True)
    return x.sum(axis=axes, dtype=wide, keepdims=True)
