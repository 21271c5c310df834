"""Moving elements through indices, in planes that are cut into bands and read where they lie."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import cpu as kernels
from cupyops.core.geometry import Selection
from tests.cpu.edges import around
from tests.cpu.peaks import traced
from tests.operators.checks import assert_close
from tests.operators.layouts import channels_last, contiguous, layouts, reversed_axes
from tests.operators.seeded import normal


def run(kernel, shape, dtype, layout, cpu, *arguments):
    result = layout(cpu, np.full(shape, 7, dtype))
    kernel(*arguments, result)
    return result


@pytest.mark.parametrize("result_layout", [contiguous, channels_last])
@pytest.mark.parametrize(
    ("dtype", "index_dtype"), [("u1", "i4"), ("f2", "i8"), ("f4", "i4"), ("i8", "i4"), ("f8", "i8")]
)
def test_any_layout_at_any_thread_count(cpu, dtype, index_dtype, result_layout, set_threads):
    source, picked = (1, 3, 110, 101), (1, 3, 41, 53)
    rng, size, how = np.random.default_rng(0), 110 * 101, Selection(source, 2)
    near = np.arange(41 * 53).reshape(41, 53) * 5 + rng.integers(-400, 400, picked)
    indices = np.where(rng.random(picked) < 0.001, np.iinfo(index_dtype).min, near)
    indices = indices.astype(index_dtype)
    x, values = (rng.integers(1, 99, shape).astype(dtype) for shape in (source, picked))

    flat, named = indices.reshape(3, -1), (indices >= 0) & (indices < size)
    places = (flat + size * np.arange(3)[:, None]).reshape(picked)[named]
    gathered, winners = np.zeros_like(values), np.full(picked, -1)
    gathered[named] = x.ravel()[places]
    last = np.full(x.size, -1)
    np.maximum.at(last, places, np.arange(len(places)))
    winners[named] = np.where(last[places] == np.arange(len(places)), indices[named], -1)
    unpooled = np.where(last < 0, 0, values[named][last]).reshape(source)
    sums = np.bincount(places, values[named], x.size).reshape(source)

    for threads, layout in enumerate(layouts(cpu), 1):
        set_threads(threads)
        a, at, b = (layout(cpu, array) for array in (x, indices, values))
        where = result_layout, cpu
        assert_array_equal(run(kernels.gather, picked, dtype, *where, a, at, None, how), gathered)
        assert_array_equal(run(kernels.unpool, source, dtype, *where, b, at, how), unpooled)
        assert_array_equal(run(kernels.last_writers, picked, "i8", *where, at, how), winners)
        assert kernels.find_bad_index(at, size) == (~named & (indices != -1)).argmax()
        if dtype[0] == "f":
            found = run(kernels.scatter_add, source, dtype, *where, b, at, None, how)
            assert_array_equal(found, sums)


@pytest.mark.parametrize("data", ["normal", "one peak", "ramp"])
@pytest.mark.parametrize(
    ("shape", "kernel", "dilation"),
    [
        *(((1, 1, 60, 700), (3, n), 1) for n in around(20)),
        *(((1, 1, 1100, 40), (n, 21), 1) for n in around(256)),  # runs, then float64 sums
        ((1, 2, 1, 30000), (1, 9001), 1),
        ((1, 1, 200, 300), (41, 41), 2),
    ],
    ids=str,
)
def test_gradient_of_long_windows(shape, kernel, dilation, data, set_threads):
    x = normal(*shape).astype("float32")
    if data == "one peak":
        x[..., shape[2] // 2, shape[3] // 2] = 9
    elif data == "ramp":
        x += 9 * np.arange(shape[3], dtype="float32")
    variable = cupyops.Variable(x)
    y, indices = cupyops.max_pool2d(variable, kernel, 1, dilation=dilation, return_indices=True)
    gy = np.abs(normal(*y.shape)).astype("float32")
    planes = np.arange(shape[1])[:, None, None] * x[0, 0].size
    found = []
    for threads in (1, 2, 5):
        set_threads(threads)
        found.append(cupyops.grad([y], [variable], [gy])[0].array)
    assert_close(found[0].ravel(), np.bincount((indices + planes).ravel(), gy.ravel(), x.size))
    assert found[0].tobytes() == found[1].tobytes() == found[2].tobytes()


@pytest.mark.parametrize(("dtype", "kernel"), [("float16", (2, 2)), ("float32", (600, 1))])
def test_scratch_is_under_a_tenth_of_the_plane(cpu, dtype, kernel, set_threads):
    set_threads(2)
    x = np.zeros((1, 1, 2048, 8192 // np.dtype(dtype).itemsize), dtype)
    variable = cupyops.Variable(x)
    y, indices = cupyops.max_pool2d(variable, kernel, (kernel[1], 2), return_indices=True)
    gy = reversed_axes(cpu, np.ones_like(y.array))
    (gx,), peak = traced(cupyops.grad, [y], [variable], [gy])
    assert gx.array.sum(dtype=float) == y.size
    assert x.nbytes <= peak < 1.1 * x.nbytes
    unpooled, peak = traced(cupyops.max_unpool2d, gy, indices[..., ::-1], 2, output_size=x.shape)
    assert unpooled.nbytes <= peak < 1.1 * x.nbytes


@pytest.mark.parametrize("layout", [contiguous, channels_last])
@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("max_pool1d", (40000,), {"kernel_size": 3, "stride": 1, "dilation": 900, "padding": 1500}),
        ("max_pool2d", (50, 700), {"kernel_size": 2, "stride": 1, "dilation": 9, "padding": 9}),
        ("max_pool3d", (9, 70, 60), {"kernel_size": 3, "stride": (1, 2, 1), "padding": 1}),
        ("adaptive_max_pool2d", (60, 600), {"output_size": (37, 901)}),
    ],
)
def test_each_band_meets_every_window_that_reaches_it(
    cpu, name, shape, options, layout, set_threads
):
    set_threads(7)
    variable = cupyops.Variable(layout(cpu, normal(1, 2, *shape)))
    with cupyops.using_config("memory_format", layout.__name__):
        y, indices = getattr(cupyops, name)(variable, **options, return_indices=True)
    (gx,) = cupyops.grad([y], [variable], [np.ones(y.shape)])
    for found, picked in zip(gx.array[0], indices[0], strict=True):
        assert_array_equal(found.ravel(), np.bincount(picked[picked >= 0], minlength=found.size))
