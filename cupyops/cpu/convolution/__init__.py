"""Convolution and its two gradients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cupyops.core.geometry import Window, input_shape, output_shape
from cupyops.core.settings import config
from cupyops.cpu.convolution.methods import forward_plan, transpose_plan, weight_grad_plan
from cupyops.cpu.runtime.team import as_dense, lanes_of, rounded_like

Array = NDArray[Any]


def conv(x: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Correlate (N, C, *input) with (M, C / groups, *kernel)."""
    source = as_dense(x)
    y = np.empty((len(x), len(w), *output_shape(window)), source.dtype)
    if y.size:
        exact = not config.winograd
        plan = forward_plan(window, groups, len(x), w.shape[:2], lanes_of(source), exact)
        plan.correlate(source, as_dense(w), as_dense(bias), y)
    return rounded_like(y, x)


def conv_input_grad(gy: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in x."""
    source = as_dense(gy)
    gx = np.empty((len(gy), w.shape[1] * groups, *input_shape(window)), source.dtype)
    if gx.size:
        exact = not config.winograd
        plan = transpose_plan(window, groups, len(gy), w.shape[:2], lanes_of(source), exact)
        plan.correlate(source, as_dense(w), as_dense(bias), gx)
    return rounded_like(gx, gy)


def conv_weight_grad(x: Array, gy: Array, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in w."""
    shape = (gy.shape[1], x.shape[1] // groups, *window.kernel[-window.rank :])
    if not x.size:
        return np.zeros(shape, x.dtype.type)
    source = as_dense(x)
    plan = weight_grad_plan(window, groups, len(x), shape[:2], lanes_of(source))
    return rounded_like(plan.weight_grad(source, as_dense(gy), shape), x)
