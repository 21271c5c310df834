"""Convolution and its two gradients: the choice of a method for each shape."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cupyops.cpu.convolution import depthwise, direct, scattering, winograd
from cupyops.cpu.convolution.correlation import Correlation, forward_correlation, transpose_phases
from cupyops.cpu.runtime import as_dense, lanes_of, rounded_like
from cupyops.geometry import Window, input_shape, output_shape

Array = NDArray[Any]
Plan = depthwise.Plan | direct.Plan | winograd.Plan

_PLANS_KEPT = 256  # plans hold geometry alone, never an array's contents


def conv(x: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Correlate (N, C, *input) with (M, C / groups, *kernel)."""
    source = as_dense(x)
    y = np.empty((len(x), len(w), *output_shape(window)), source.dtype)
    if y.size:
        plan = _forward_plan(window, groups, len(x), w.shape[:2], lanes_of(source))
        plan.correlate(source, as_dense(w), as_dense(bias), y)
    return rounded_like(y, x)


def conv_input_grad(gy: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in x, usually as one correlation per phase of the stride."""
    source, weights, shifts = as_dense(gy), as_dense(w), as_dense(bias)
    gx = np.empty((len(gy), w.shape[1] * groups, *input_shape(window)), source.dtype)
    if not gx.size:
        return rounded_like(gx, gy)
    forward, plans, complete = _transpose_plans(
        window, groups, len(gy), w.shape[:2], lanes_of(source)
    )
    if not complete:
        gx[...] = 0 if bias is None else bias.reshape(-1, *(1,) * window.rank)
    if plans is None:
        scattering.add_transpose(forward, source, weights, gx)
    for plan in plans or ():
        plan.correlate(source, weights, shifts, gx)
    return rounded_like(gx, gy)


def conv_weight_grad(x: Array, gy: Array, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in w."""
    shape = (gy.shape[1], x.shape[1] // groups, *window.kernel[-window.rank :])
    if not x.size:
        return np.zeros(shape, x.dtype.type)
    source = as_dense(x)
    plan = _weight_grad_plan(window, groups, len(x), shape[:2], lanes_of(source))
    return rounded_like(plan.weight_grad(source, as_dense(gy), shape), x)


@functools.lru_cache(_PLANS_KEPT)
def _forward_plan(
    window: Window, groups: int, batch: int, filters: tuple[int, int], lanes: int
) -> Plan:
    return _fastest_plan(forward_correlation(window, groups, batch, *filters), lanes)


@functools.lru_cache(_PLANS_KEPT)
def _transpose_plans(
    window: Window, groups: int, batch: int, filters: tuple[int, int], lanes: int
) -> tuple[Correlation, list[Plan] | None, bool]:
    """Also say whether the plans write every input. There are none where scattering is better."""
    forward = forward_correlation(window, groups, batch, *filters)
    if scattering.suits(forward):
        return forward, None, False
    phases, complete = transpose_phases(forward)
    return forward, [_fastest_plan(phase, lanes) for phase in phases], complete


@functools.lru_cache(_PLANS_KEPT)
def _weight_grad_plan(
    window: Window, groups: int, batch: int, filters: tuple[int, int], lanes: int
) -> depthwise.Plan | direct.Plan:
    correlation = forward_correlation(window, groups, batch, *filters)
    if depthwise.suits(correlation, lanes):
        return depthwise.Plan(correlation, lanes)
    return direct.Plan(correlation, lanes, for_weight_grad=True)


def _fastest_plan(correlation: Correlation, lanes: int) -> Plan:
    if depthwise.suits(correlation, lanes):
        return depthwise.Plan(correlation, lanes)
    plan = direct.Plan(correlation, lanes)
    return winograd.Plan(correlation, fallback=plan) if winograd.suits(correlation) else plan
