"""Operators on more than 2³¹ elements give, at the far end, what they give on a small crop of it.

Each array is zero but for a patch in its last corner, so an index that wraps reads the wrong value
or writes where nothing should be. Untouched zeros take no host memory.

The host runner cannot take such sizes, so it rehearses on small arrays with 64-bit indices.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.boxes.builders import roi
from tests.convolution.builders import conv, conv_transpose
from tests.cuda.kernels import launch_module
from tests.cuda.runtime import why_no_gpu
from tests.deformable.builders import deform_conv
from tests.operators.checks import assert_close, gradients
from tests.operators.seeded import normal
from tests.pooling.builders import pool
from tests.sampling.builders import grid_sample, ms_deform_attn

SHAPES = {"batch": (514, 16, 512, 512), "plane": (1, 1, 46_400, 46_400)}
REHEARSAL_SHAPES = {"batch": (2, 16, 128, 128), "plane": (1, 1, 160, 160)}
CROP = 32
every_shape = pytest.mark.parametrize("shape", SHAPES, indirect=True)


@pytest.fixture
def shape(request, device, monkeypatch):
    if device.name == "cuda" and why_no_gpu():
        monkeypatch.setattr(launch_module(), "MAX_NARROW_INDEX", -1)
        return REHEARSAL_SHAPES[request.param]
    return SHAPES[request.param]


def crop_of(shape):
    return (1, shape[1], CROP, CROP)


def corner(shape):
    return tuple(slice(-size, None) for size in shape)


def patch(array):
    """Clear all but the far quarter of each plane, so that the crop's near edges do not matter."""
    last = corner((*array.shape[:2], array.shape[2] // 2, array.shape[3] // 2))
    result = np.zeros(array.shape, np.float32)
    result[last] = array[last]
    return result


def embedded(device, small, shape):
    large = device.xp.zeros(shape, small.dtype)
    large[corner(small.shape)] = device.put(small)
    return large


def assert_only_the_corner_holds(device, large, small):
    large = getattr(large, "array", large)
    found = device.get(large[corner(small.shape)])
    assert_close(found, small)
    assert np.count_nonzero(found) == int(device.xp.count_nonzero(large)) > 0


def check(device, call, shape, options=(), **large):
    """Run a call on the crop, and with `large` arrays and `options` on an input of `shape`."""
    call = call.astype(np.float32).having(input=patch(call.inputs["input"]))
    expected = call.expected()[0]
    gy = patch(normal(*expected.shape))
    _, expected_grads = gradients(call, device, gy)

    arrays = call.put(device) | large | {"input": embedded(device, call.inputs["input"], shape)}
    call = call.having(**dict(options))
    assert_only_the_corner_holds(device, call(arrays)[0], expected)
    for key, expected_grad in expected_grads.items():  # one at a time, to bound the memory
        variable = cupyops.Variable(arrays[key])
        y = call(arrays | {key: variable})[0]
        (grad,) = cupyops.grad([y], [variable], [embedded(device, gy, y.shape)])
        assert_only_the_corner_holds(device, grad, expected_grad)
        del y, grad


@every_shape
@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_pooling(device, name, shape):
    check(device, pool(name, crop_of(shape), kernel_size=3, stride=2, padding=1), shape)


@every_shape
@pytest.mark.parametrize("name", ["adaptive_max_pool2d", "adaptive_avg_pool2d"])
def test_adaptive_pooling(device, name, shape):
    """Three bins to eight pixels overlap, so this is no plain window."""
    call = pool(name, crop_of(shape), output_size=CROP // 8 * 3)
    check(device, call, shape, {"output_size": shape[-1] // 8 * 3})


@every_shape
def test_indices_and_unpooling_of_bytes(device, shape):
    x = device.xp.zeros(shape, np.uint8)
    x[-1, -1, -1, -1] = 7
    y, indices = cupyops.max_pool2d(x, 4, return_indices=True)
    assert_array_equal(device.get(indices[-1, -1, -1, -1:]), [shape[2] * shape[3] - 1])
    restored = cupyops.max_unpool2d(y, indices, 4)
    assert_array_equal(device.get(restored[-1, -1, -1, -2:]), [0, 7])
    assert int(device.xp.count_nonzero(restored)) == 1


@every_shape
def test_a_result_as_large_as_the_input(device, shape):
    small = patch(normal(*crop_of(shape)))
    call = pool("max_pool2d", small.shape, kernel_size=3, stride=1, padding=1)
    (y,) = call({"input": embedded(device, small, shape)})
    assert_only_the_corner_holds(device, y, call.having(input=small).expected()[0])


@pytest.mark.parametrize(
    ("shape", "filters", "groups"),
    [("batch", 32, 1), ("batch", 8, 1), ("batch", 16, 16), ("plane", 1, 1)],
    ids=["dense", "narrow", "depthwise", "plane"],
    indirect=["shape"],
)
def test_convolution(device, shape, filters, groups):
    window = {"stride": 2, "padding": 1, "groups": groups}
    check(device, conv(crop_of(shape), filters, (3, 3), bias=False, **window), shape)


@every_shape
def test_transposed_convolution(device, shape):
    call = conv_transpose((1, 1, CROP, CROP), shape[1], (4, 4), bias=False, stride=4)
    check(device, call, (shape[0], 1, shape[2] // 4, shape[3] // 4))


@pytest.mark.parametrize("shape", ["batch"], indirect=True)
def test_deformable_convolution(device, shape):
    call = deform_conv(crop_of(shape), 4, (2, 2), bias=False, stride=4)
    large = {}
    for key in ("offset", "mask"):
        small = call.inputs[key].astype(np.float32)
        large_shape = (shape[0], small.shape[1], shape[2] // 4, shape[3] // 4)
        large[key] = embedded(device, small, large_shape)
    check(device, call, shape, **large)


@every_shape
@pytest.mark.parametrize("name", ["roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align"])
def test_boxes(device, name, shape):
    bins = 1 if name.startswith("ps_") and shape[1] == 1 else 2
    boxes = np.array([[0, 20, 22, 30, 31], [0, 24, 18, 32, 32]], np.float64)
    call = roi(name, crop_of(shape), 0, output_size=bins).having(boxes=boxes)
    moved = boxes + np.array([shape[0] - 1, *[shape[-1] - CROP] * 4])
    check(device, call, shape, boxes=device.put(moved))


@pytest.mark.parametrize("shape", ["batch"], indirect=True)
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_grid_sample(device, shape, mode):
    call = grid_sample(crop_of(shape), (8, 8), smooth=True, mode=mode, normalized=False)
    grid = np.round(8 * call.inputs["grid"]).astype(np.float32) / 8  # which moves without rounding
    moved = embedded(device, grid + (shape[-1] - CROP), (shape[0], 16, 16, 2))
    check(device, call.having(grid=grid), shape, grid=moved)


@pytest.mark.parametrize("shape", ["batch"], indirect=True)
def test_a_grid_and_sampled_bytes_of_that_size(device, shape):
    batch, channels, height, width = shape
    x = device.xp.zeros((batch, 2, 2, 2), np.uint8)
    grid = device.xp.zeros((batch, channels // 2 * height, width, 2), np.float16)
    x[-1, -1, -1, -1], grid[-1, -1, -1] = 7, 1
    y = cupyops.grid_sample(x, grid, "nearest", normalized=False)
    assert_array_equal(device.get(y[-1, -1, -1, -2:]), [0, 7])
    assert int(device.xp.count_nonzero(y)) == 1


@pytest.mark.parametrize("shape", ["batch"], indirect=True)
def test_attention(device, shape):
    """The last level of the last item is the crop. The first level has no weight."""
    batch, channels, side, _ = shape
    small = ms_deform_attn(1, [(CROP, CROP)], 2, channels // 2, 5, 3).astype(np.float32)
    gy = normal(1, 5, channels).astype(np.float32)
    expected, expected_grads = gradients(small, device, gy)

    value = embedded(device, small.inputs["value"], (batch, side**2 + CROP**2, 2, channels // 2))
    locations = embedded(device, small.inputs["sampling_locations"], (batch, 5, 2, 2, 3, 2))
    weights = embedded(device, small.inputs["attention_weights"], (batch, 5, 2, 2, 3))
    variables = [cupyops.Variable(array) for array in (value, locations, weights)]
    y = cupyops.ms_deform_attn(variables[0], [(side, side), (CROP, CROP)], *variables[1:])
    assert_only_the_corner_holds(device, y, expected)
    grads = cupyops.grad([y], variables, [embedded(device, gy, y.shape)])
    for grad, expected_grad in zip(grads, expected_grads.values(), strict=True):
        assert_only_the_corner_holds(device, grad, expected_grad)
