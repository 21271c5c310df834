"""How products over pixels are cut: into runs that fit the workspace, and into segments."""

import itertools

import numpy as np
import pytest

from tests.cuda.spying import cuda_module, planned_products
from tests.operators.checks import FLOATS, assert_close
from tests.operators.layouts import channels_last, contiguous
from tests.operators.seeded import normal

products, plans = map(cuda_module, ("runtime.pixel_products", "runtime.plans"))
SEGMENT = 8
FILTERS, CHANNELS, TAPS = 6, 2, 3


@pytest.fixture(autouse=True)
def _short_segments(monkeypatch):
    monkeypatch.setattr(products, "SHORTEST_SEGMENT", SEGMENT)


def test_runs_cover_a_batch_in_whole_images_or_in_parts_of_one():
    for batch, pixels, most in itertools.product(range(4), range(6), range(17)):
        runs = products.pixel_runs(batch, pixels, most)
        assert [*itertools.chain(*runs)] == [*range(batch * pixels)]
        for run in runs:
            assert 0 < len(run) <= max(most, 1)
            if most >= pixels:
                assert run.start % pixels == run.stop % pixels == 0
            else:
                assert run[0] // pixels == run[-1] // pixels


@plans.planned
def weight_grad(gy, columns, groups, most, by_pixel, gw):
    runs = products.pixel_runs(len(gy), gy.shape[2], most)
    pairs = ([products.matrices(x, groups, run) for x in (gy, columns)] for run in runs)
    products.weight_grad(pairs, by_pixel, gw)


def check(gpu, batch, pixels, layouts, groups=1, most=10**6, by_pixel=False, dtype="float32"):
    """Hold a weight gradient to NumPy's, and give the number of products in each call."""
    gy = normal(batch, groups, FILTERS // groups, pixels).astype(dtype)
    columns = normal(batch, groups, CHANNELS, TAPS, pixels, seed=1).astype(dtype)
    expected = np.einsum("ngfp,ngctp->gfct", gy.astype(float), columns.astype(float))
    factors = (gy, columns.swapaxes(2, 3) if by_pixel else columns)
    arrays = [
        lay(gpu, x.reshape(batch, -1, pixels)) for lay, x in zip(layouts, factors, strict=True)
    ]
    gw = gpu.xp.empty((FILTERS, CHANNELS, TAPS), dtype)
    with planned_products() as planned:
        weight_grad(*arrays, groups, most, by_pixel, gw)
    assert_close(gpu.get(gw), expected.reshape(gw.shape))
    return [c.size // (gw.size // groups) for _, _, c in planned]


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("most", [10**6, 100, 37])
@pytest.mark.parametrize("layouts", [*itertools.product([contiguous, channels_last], repeat=2)])
def test_factors_in_any_layouts_and_runs(layouts, most, groups, gpu):
    for batch, pixels in itertools.product((1, 3), (5, 50, 67)):
        check(gpu, batch, pixels, layouts, groups, most)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("by_pixel", [False, True])
@pytest.mark.parametrize("segments", [1, 2, 7, 8, 9])
def test_parts_are_added_up_in_the_order_of_the_weights(segments, by_pixel, dtype, gpu):
    layouts = (channels_last,) * 2
    assert check(gpu, segments, SEGMENT, layouts, by_pixel=by_pixel, dtype=dtype) == [segments]


@pytest.mark.parametrize(
    ("pixels", "calls"), [(15, [1]), (16, [2]), (17, [2, 1]), (32, [4]), (48, [3]), (56, [4, 1])]
)
def test_segments_leave_no_remainder_if_they_can(pixels, calls, gpu, monkeypatch):
    monkeypatch.setattr(products, "MOST_PARTIAL_SUMS", 4 * FILTERS * CHANNELS * TAPS)
    assert check(gpu, 1, pixels, (contiguous,) * 2) == calls


@pytest.mark.parametrize(("batch", "calls"), [(3, [3]), (4, [4]), (5, [4, 1]), (9, [4, 4, 1])])
def test_images_share_a_limited_number_of_partial_sums(batch, calls, gpu, monkeypatch):
    monkeypatch.setattr(products, "MOST_PARTIAL_SUMS", 4 * FILTERS * CHANNELS * TAPS)
    assert check(gpu, batch, SEGMENT, (contiguous,) * 2) == calls
