"""Identities that pin down the 3-D operators, which have no peer."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.boxes.builders import box_iou, nms, roi
from tests.convolution.builders import conv
from tests.deformable.builders import deform_conv
from tests.operators.calls import Call
from tests.operators.checks import assert_close, gradients

SHAPE, KERNEL = (2, 4, 4, 5, 6), (2, 1, 3)
WINDOW = {"stride": (1, 2, 1), "padding": ((1, 0), (0, 2), (1, 1)), "dilation": (2, 1, 1)}
ORDERS = list(itertools.permutations(range(3)))[1:]
ROI_OPTIONS = [
    ("roi_pool", {}),
    ("roi_align", {}),
    ("roi_align", {"aligned": True, "sampling_ratio": 2}),
]


def permuted(array, order):
    return array.transpose(0, 1, *np.add(order, 2))


def with_depth(corners, start, end):
    return np.insert(corners, [2, 4], [start, end], axis=1)


def permuted_corners(corners, order):
    in_array_order = corners.reshape(-1, 2, 3)[..., ::-1]
    return in_array_order[..., order][..., ::-1].reshape(-1, 6)


@pytest.mark.parametrize("rank", [2, 3])
def test_zero_offsets_give_plain_convolution(device, dtype, rank):
    window = {key: value[-rank:] for key, value in WINDOW.items()}
    layer = (SHAPE[: 2 + rank], 6, KERNEL[-rank:])
    plain = conv(*layer, groups=2, **window).astype(dtype)
    deformable = deform_conv(*layer, groups=2, mask=False, **window).astype(dtype)
    deformable.inputs["offset"][...] = 0
    y, grads = gradients(deformable, device)
    y_plain, grads_plain = gradients(plain, device)
    assert_close(y, y_plain)
    for key, grad in grads_plain.items():
        assert_close(grads[key], grad, what=key)


def test_deformable_convolution_of_depth_one(device):
    flat = deform_conv((2, 4, 5, 6), 6, (2, 3), groups=2, offset_groups=2, padding=1)
    arrays = {key: flat.inputs[key][:, :, None] for key in ("input", "weight", "mask", "offset")}
    arrays["offset"] = np.insert(arrays["offset"], range(0, 24, 2), 0, axis=1)
    deep = Call.of("deform_conv3d", **flat.inputs | arrays, padding=(0, 1, 1))
    (y, grads), (y_deep, grads_deep) = gradients(flat, device), gradients(deep, device)
    grads_deep["offset"] = np.delete(grads_deep["offset"], range(0, 36, 3), axis=1)
    assert_close(y_deep[:, :, 0], y)
    for key, grad in grads.items():
        assert_close(grads_deep[key].reshape(grad.shape), grad, what=key)


@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_deformable_convolution_with_permuted_axes(device, order):
    call = deform_conv(SHAPE, 2, KERNEL, offset_groups=2, **WINDOW)

    def turn(key, array):
        if key in ("offset", "mask"):
            by_tap = array.reshape(2, 2, *KERNEL, -1, *array.shape[2:])
            by_tap = by_tap.transpose(0, 1, *np.add(order, 2), 5, *np.add(order, 6))
            by_tap = by_tap.take(order, axis=5) if key == "offset" else by_tap
            return by_tap.reshape(2, -1, *by_tap.shape[6:])
        return array if key == "bias" else permuted(array, order)

    turned = call.having(
        **{key: turn(key, array) for key, array in call.inputs.items()},
        **{key: [value[axis] for axis in order] for key, value in WINDOW.items()},
    )
    (y, grads), (y_turned, grads_turned) = gradients(call, device), gradients(turned, device)
    assert_close(y_turned, permuted(y, order))
    for key, grad in grads.items():
        assert_close(grads_turned[key], turn(key, grad), what=key)


@pytest.mark.parametrize(("name", "options"), ROI_OPTIONS, ids=str)
def test_roi_operators_at_depth_one(device, name, options):
    flat = roi(name, (2, 3, 5, 6), 9, output_size=(2, 3), **options)
    images, corners = np.split(flat.constants["boxes"], [1], axis=1)
    boxes = np.hstack([images, with_depth(corners, 0, name == "roi_align")])
    deep = flat.having(input=flat.inputs["input"][:, :, None], boxes=boxes, output_size=(1, 2, 3))
    (y, grads), (y_deep, grads_deep) = gradients(flat, device), gradients(deep, device)
    assert_close(y_deep[:, :, 0], y)
    assert_close(grads_deep["input"][:, :, 0], grads["input"])


@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.parametrize(("name", "options"), ROI_OPTIONS, ids=str)
def test_roi_operators_with_permuted_axes(device, name, options, order):
    grid = {"output_size": (1, 2, 3), "spatial_scale": (0.5, 1.0, 0.3)}
    call = roi(name, SHAPE, 9, **grid, **options)
    images, corners = np.split(call.constants["boxes"], [1], axis=1)
    turned = call.having(
        input=permuted(call.inputs["input"], order),
        boxes=np.hstack([images, permuted_corners(corners, order)]),
        **{key: [value[axis] for axis in order] for key, value in grid.items()},
    )
    (y, grads), (y_turned, grads_turned) = gradients(call, device), gradients(turned, device)
    assert_close(y_turned, permuted(y, order))
    assert_close(grads_turned["input"], permuted(grads["input"], order))


def with_each_box(call, change):
    return call.having(**{key: change(a) for key, a in call.constants.items() if "boxes" in key})


def box_functions(rank):
    return [box_iou(rank, 7, 9), nms(rank, 40), nms(rank, 40, 2)]


@pytest.mark.parametrize("call", box_functions(2), ids=str)
def test_box_functions_at_depth_one(device, call):
    deep = with_each_box(call, lambda corners: with_depth(corners, 0, 1))
    assert_array_equal(deep.run(device)[0], call.run(device)[0])


@pytest.mark.parametrize("order", ORDERS, ids=str)
@pytest.mark.parametrize("call", box_functions(3), ids=str)
def test_box_functions_with_permuted_axes(device, call, order):
    call = with_each_box(call, np.round)  # whole corners multiply exactly in any order
    turned = with_each_box(call, lambda corners: permuted_corners(corners, order))
    assert_array_equal(turned.run(device)[0], call.run(device)[0])
