"""Packed weights serve any number of runs, whatever else their plan does in between."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops.core.activations import IDENTITY
from cupyops.core.geometry import sliding_window
from cupyops.cpu.convolution import depthwise, direct, filterwise, scattering, tiling, winograd
from cupyops.cpu.convolution.correlation import forward_correlation
from cupyops.cpu.simd.loops import lanes_of
from tests.operators.checks import assert_close
from tests.operators.seeded import normal


def direct_plan(layer, lanes):
    return direct.Plan(layer, tiling.for_direct(layer, lanes, False), lanes)


def filterwise_plan(layer, lanes):
    return filterwise.Plan(layer, tiling.for_filterwise(layer), lanes)


def depthwise_plan(layer, lanes):
    return depthwise.Plan(layer, tiling.for_depthwise(layer, lanes), lanes)


def winograd_plan(layer, lanes):
    return winograd.Plan(layer, lanes, fallback=filterwise_plan(layer, lanes))


def scattering_plan(layer, lanes):
    return scattering.Plan(layer)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("make_plan", "groups", "width", "corner"),
    [
        pytest.param(direct_plan, 2, 19, 1, id="direct"),
        pytest.param(filterwise_plan, 2, 19, 1, id="filterwise, packed ahead"),
        pytest.param(filterwise_plan, 1, 99, 1, id="filterwise, packed by blocks"),
        pytest.param(depthwise_plan, 19, 1, 1, id="depthwise"),
        pytest.param(winograd_plan, 2, 19, 1, id="winograd"),
        pytest.param(winograd_plan, 2, 19, 0, id="winograd, falling back"),
        pytest.param(scattering_plan, 2, 19, 1, id="scattering"),
    ],
)
def test_packed_weights_can_be_kept(make_plan, groups, width, corner, dtype):
    planes, size = groups * width, (25, 23)
    w, bias = normal(planes, width, 3, 3).astype(dtype), normal(planes).astype(dtype)
    w[..., 0, 0] *= corner
    window = sliding_window(size, size, (3, 3), (1, 1), (1, 1), ((1, 1), (1, 1)))
    plan = make_plan(forward_correlation(window, groups, 4, planes, width), lanes_of(w))
    operator = cupyops.conv_transpose2d if make_plan is scattering_plan else cupyops.conv2d

    def run(x, packed):
        y = np.empty_like(x)
        plan.run(x, packed, bias, None, IDENTITY, y)
        return y

    kept = plan.pack(w.copy())
    for seed in range(3):
        x = normal(4, planes, *size, seed=seed).astype(dtype)
        fresh = run(x, plan.pack(w))
        assert_close(fresh, operator(x, w, bias, padding=1, groups=groups))
        run(x, plan.pack(-w))
        assert_array_equal(run(x, kept), fresh)
