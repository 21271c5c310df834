"""Windows that overlap much, or are very long, keep the rules of short ones."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.seeded import normal
from tests.pooling.builders import pool

WINDOWS = [
    ((2, 1, 1400), {"kernel_size": 701, "stride": 1, "padding": 350}),
    ((1, 2, 900), {"kernel_size": 95, "stride": 3, "padding": [(7, 94)]}),
    ((1, 1, 30), {"kernel_size": 401, "stride": 1, "padding": 200}),
    ((1, 2, 37, 45), {"kernel_size": (21, 18), "stride": 1, "padding": (10, 3)}),
    ((1, 1, 70, 60), {"kernel_size": 27, "stride": (2, 3), "ceil_mode": True}),
    ((1, 1, 22, 12, 13), {"kernel_size": (11, 2, 10), "stride": 1, "padding": (2, 1, 5)}),
    ((1, 1, 300, 9), {"kernel_size": (140, 4), "stride": (150, 2), "padding": (139, 0)}),
    ((1, 1, 1100, 70), {"kernel_size": (530, 1), "stride": (520, 1), "padding": (400, 0)}),
    ((1, 1, 34000), {"kernel_size": 16800, "stride": 16600, "padding": 16000}),
]
DILATED = [
    ((1, 1, 900), {"kernel_size": 11, "stride": 1, "dilation": 70, "padding": 650}),
    ((1, 1, 64, 50), {"kernel_size": 19, "stride": (2, 1), "dilation": (3, 2), "padding": 17}),
    ((1, 1, 30, 3), {"kernel_size": (10, 2), "stride": 1, "dilation": (2, 5), "padding": (9, 4)}),
]


def pooling(name, shape, window, **options):
    return pool(f"{name}{len(shape) - 2}d", shape, **window, **options)


def assert_same_maxima(call, device):
    y, indices = call.having(return_indices=True).expected()
    found, found_indices = call.having(return_indices=True).run(device)
    assert_array_equal(found_indices, indices, strict=True)
    for maxima in found, call.run(device)[0]:
        assert_array_equal(maxima, y)
        assert maxima.dtype == call.dtype
        assert_array_equal(np.signbit(maxima[y == 0]), np.signbit(y[y == 0]))


@pytest.mark.parametrize(("shape", "window"), WINDOWS + DILATED, ids=str)
def test_ties_and_nans(device, shape, window, dtype):
    rng = np.random.default_rng(0)
    x = rng.choice([0.0, -0.0, -np.inf, -1], shape, p=[0.003, 0.003, 0.98, 0.014]).astype(dtype)
    x.flat[[x.size // 9, x.size // 8]] = np.nan
    assert_same_maxima(pooling("max_pool", shape, window).having(input=x), device)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint32", "int64"])
@pytest.mark.parametrize(("shape", "window"), WINDOWS[::2] + DILATED[1:], ids=str)
def test_integers(device, shape, window, dtype):
    ends = [False, True] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    values = np.array([*ends, ends[1] - 1, 1], dtype)
    x = np.random.default_rng(0).choice(values, shape, p=[0.994, 0.002, 0.002, 0.002])
    assert_same_maxima(pooling("max_pool", shape, window).having(input=x), device)


@pytest.mark.parametrize("count_include_pad", [False, True])
@pytest.mark.parametrize(("shape", "window"), WINDOWS, ids=str)
def test_averages_and_their_transpose(device, shape, window, count_include_pad, dtype):
    call = pooling("avg_pool", shape, window, count_include_pad=count_include_pad).astype(dtype)
    (y,) = assert_matches_reference(call, device)
    gy, double = normal(*y.shape, seed=1).astype(dtype), call.astype("float64")
    gx = gradients(double, device, gy)[1]["input"]
    assert np.vdot(gx, double.inputs["input"]) == pytest.approx(np.vdot(gy, double.expected()[0]))
    assert_close(gradients(call, device, gy)[1]["input"], gx)


@pytest.mark.parametrize("outlier", [np.nan, np.inf, 3e38])
@pytest.mark.parametrize(("size", "kernel"), [((5000,), 1001), ((90, 100), 31)], ids=str)
def test_an_outlier_reaches_only_its_own_windows(device, size, kernel, outlier):
    x = np.zeros((1, 1, *size), "float32")
    x[..., ::2] = 1
    centre = (0, 0, *(n // 2 for n in size))
    covering = (0, 0, *(slice(n // 2 - kernel // 2, n // 2 + kernel // 2 + 1) for n in size))
    spoilt = x.copy()
    spoilt[centre] = outlier
    call = pool(f"avg_pool{len(size)}d", x.shape, kernel_size=kernel, stride=1, padding="same")
    call = call.having(input=x)

    def forward(values):
        return call.having(input=values).run(device)[0]

    def backward(values):
        return gradients(call, device, values)[1]["input"]

    for average in forward, backward:
        expected, found = average(x), average(spoilt)
        assert not (found[covering] < 1e30).any()
        found[covering] = expected[covering]
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("size", "kernel", "stride"),
    [
        ((1, 600_000), (1, 500_000), 1),
        ((40_000, 2), (30_000, 1), 1),
        ((40_000, 2), (20_000, 1), (10_000, 1)),
        ((3, 50_000), (2, 18_000), (1, 16_000)),
    ],
    ids=str,
)
def test_long_sums_keep_their_digits(cpu, size, kernel, stride):
    y = cupyops.avg_pool2d(np.full((1, *size), 0.1, "float32"), kernel, stride)
    assert abs(y / np.float32(0.1) - 1).max() < 3e-6
