"""Each CPU method of convolution on random geometry, whether or not it would be the fastest."""

import math
import tracemalloc

import numpy as np
import pytest

import cupyops
from cupyops.core.geometry import sliding_window
from cupyops.cpu.convolution import costs, depthwise, direct, filterwise, methods, scattering
from cupyops.cpu.convolution.correlation import forward_correlation
from tests.convolution import builders
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.seeded import normal

pytestmark = pytest.mark.cpu

PLANNERS = methods.forward_plan, methods.transpose_plan, methods.weight_grad_plan
PLANS = {"runs": direct, "stencil": direct, "filterwise": filterwise, "depthwise": depthwise}


@pytest.fixture(params=PLANS)
def method(request, monkeypatch):
    """Choose this method wherever it is possible, and check that it was."""
    name, made = request.param, []
    monkeypatch.setattr(methods, "_stencil_pays", lambda *_: name == "stencil")
    monkeypatch.setattr(costs, "of_direct", lambda *_: math.inf if name == "filterwise" else 0)
    if name != "depthwise":
        monkeypatch.setattr(methods, "_suits_depthwise", lambda *_: False)
    plan = PLANS[name].Plan

    def recorded(*arguments, stencil=False):
        made.append(stencil)
        return plan(*arguments, stencil=True) if stencil else plan(*arguments)

    monkeypatch.setattr(PLANS[name], "Plan", recorded)
    for planner in PLANNERS:
        planner.cache_clear()
    yield name
    for planner in PLANNERS:
        planner.cache_clear()
    assert (name == "stencil") in made


def random_call(rng, depthwise):
    rank = rng.integers(1, 4)
    kernel = rng.integers(1, [9, 6, 4][rank - 1], rank).tolist()
    stride, dilation = rng.choice([1, 1, 1, 2, 2, 3], (2, rank)).tolist()
    padding = rng.integers(0, 4, (rank, 2)).tolist()
    room = rng.integers(1, [700, 40, 12][rank - 1], rank)
    size = room + (np.array(kernel) - 1) * dilation
    groups = int(rng.integers(9, 40) if depthwise else rng.choice([1, 1, 2, 5]))
    channels, filters = (1, 1) if depthwise else rng.integers(1, 80 // groups, 2).tolist()
    shape = (int(rng.integers(1, 4)), groups * channels, *size.tolist())
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return builders.conv(shape, groups * filters, tuple(kernel), **options)


@pytest.mark.parametrize("seed", range(8))
def test_values_and_adjoints(method, seed, cpu):
    rng = np.random.default_rng(seed)
    for _ in range(12):
        single = random_call(rng, method == "depthwise").astype("float32")
        call = single.astype("float64")
        (y,) = assert_matches_reference(call, cpu, floor=1)
        assert_close(single.run(cpu)[0], y, floor=1, what=repr(call))

        gy = normal(*y.shape).astype("float32")
        grads, single_grads = gradients(call, cpu, gy)[1], gradients(single, cpu, gy)[1]
        for key in ("input", "weight"):
            assert_close(single_grads[key], grads[key], floor=1, what=f"{key} of {call!r}")
            step = normal(*grads[key].shape, seed=5)
            change = call.having(**{key: call.inputs[key] + step}).run(cpu)[0] - y
            error = np.vdot(grads[key], step) - np.vdot(gy, change)
            assert abs(error) <= 1e-12 * np.linalg.norm(gy) * np.linalg.norm(y), repr(call)


def test_nan_reaches_only_the_windows_that_cover_it(method, cpu):
    call = builders.conv((2, 20, 17, 29), 20, (3, 3), stride=2, padding=1, groups=20)
    call.inputs["input"][0, 3, 16, 28] = call.inputs["input"][1, 19, 7, 0] = np.nan
    gy = np.ones((2, 20, 9, 15))
    gy[1, 5, 4, 14] = np.nan
    y, grads = gradients(call, cpu, gy)
    assert np.argwhere(np.isnan(y)).tolist() == [[0, 3, 8, 14], [1, 19, 3, 0], [1, 19, 4, 0]]
    covered = [[1, 5, row, column] for row in (7, 8, 9) for column in (27, 28)]
    assert np.argwhere(np.isnan(grads["input"])).tolist() == covered


def test_a_wide_dilated_depthwise_kernel_needs_little_scratch():
    """With a vector for each cell that a tile spans, it would need 250 MB for each thread."""
    x, weight = np.ones((1, 16, 8, 32, 128), "float32"), np.ones((16, 1, 7, 7, 7), "float32")
    tracemalloc.start()
    try:
        y = cupyops.conv3d(x, weight, padding=60, dilation=20, groups=16)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert y[0, 0, 0, 0, 0] == 1 * 2 * 4
    assert peak < y.nbytes + 20e6 * cupyops.get_num_threads()


@pytest.mark.parametrize(("dilation", "scatters"), [(5, False), (64, False), (65, True)])
def test_only_phases_that_lie_far_apart_are_scattered(dilation, scatters):
    window = sliding_window((4000,), (2000,), (3,), (2,), (dilation,), ((dilation, dilation),))
    assert scattering.suits(forward_correlation(window, 128, 4, 128, 1)) == scatters
