"""Convolution and its two gradients."""

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import Window, input_shape, output_shape
from cupyops.core.settings import config
from cupyops.cpu.convolution.methods import forward_plan, transpose_plan, weight_grad_plan
from cupyops.cpu.runtime.boundary import load, rounded_like
from cupyops.cpu.simd.loops import lanes_of


def conv(x: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Correlate (N, C, *input) with (M, C / groups, *kernel)."""
    source = load(x)
    y = np.empty((len(x), len(w), *output_shape(window)), source.dtype)
    if y.size:
        exact = not config.winograd
        plan = forward_plan(window, groups, len(x), w.shape[:2], lanes_of(source), exact)
        plan.correlate(source, load(w), load(bias), y)
    return rounded_like(y, x)


def conv_input_grad(gy: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in x."""
    source = load(gy)
    gx = np.empty((len(gy), w.shape[1] * groups, *input_shape(window)), source.dtype)
    if gx.size:
        exact = not config.winograd
        plan = transpose_plan(window, groups, len(gy), w.shape[:2], lanes_of(source), exact)
        plan.correlate(source, load(w), load(bias), gx)
    return rounded_like(gx, gy)


def conv_weight_grad(x: Array, gy: Array, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in w."""
    shape = (gy.shape[1], x.shape[1] // groups, *window.kernel[-window.rank :])
    if not x.size:
        return np.zeros(shape, x.dtype.type)
    source = load(x)
    plan = weight_grad_plan(window, groups, len(x), shape[:2], lanes_of(source))
    return rounded_like(plan.weight_grad(source, load(gy), shape), x)
