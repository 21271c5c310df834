"""The choice of a method for each shape. It depends on nothing else but the vectors' width."""

import functools
from typing import Any, Protocol, TypeAlias

from cupyops.core.arrays import Array
from cupyops.core.geometry import Window
from cupyops.cpu.convolution import (
    costs,
    depthwise,
    direct,
    filterwise,
    scattering,
    tiling,
    winograd,
)
from cupyops.cpu.convolution.correlation import Correlation, forward_correlation, transposed


class Plan(Protocol):
    """One method's way through one geometry. It takes plain arrays, and keeps none."""

    def pack(self, w: Array, /) -> Any:
        """Give the weights in the form that this plan reads, which may share memory with `w`."""

    def run(self, x: Array, packed: Any, bias: Array | None, y: Array, /) -> object:
        """Fill `y`. The packed weights are only read, so they may serve any number of calls."""


ExactPlan: TypeAlias = depthwise.Plan | direct.Plan | filterwise.Plan

_PLANS_KEPT = 256
_LARGEST_KERNEL = 1024  # of the methods that hold a vector of weights for each tap


@functools.lru_cache(_PLANS_KEPT)
def forward_plan(
    window: Window, groups: int, batch: int, filters: tuple[int, int], lanes: int, exact: bool
) -> Plan:
    """Plan a convolution whose weights' shape begins with `filters`; directly if `exact`."""
    return _fastest_plan(forward_correlation(window, groups, batch, *filters), lanes, exact)


@functools.lru_cache(_PLANS_KEPT)
def transpose_plan(
    window: Window, groups: int, batch: int, filters: tuple[int, int], lanes: int, exact: bool
) -> Plan:
    """Plan its gradient in the input."""
    forward = forward_correlation(window, groups, batch, *filters)
    if scattering.suits(forward):
        return scattering.Plan(forward)
    return _fastest_plan(transposed(forward), lanes, exact)


@functools.lru_cache(_PLANS_KEPT)
def weight_grad_plan(
    window: Window, groups: int, batch: int, filters: tuple[int, int], lanes: int
) -> ExactPlan:
    """Plan its gradient in the weights."""
    correlation = forward_correlation(window, groups, batch, *filters)
    return exact_plan(correlation, lanes, for_weight_grad=True)


def _fastest_plan(correlation: Correlation, lanes: int, exact: bool) -> Plan:
    plan = exact_plan(correlation, lanes, for_weight_grad=False)
    if exact or not (winograd.allows(correlation) and costs.winograd_pays(correlation)):
        return plan
    return winograd.Plan(correlation, lanes, fallback=plan)


def exact_plan(correlation: Correlation, lanes: int, for_weight_grad: bool) -> ExactPlan:
    """Plan the cheapest method that sums each window directly."""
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
        return filterwise.Plan(correlation, tiles, lanes)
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
