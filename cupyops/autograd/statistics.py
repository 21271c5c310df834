"""Extremes and variances along axes, composed of indexing, sums and arithmetic."""

import math
from typing import Literal

import numpy as np

from cupyops.autograd import reductions
from cupyops.autograd.shapes import cast, widened
from cupyops.autograd.variable import Variable
from cupyops.core.arguments import integer
from cupyops.core.arrays import Array, namespace, on_device
from cupyops.core.settings import config


def extreme(name: Literal["max", "min"], x: Variable, axis: object, keepdims: bool) -> Variable:
    """Reduce as NumPy's method of that name does. The first of equal values gets the gradient."""
    axes = _axes(name, axis, x.ndim)
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(f"{name}: expected no empty axis among {axes}, got shape {x.shape}")
    with on_device(x.array):
        if x.requires_grad and config.enable_backprop and x.size:
            y = x[_first_extremes(name, x.array, sorted(axes))]
        elif x.size:
            values = getattr(x.array, name)(axes, keepdims=True)
            y = Variable(values, requires_grad=x.requires_grad)
        else:
            y = x[tuple([slice(1 if axis in axes else None) for axis in range(x.ndim)])]
    return y if keepdims else y.squeeze(axes)


def variance(x: Variable, axis: object, ddof: object, keepdims: bool) -> Variable:
    """Give the variance as NumPy does, and accurately however large the mean is."""
    axes = _axes("var", axis, x.ndim)
    count = math.prod([x.shape[axis] for axis in axes]) - integer("var", "ddof", ddof)
    dtype = x.dtype if x.dtype.kind == "f" else np.dtype(float)
    centred = widened(cast(x, dtype))
    for _ in range(2):  # The second time takes away what rounding the mean left.
        centred = centred - centred.mean(axes, keepdims=True)
    return cast(reductions.divided_sum(centred**2, axes, keepdims, max(count, 0)), dtype)


def _axes(function: str, axis: object, ndim: int) -> tuple[int, ...]:
    if isinstance(axis, bool):  # such as PyTorch's `unbiased`
        raise TypeError(f"{function}: expected axis to be an int or a sequence of ints, got {axis}")
    return reductions.reduced_axes(function, axis, ndim)


def _first_extremes(name: str, x: Array, axes: list[int]) -> tuple[Array, ...]:
    """Give the index that picks each extreme, and leaves the reduced axes a length of one."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = tuple([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    lines = x.transpose(kept + axes).reshape(math.prod(shape), -1)
    xp, key = namespace(x), {}
    places = getattr(xp, f"arg{name}")(lines, axis=1).reshape(shape)
    for axis in reversed(axes):
        key[axis], places = places % x.shape[axis], places // x.shape[axis]
    for axis in kept:
        key[axis] = xp.arange(x.shape[axis]).reshape(-1, *(1,) * (x.ndim - axis - 1))
    return tuple([key[axis] for axis in range(x.ndim)])
