"""Identities that pin down the operators on boxes in 3-D, where they have no peer."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.boxes import builders
from tests.operators.checks import assert_close, gradients
from tests.operators.volumes import ORDERS, SHAPE, permuted

ROI_OPTIONS = [
    ("roi_pool", {}),
    ("roi_align", {}),
    ("roi_align", {"aligned": True, "sampling_ratio": 2}),
]


def with_depth(corners, start, end):
    return np.insert(corners, [2, 4], [start, end], axis=1)


def permuted_corners(corners, order):
    in_array_order = corners.reshape(-1, 2, 3)[..., ::-1]
    return in_array_order[..., order][..., ::-1].reshape(-1, 6)


@pytest.mark.parametrize(("name", "options"), ROI_OPTIONS, ids=str)
def test_roi_operators_at_depth_one(device, name, options):
    flat = builders.roi(name, (2, 3, 5, 6), 9, output_size=(2, 3), **options)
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
    call = builders.roi(name, SHAPE, 9, **grid, **options)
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
    return [builders.box_iou(rank, 7, 9), builders.nms(rank, 40), builders.nms(rank, 40, 2)]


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
