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
