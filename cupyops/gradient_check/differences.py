"""Central differences."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT64
from cupyops.gradient_check.arguments import (
    HostArray,
    arrays_in,
    as_list,
    check_step,
    check_upstream,
    copies,
    fetch,
    is_float,
    put,
)

Function: TypeAlias = Callable[..., Any]


class Difference(NamedTuple):
    """The `change` in a sum across a `span` of an input, and the `noise` that rounding adds.

    If no output changed at all, `hidden` is how large a change their rounding could have hidden.
    """

    change: float
    span: HostArray
    noise: float
    hidden: float


def numerical_grad(
    f: Function, inputs: Array | Sequence[Array], grad_outputs: Any, eps: float = 1e-6
) -> list[Array | None]:
    """Estimate the gradient of ``sum(f(*inputs) * grad_outputs)``, with two calls per element.

    Parameters
    ----------
    f : callable
        Takes arrays, the floating-point ones as float64 copies, and gives one output or a tuple.
    inputs : array or sequence of arrays
    grad_outputs : array or sequence of arrays
        One for each output, in its shape. None leaves an output out.
    eps : float
        The step of the central differences.

    Returns
    -------
    list of array or None
        A float64 array for each floating-point input, on its device, and None for any other.

    Examples
    --------
    >>> from cupyops.gradient_check import numerical_grad
    >>> numerical_grad(lambda x: x**2, [np.array([1.0, 3.0])], [np.ones(2)])[0].round(6)
    array([2., 6.])
    """
    check_step("numerical_grad", eps)
    xs = copies(arrays_in("numerical_grad", "inputs", inputs), FLOAT64)
    gys = arrays_in("numerical_grad", "grad_outputs", grad_outputs)
    check_upstream("numerical_grad", "grad_outputs", gys, as_list(f(*xs)))
    gradients: list[Array | None] = [None] * len(xs)
    for index, x in enumerate(xs):
        if is_float(x):
            gradient, step = np.zeros(x.shape), np.zeros(x.shape)
            for element in np.ndindex(x.shape):
                step[element] = eps
                gradient[element] = difference(f, xs, gys, index, step).change / (2 * eps)
                step[element] = 0
            gradients[index] = put(gradient, x)
    return gradients


def difference(
    f: Function, xs: list[Array], gys: list[Array], index: int, step: HostArray
) -> Difference:
    """Measure ``sum(f * gys)`` across ``xs[index] ± step``, as far as its dtype can hold those."""
    points, ends = [], []
    for sign in (1, -1):
        moved = put(fetch(xs[index]) + sign * step, xs[index])
        points.append(fetch(moved))
        ys = as_list(f(*xs[:index], moved, *xs[index + 1 :]))
        pairs = zip(ys, gys, strict=True)
        ends.append([(fetch(y), fetch(gy)) for y, gy in pairs if gy is not None])
    change = squares = all_squares = 0.0
    with np.errstate(all="ignore"):
        for (after, gy), (before, _) in zip(*ends, strict=True):
            all_squares += float(np.sum((after * gy)[np.isfinite(after)] ** 2))
            changed = after != before  # An empty window's maximum is -inf at both ends.
            after, before, gy = after[changed], before[changed], gy[changed]
            change += float(np.sum((after - before) * gy))
            squares += float(np.sum((after * gy) ** 2))
        span = np.where(np.isfinite(points[0]), points[0] - points[1], 0)
    rounding = 4 * float(np.finfo(xs[index].dtype).eps)
    noise = rounding * math.sqrt(squares) if math.isfinite(squares) else 0
    return Difference(change, span, noise, 0 if squares else rounding * math.sqrt(all_squares))
