"""Deformable convolution and its derivatives, on batches that its kernels take in pieces."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.deformable import builders
from tests.operators.checks import assert_close, assert_derivative_is_right, gradients

BATCHES = (1, 33, 37, 80)


@pytest.mark.parametrize("order", [2, 3])
@pytest.mark.parametrize("batch", [0, *BATCHES])
def test_higher_deformable_derivatives_at_any_batch_size(device, batch, order):
    call = builders.deform_conv((batch, 2, 2, 3), 1, (1, 2))
    assert_derivative_is_right(call, device, order)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("rank", [2, 3])
def test_each_item_of_a_deformable_batch_is_as_if_alone(device, rank, batch):
    call = builders.deform_conv((batch, 2, *(3,) * rank), 3, (2,) * rank).astype(np.float32)
    y, grads = gradients(call, device)
    for item in {0, batch // 2, batch - 1}:
        alone = {key: call.inputs[key][item : item + 1] for key in ("input", "offset", "mask")}
        y_alone, grads_alone = gradients(call.having(**alone), device)
        assert_close(y[item], y_alone[0])
        for key in alone:
            assert_close(grads[key][item], grads_alone[key][0], what=key)


@pytest.mark.parametrize("image", [np.s_[:], 0], ids=["batched", "unbatched"])
def test_a_packed_weight_stands_for_the_weight(device, image):
    arrays = builders.deform_conv((2, 4, 5, 6), 3, (2, 2)).put(device)
    arrays |= {key: arrays[key][image] for key in ("input", "offset", "mask")}
    x = cupyops.Variable(arrays.pop("input"))
    outcomes = []
    for weight in arrays["weight"], cupyops.PackedWeight(arrays["weight"]):
        y = cupyops.deform_conv2d(x, **arrays | {"weight": weight})
        with cupyops.using_config("deterministic", True):
            outcomes.append([y, *cupyops.grad([y], [x])])
    for plain, packed in zip(*outcomes, strict=True):
        assert_array_equal(device.get(packed), device.get(plain), strict=True)
