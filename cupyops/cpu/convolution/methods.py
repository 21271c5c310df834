"""The choice of a method, from the shapes, the layouts and the vectors' width."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from cupyops.core.geometry import Window
from cupyops.cpu.convolution import (
    costs,
    depthwise,
    direct,
    filterwise,
    indirect,
    scattering,
    tiling,
    winograd,
)
from cupyops.cpu.convolution.correlation import (
    PIXELS,
    PLANES,
    Correlation,
    Layouts,
    forward_correlation,
    transposed,
)

if TYPE_CHECKING:
    from cupyops.cpu.convolution.plans import ExactPlan, Plan

_PLANS_KEPT = 256
_LARGEST_KERNEL = 1024  # of the methods that hold a vector of weights, or a pointer, for each tap
_FEW_CHANNELS = 8  # below which a pixel is too short to be worth a pointer


@functools.lru_cache(_PLANS_KEPT)
def forward_plan(
    window: Window,
    groups: int,
    batch: int,
    filters: tuple[int, int],
    lanes: int,
    layouts: Layouts,
    exact: bool,
    kept: bool,
) -> Plan:
    """Plan a convolution whose weights' shape begins with `filters`.

    It sums directly if `exact`. If the packed weights are `kept`, the cost of packing is no matter.
    A plan may ask for other layouts than the arrays have.
    """
    forward = forward_correlation(window, groups, batch, *filters)
    return _fastest_plan(forward._replace(layouts=layouts), lanes, exact, kept)


@functools.lru_cache(_PLANS_KEPT)
def transpose_plan(
    window: Window,
    groups: int,
    batch: int,
    filters: tuple[int, int],
    lanes: int,
    layouts: Layouts,
    exact: bool,
    kept: bool,
) -> Plan:
    """Plan its gradient in the input."""
    forward = forward_correlation(window, groups, batch, *filters)
    if scattering.suits(forward):
        return scattering.Plan(forward)
    return _fastest_plan(transposed(forward)._replace(layouts=layouts), lanes, exact, kept)


@functools.lru_cache(_PLANS_KEPT)
def weight_grad_plan(
    window: Window, groups: int, batch: int, filters: tuple[int, int], lanes: int, layouts: Layouts
) -> ExactPlan:
    """Plan its gradient in the weights."""
    correlation = forward_correlation(window, groups, batch, *filters)
    return exact_plan(correlation._replace(layouts=layouts), lanes, for_weight_grad=True)


def _fastest_plan(correlation: Correlation, lanes: int, exact: bool, kept: bool) -> Plan:
    plan = exact_plan(correlation, lanes, for_weight_grad=False, kept=kept)
    if exact or not (winograd.allows(correlation) and costs.winograd_pays(correlation)):
        return plan
    return winograd.Plan(correlation._replace(layouts=plan.layouts), lanes, plan, kept)


def exact_plan(
    correlation: Correlation, lanes: int, for_weight_grad: bool, kept: bool = False
) -> ExactPlan:
    """Plan the cheapest method that sums each window directly."""
    one_pixel = all(axis.size == axis.target_size == 1 for axis in correlation.axes)
    if correlation.layouts != PLANES or (kept and one_pixel) or costs.transposing_pays(correlation):
        plan = _channels_last_plan(correlation, lanes, kept)
        if plan is not None:
            return plan
    return _planar_plan(correlation._replace(layouts=PLANES), lanes, for_weight_grad, kept)


def _channels_last_plan(correlation: Correlation, lanes: int, kept: bool) -> ExactPlan | None:
    """Give None where vectors across the filters would be mostly idle."""
    groups, channels, filters = correlation.groups, correlation.channels, correlation.filters
    if correlation.kernel_size > _LARGEST_KERNEL:
        return None
    if channels == filters < lanes <= groups * filters and filters.bit_count() == 1:
        return indirect.NarrowPlan(correlation._replace(layouts=PIXELS))
    if 2 * filters <= lanes and groups * correlation.kernel_size > 1:
        return None
    input_last, output_last = correlation.layouts
    in_place = input_last and correlation.kernel_size == 1
    if output_last and groups * channels < _FEW_CHANNELS and not in_place:
        tiles = tiling.for_filterwise(correlation)
        if tiles.cells <= tiling.PATCH_BUDGET:
            return filterwise.Plan(correlation._replace(layouts=(False, True)), tiles, lanes, kept)
    return indirect.PanelPlan(correlation._replace(layouts=PIXELS), lanes, kept)


def _planar_plan(
    correlation: Correlation, lanes: int, for_weight_grad: bool, kept: bool
) -> ExactPlan:
    if not for_weight_grad and _allows_stencil(correlation) and _stencil_pays(correlation, lanes):
        tiles = tiling.for_stencil(correlation, lanes)
        if tiles.cells <= tiling.PATCH_BUDGET:
            return direct.Plan(correlation, tiles, lanes, stencil=True)
    if _suits_depthwise(correlation, lanes):
        tiles = tiling.for_depthwise(correlation, lanes)
        mostly_read = tiles.cells <= 4 * tiles.pixels * correlation.kernel_size
        if mostly_read and tiles.cells <= tiling.PATCH_BUDGET:
            return depthwise.Plan(correlation, tiles, lanes)
    direct_tiles = tiling.for_direct(correlation, lanes, for_weight_grad)
    tiles = tiling.for_filterwise(correlation)
    fits = tiles.cells <= tiling.PATCH_BUDGET and correlation.kernel_size <= _LARGEST_KERNEL
    direct_cost = costs.of_direct(correlation, direct_tiles, lanes, for_weight_grad)
    if fits and costs.of_filterwise(correlation, tiles, lanes) < direct_cost:
        return filterwise.Plan(correlation, tiles, lanes, kept)
    return direct.Plan(correlation, direct_tiles, lanes)


def _allows_stencil(correlation: Correlation) -> bool:
    """Say whether each output row reads consecutive rows, some of which the next one reads too."""
    y = correlation.axes[1]
    consecutive = y.dilation == 1 and all(phase.taps.step == 1 for phase in y.phases)
    return consecutive and y.stride < min(y.taps, 3)


def _stencil_pays(correlation: Correlation, lanes: int) -> bool:
    """Say whether the filters are few, and the rows many and long."""
    _, y, x = correlation.axes
    if _suits_depthwise(correlation, lanes) and x.stride * correlation.phases > 1:
        return False
    return correlation.filters <= 4 and y.outputs >= 7 and 3 * (-x.outputs % lanes) <= x.outputs


def _suits_depthwise(correlation: Correlation, lanes: int) -> bool:
    """Say whether each group has one plane in and out, and the groups fill most of a vector."""
    if correlation.channels != 1 or correlation.filters != 1 or 2 * correlation.groups <= lanes:
        return False
    return correlation.axes[2].stride <= 2 and correlation.kernel_size <= _LARGEST_KERNEL
