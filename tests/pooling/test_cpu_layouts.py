"""The CPU's kernels for channels-last arrays and for large float16 ones, against its plain ones."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.checks import assert_close, gradients
from tests.operators.formats import FORMATS, ChannelsLast
from tests.operators.layouts import channels_last
from tests.operators.seeded import normal
from tests.pooling.builders import pool, unpool
from tests.pooling.cpu_cases import SAME, STEM

pytestmark = pytest.mark.cpu

WINDOWS = [
    {"kernel_size": 2},
    STEM,
    {"kernel_size": 3, **SAME},
    {"kernel_size": (1, 5, 5), **SAME},
    {"kernel_size": 2, "stride": 1, "dilation": (7, 2, 2), "padding": (4, 0, 1)},
]


@pytest.mark.parametrize("channels", [3, 16, 69])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_pixels_resolve_ties_and_nans_as_planes_do(cpu, window, channels, dtype):
    values, shares = [0.0, -0.0, -np.inf, -1, np.inf, np.nan], [0.1, 0.1, 0.58, 0.2, 0.01, 0.01]
    x = np.random.default_rng(0).choice(values, (2, channels, 5, 6, 7), p=shares).astype(dtype)
    call = pool("max_pool3d", x.shape, return_indices=True, **window).having(input=x)
    y, indices = call.run(cpu)
    found, found_indices = ChannelsLast.like(call).run(cpu)
    (alone,) = ChannelsLast.like(call.having(return_indices=False)).run(cpu)
    assert_array_equal(found_indices, indices, strict=True)
    for maxima in found, alone:
        assert_array_equal(maxima, y, strict=True)
        assert_array_equal(np.signbit(maxima[y == 0]), np.signbit(y[y == 0]))
    gy = np.random.default_rng(1).choice([1, 2, -3, np.inf], y.shape)
    expected, actual = (gradients(c, cpu, gy)[1]["input"] for c in (call, ChannelsLast.like(call)))
    assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("memory_format", FORMATS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64"])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_integer_pixels_are_searched_as_planes_are(cpu, window, dtype, memory_format):
    x = np.random.default_rng(0).integers(-3, 3, (2, 5, 5, 6, 7)).astype(dtype)
    call = pool("max_pool3d", x.shape, return_indices=True, **window).having(input=x)
    y, indices = call.run(cpu)
    call = ChannelsLast.like(call, memory_format)
    found, found_indices = call.run(cpu)
    assert_array_equal(found, y, strict=True)
    assert_array_equal(found_indices, indices, strict=True)
    assert_array_equal(call.having(return_indices=False).run(cpu)[0], y, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "int64"])
def test_pixels_of_any_width_are_unpooled(cpu, dtype):
    call = unpool(2, (2, 19, 5, 6), kernel_size=2).astype(dtype)
    assert_array_equal(ChannelsLast.like(call).run(cpu)[0], call.run(cpu)[0], strict=True)


def test_a_bad_index_among_pixels_is_named_by_its_position(cpu):
    call = unpool(2, (2, 3, 4, 5), kernel_size=2)
    call.constants["indices"][1, 2, 0, 3] = 80
    with pytest.raises(ValueError, match=r"got 80 at \(1, 2, 0, 3\)"):
        ChannelsLast.like(call).run(cpu)


@pytest.mark.parametrize("size", [(1, 300_000), (600, 500)])
def test_long_sums_over_pixels_keep_their_digits(cpu, size):
    x = channels_last(cpu, np.full((1, 3, *size), 0.1, "float32"))
    assert_close(cupyops.adaptive_avg_pool2d(x, 1).ravel(), [0.1] * 3)


@pytest.mark.parametrize(
    "part", [np.s_[:, 3:20], np.s_[:, :, ::-1, 1:-1]], ids=["channels", "crop"]
)
def test_a_view_of_pixels(cpu, part):
    x = channels_last(cpu, normal(2, 24, 9, 10))[part]
    assert_array_equal(cupyops.max_pool2d(x, **STEM), cupyops.max_pool2d(x.copy(), **STEM))
    assert_close(cupyops.avg_pool2d(x, **STEM), cupyops.avg_pool2d(x.copy(), **STEM))


@pytest.mark.parametrize("shape", [(3, 11, 170, 171), (1, 1, 1100, 1001)], ids=["planes", "rows"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("max_pool2d", STEM),
        ("avg_pool2d", STEM | {"ceil_mode": True}),
        ("avg_pool2d", STEM | {"count_include_pad": False}),
        ("adaptive_avg_pool2d", {"output_size": 37}),
    ],
)
def test_tiles_of_float16_round_as_float32_does(cpu, name, options, shape):
    half = pool(name, shape, **options).astype("float16")
    (y,) = half.run(cpu)
    gy = normal(*y.shape).astype("float16")
    (trained, grads), (wide, wide_grads) = (
        gradients(c, cpu, gy) for c in (half, half.astype("f4"))
    )
    assert_array_equal(y, wide.astype("float16"), strict=True)
    assert_array_equal(trained, y, strict=True)
    assert_array_equal(grads["input"], wide_grads["input"].astype("float16"), strict=True)


@pytest.mark.parametrize("function", [cupyops.max_pool2d, cupyops.avg_pool2d])
def test_pixels_are_pooled_with_no_copy(cpu, function, dtype, set_threads):
    set_threads(2)
    x = channels_last(cpu, np.ones((2, 32, 128, 128), dtype))
    tracemalloc.start()
    try:
        with cupyops.using_config("memory_format", "channels_last"):
            y = function(x, **STEM)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * y.nbytes


@pytest.mark.parametrize("memory_format", FORMATS)
def test_integer_pixels_are_searched_with_no_copy(cpu, memory_format):
    x = channels_last(cpu, np.ones((2, 32, 128, 128), "int16"))
    tracemalloc.start()
    try:
        with cupyops.using_config("memory_format", memory_format):
            y, indices = cupyops.max_pool2d(x, **STEM, return_indices=True)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert indices.nbytes < peak < 1.5 * y.nbytes + indices.nbytes
