"""Inputs of many tiles, in any layout, are pooled where they lie."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import cupyops
from tests.operators import layouts
from tests.operators.checks import assert_close

pytestmark = pytest.mark.cpu


def random(shape, dtype):
    return (200 * np.random.default_rng(0).random(shape, "float32")).astype(dtype)


@pytest.mark.parametrize(
    ("size", "kernel"),
    [((700, 2100), (3, 3)), ((1100, 900), (151, 41)), ((130, 60, 90), (17, 3, 21))],
    ids=str,
)
def test_filters_that_walk_through_many_parts(size, kernel):
    x, window = random(size, "uint8"), {"kernel_size": kernel, "stride": 1, "padding": "same"}
    maximum, average = (getattr(cupyops, f"{name}_pool{len(size)}d") for name in ("max", "avg"))
    expected = ndimage.maximum_filter(x, kernel, mode="constant")
    assert_array_equal(maximum(x, **window), expected, strict=True)
    maxima, indices = maximum(x.astype("float32"), **window, return_indices=True)
    assert_array_equal(maxima, expected)
    assert_array_equal(x.ravel()[indices], expected)
    means = ndimage.uniform_filter(x.astype("float64"), kernel, mode="constant")
    assert_close(average(x.astype("float32"), **window), means)


VIEWS = {
    "plain": lambda x: x,
    "cropped": lambda x: x[..., 1:, 3:-2],
    "flipped": lambda x: x[..., ::-1, ::-1],
    "transposed": lambda x: x.swapaxes(-1, -2),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "colours": lambda x: x.reshape(1, x.shape[2], -1, 4).transpose(0, 3, 1, 2),
    "bands": lambda x: x.reshape(1, 500, -1, 20)[:, :, 1:].transpose(0, 3, 1, 2),
}
CALLS = {
    "2x2": lambda x: cupyops.max_pool2d(x, 2, return_indices=True),
    "31x31": lambda x: cupyops.max_pool2d(x, 31, 1),
    "dilated": lambda x: cupyops.max_pool2d(x, 3, 1, dilation=(20, 30)),
    "tall": lambda x: cupyops.max_pool2d(x, (129, 1), (10, 1), return_indices=True),
    "mean of a column": lambda x: cupyops.avg_pool2d(x, (129, 1), (10, 1)),
    "global": lambda x: cupyops.adaptive_max_pool2d(x, 1, return_indices=True),
    "mean of 256": lambda x: cupyops.avg_pool2d(x, 256, padding=1, count_include_pad=False),
    "means of 7": lambda x: cupyops.adaptive_avg_pool2d(x, 7),
    "means of 400": lambda x: cupyops.adaptive_avg_pool2d(x, 400),
}


@pytest.fixture(scope="module", params=["float32", "float16", "uint16"])
def image(request):
    return np.tile(random((1, 1, 3000, 101), request.param), 40)


def extra_bytes(function, *arguments):
    """Give the results, and the most memory that was held beyond them."""
    tracemalloc.start()
    try:
        results = function(*arguments)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    results = results if isinstance(results, tuple) else (results,)
    return results, peak - sum(result.nbytes for result in results)


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_takes_little_memory_and_gives_the_same(image, view, set_threads):
    set_threads(2)
    x = VIEWS[view](image)
    clean = np.ascontiguousarray(x, image.dtype)
    for name, call in CALLS.items():
        if name.startswith("mean") and image.dtype.kind != "f":
            continue
        results, extra = extra_bytes(call, x)
        assert extra < x.nbytes / 10, name
        for found, expected in zip(results, extra_bytes(call, clean)[0], strict=True):
            if name.startswith("mean") and view in ("colours", "bands"):
                assert_close(found, expected, what=name)
            else:
                assert np.array_equal(found, expected), name


@pytest.mark.parametrize("window", [(3, 1, 1), (31, 2, 15), (256, 256, 0)], ids=str)
def test_an_averages_gradient_takes_little_memory(window, set_threads):
    set_threads(2)
    x = cupyops.Variable(np.zeros((1, 1, 4000, 4000), "float16"))
    y = cupyops.avg_pool2d(x, *window, count_include_pad=False)
    gy = np.ones(y.shape, "float16")
    (gx,), extra = extra_bytes(lambda: cupyops.grad([y], [x], [gy])[0].array)
    assert extra < gx.nbytes / 10
    assert gx[0, 0, 1000, 1000] == pytest.approx(window[1] ** -2, rel=0.1)


@pytest.mark.parametrize("dtype", ["float32", "uint16"])
def test_a_large_fortran_volume(cpu, dtype):
    x = np.tile(random((210, 205, 41), dtype), 5)
    for window in (2, 2), (3, 1, 1), (15, 1):
        found = cupyops.max_pool3d(layouts.fortran(cpu, x), *window)
        assert np.array_equal(found, cupyops.max_pool3d(x, *window))


def test_far_apart_taps_are_read_where_they_lie(set_threads):
    set_threads(2)
    x = np.tile(random((1001,), "float32"), 6000)
    (y,), extra = extra_bytes(cupyops.max_pool1d, x, 2, 1, 0, 3_000_000)
    assert extra < x.nbytes / 10
    assert np.array_equal(y, np.maximum(x[:-3_000_000], x[3_000_000:]))
    assert np.array_equal(cupyops.max_pool1d(x.astype("uint8"), 2, 1, 0, 3_000_000), y // 1)
