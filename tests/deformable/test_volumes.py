"""Identities that pin down deformable convolution in 3-D, where it has no peer."""

import numpy as np
import pytest

from tests.convolution.builders import conv
from tests.deformable import builders
from tests.operators.calls import Call
from tests.operators.checks import assert_close, gradients
from tests.operators.volumes import ORDERS, SHAPE, permuted

KERNEL = (2, 1, 3)
WINDOW = {"stride": (1, 2, 1), "padding": ((1, 0), (0, 2), (1, 1)), "dilation": (2, 1, 1)}


@pytest.mark.parametrize("rank", [2, 3])
def test_zero_offsets_give_plain_convolution(device, dtype, rank):
    window = {key: value[-rank:] for key, value in WINDOW.items()}
    layer = (SHAPE[: 2 + rank], 6, KERNEL[-rank:])
    plain = conv(*layer, groups=2, **window).astype(dtype)
    deformable = builders.deform_conv(*layer, groups=2, mask=False, **window).astype(dtype)
    deformable.inputs["offset"][...] = 0
    y, grads = gradients(deformable, device)
    y_plain, grads_plain = gradients(plain, device)
    assert_close(y, y_plain)
    for key, grad in grads_plain.items():
        assert_close(grads[key], grad, what=key)


def test_deformable_convolution_of_depth_one(device):
    flat = builders.deform_conv((2, 4, 5, 6), 6, (2, 3), groups=2, offset_groups=2, padding=1)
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
    call = builders.deform_conv(SHAPE, 2, KERNEL, offset_groups=2, **WINDOW)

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
