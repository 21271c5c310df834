"""Winograd's method, and the safeguards that hold each of its outputs to the error bound."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from benchmarks.winograd import hardest_layer, recording_fallbacks
from tests.convolution import builders
from tests.convolution.reference import error_scale
from tests.cpu.edges import around
from tests.operators.calls import Call
from tests.operators.real_data import (
    KINDS,
    assert_each_result_is_accurate,
    assert_within,
    with_data,
)
from tests.operators.seeded import normal

pytestmark = pytest.mark.cpu


@pytest.fixture
def shares():
    """The share of the tiles that fell back, in each call that took Winograd's method."""
    with recording_fallbacks() as calls:
        yield lambda: [call.share for call in calls]
    assert calls, "no call took Winograd's method"


def layers():
    conv = builders.conv
    for n in around(32, 48):  # runs of channels and of filters, and the blocks that are gathered
        yield conv((2, n, 13, 18), 80 - n, (3, 3), padding=1)
    for n in around(32):  # a block of the pixels' survey, and a band of tiles
        yield conv((1, 32, n, 32), 32, (3, 3), padding=((0, 2), (2, 0)))
    yield conv((40, 39, 3, 4), 41, (3, 3), padding=((1, 2), (1, 1)))  # planes below a vector
    yield conv((1, 32, 20, 20), 130, (3, 3), bias=False)
    yield conv((1, 32, 9, 9), 32, (3, 3), padding=7)
    yield conv((3, 96, 12, 11), 96, (3, 3), padding=1, groups=3)
    yield conv((2, 32, 5, 12, 12), 32, (3, 3, 3), padding=(3, 1, 1))
    yield conv((1, 32, 12, 11, 12), 32, (2, 3, 3), stride=(2, 1, 1), dilation=(3, 1, 1), padding=1)
    yield conv((1, 32, 36, 10, 10), 32, (33, 3, 3))  # more taps than are gathered at once
    yield builders.conv_transpose((2, 64, 22, 23), 80, (3, 3), padding=(4, 0), groups=2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", list(layers()), ids=repr)
def test_each_error_is_bounded_by_its_own_window(cpu, shares, call, kind):
    for dtype in ("float32", "float64"):
        assert_each_result_is_accurate(with_data(call.astype(dtype), kind), cpu, upstream=kind)


@pytest.mark.parametrize("tap", [None, *range(9)])
def test_the_bound_holds_where_every_channel_rounds_alike(shares, tap):
    for spread in (1, 1.7, 3, 4.4, 7, 11, 20):
        x, weight = hardest_layer(tap, spread, seed=1)
        call = Call.of("conv2d", input=x, weight=weight)
        y = cupyops.conv2d(x, weight)
        assert_within(y, call.expected()[0], 1e-4 * error_scale(x, weight, y.shape, False))
    assert shares()[0] == 0 < shares()[-1]


def test_the_bound_holds_on_the_worst_tile_that_a_search_found(shares):
    """Under a sharpening kernel, and with the first window just faint enough to matter."""
    tile = [
        [-1.8387773, -1.8360773, -1.8401456, -26.870262, 26.885736, -26.90716],
        [-1.8372285, -1.8374593, 1.8404446, 26.917126, -26.923422, -26.877132],
        [1.8372821, 1.8432922, 1.8438526, 26.923086, -26.879677, -26.840292],
        [26.857769, 26.92939, -26.88066, -26.966406, 26.88389, -26.903166],
        [-26.9505, 26.925, -26.935343, -26.966232, 26.954124, 26.930403],
        [-26.83982, -26.95716, -26.871422, -26.871021, -26.866127, 26.850512],
    ]
    kernel = [
        [0.06285755, -0.29589748, 0.06278564],
        [0.29625964, -1.6326109, 0.29534245],
        [0.06277178, -0.29522067, 0.06294487],
    ]
    x, weight = (np.tile(np.float32(values), (32, 128, 1, 1)) for values in (tile, kernel))
    x[..., :3, :3] *= np.linspace(1, 2, 32, dtype="float32")[:, None, None, None]
    (expected,) = Call.of("conv2d", input=x, weight=weight).expected()
    allowed = 1e-4 * error_scale(x, weight, expected.shape, False)
    assert_within(cupyops.conv2d(x, weight), expected, allowed)
    assert 0 < shares()[0] < 1


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -np.inf, 3e38, 1e30, 1e6, 200])
def test_one_outlier_spoils_no_neighbour(shares, outlier):
    x, weight = (a.astype("float32") for a in (normal(1, 32, 24, 24), normal(32, 32, 3, 3) / 17))
    x[0, 3, 9, 10] = outlier
    y = cupyops.conv2d(x, weight, padding=1)
    (expected,) = Call.of("conv2d", input=x, weight=weight, padding=1).expected()
    allowed = np.full(y.shape, 2e-4)
    covering = error_scale(np.nan_to_num(x), weight, y.shape, False, padding=1)[..., 8:11, 9:12]
    allowed[..., 8:11, 9:12] = 1e-5 * covering
    assert_within(y, expected, allowed)
    assert shares() == [1 / 36]


@pytest.mark.parametrize(
    ("inputs", "weights"),
    [(1e36, 1e-3), (1e-3, 1e36), (1e18, 1e18), (1e-43, 1e30), (1e30, 1e-43), (1e-15, 1e-15)],
)
def test_the_ends_of_the_range_neither_overflow_nor_underflow(shares, inputs, weights):
    x = (inputs * normal(1, 32, 16, 16)).astype("float32")
    weight = (weights * normal(32, 32, 3, 3)).astype("float32")
    y = cupyops.conv2d(x, weight, padding=1)
    (expected,) = Call.of("conv2d", input=x, weight=weight, padding=1).expected()
    assert_within(y, expected, 1e-6 * error_scale(x, weight, y.shape, False, padding=1))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_reaches_only_its_filter(shares, bad):
    x, weight = np.abs(normal(1, 33, 18, 18)), normal(35, 33, 3, 3)
    weight[34, 32, 2, 2] = bad
    y = cupyops.conv2d(x, weight)
    assert_array_equal(y[:, 34], np.full((1, 16, 16), bad))
    assert np.isfinite(y[:, :34]).all()


@pytest.mark.parametrize("count", around(16, 48, 96))
def test_any_number_of_outputs_can_fall_back(shares, count):
    """In each of `count` tiles, a corner window is faint and none is empty."""
    x, weight = np.ones((count, 32, 6, 6), "float32"), normal(64, 32, 3, 3).astype("float32")
    x[..., :3, :3] = 1e-6 * normal(count, 32, 3, 3)
    (expected,) = Call.of("conv2d", input=x, weight=weight).expected()
    allowed = 1e-6 * error_scale(x, weight, expected.shape, False)
    assert_within(cupyops.conv2d(x, weight), expected, allowed)
    assert shares() == [1]


def test_ordinary_data_keeps_the_fast_method(shares):
    x, weight = normal(2, 32, 21, 22), normal(32, 32, 3, 3)
    weight[3] = 0  # a pruned filter
    for data in (x, np.maximum(x, 0), x + 1e4, 1e-20 * x, np.zeros_like(x)):
        cupyops.conv2d(data.astype("float32"), weight.astype("float32"), padding=1)
    assert shares() == [0] * 5


def test_the_setting_chooses_the_method(shares):
    x, weight = normal(1, 32, 16, 16), normal(32, 32, 3, 3)
    for allowed in (True, False, True):
        with cupyops.using_config("winograd", allowed):
            cupyops.conv2d(x, weight, padding=1)
            cupyops.conv_transpose2d(x, weight, padding=1)
    assert len(shares()) == 4
