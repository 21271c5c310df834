"""The conventions of convolution and its transpose."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.convolution import builders
from tests.convolution import reference as references
from tests.operators.calls import Call
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.seeded import normal


def test_the_kernel_is_not_flipped(device, dtype):
    layer = {"input": [[1, 2, 3]], "weight": [[[10, 1]]], "bias": [100]}
    (y,) = Call.of("conv1d", **layer).astype(dtype).run(device)
    assert_array_equal(y, [[112, 123]])
    (y,) = Call.of("conv_transpose1d", stride=2, **layer).astype(dtype).run(device)
    assert_array_equal(y, [[110, 101, 120, 102, 130, 103]])


def test_grouped_weights_hold_one_groups_channels(device, dtype):
    call = builders.conv((2, 8, 3, 4, 5), 12, (1, 2, 3), groups=4).astype(dtype)
    assert call.inputs["weight"].shape == (12, 2, 1, 2, 3)
    assert assert_matches_reference(call, device)[0].shape == (2, 12, 3, 3, 3)


def test_padding_may_be_wider_than_the_kernel(device):
    call = Call.of("conv1d", input=[[1, 2]], weight=[[[1]]], bias=[5], padding=((3, 1),))
    assert_array_equal(call.run(device)[0], [[5, 5, 5, 6, 7, 5]])


def test_output_padding_may_reach_the_dilation(device):
    call = builders.conv_transpose((1, 2, 4), 3, (2,), dilation=3, output_padding=2, padding=1)
    assert assert_matches_reference(call, device)[0].shape == (1, 3, 7)


LAYERS = {
    "stem": ((3, 13, 17), 9, (7, 7), {"stride": 2, "padding": 3}),
    "pointwise": ((33, 5, 7), 17, (1, 1), {}),
    "shortcut": ((17, 5, 7), 33, (1, 1), {"stride": 2}),
    "dense": ((64, 6, 7), 64, (3, 3), {"padding": 1}),
    "dense-3d": ((32, 3, 4, 5), 32, (3, 3, 3), {"padding": 1}),
    "temporal": ((9, 5, 3, 4), 7, (3, 1, 1), {"padding": (1, 0, 0)}),
    "narrow-groups": ((12, 3, 5, 9), 12, (3, 3, 3), {"padding": 1, "groups": 3}),
    "depthwise": ((5, 9, 19), 5, (7, 7), {"padding": 3, "groups": 5}),
    "depthwise-3d": ((3, 6, 5, 9), 3, (5, 5, 5), {"padding": 2, "stride": (1, 2, 2), "groups": 3}),
    "multiplier": ((3, 7, 18), 6, (3, 3), {"stride": 2, "padding": "same", "groups": 3}),
    "dilated": ((4, 9, 35), 5, (2, 3), {"dilation": (3, 4), "stride": (1, 3)}),
}


@pytest.fixture(params=LAYERS)
def layer(request):
    item, filters, kernel, options = LAYERS[request.param]
    return builders.conv((1, *item), filters, kernel, **options)


def test_common_layers_and_their_weight_gradients(device, dtype, layer):
    call = layer.astype(dtype)
    x, w = call.inputs["input"], call.inputs["weight"]
    (expected,) = call.expected()
    gy = normal(*expected.shape).astype(dtype)
    y, grads = gradients(call, device, gy)
    assert_close(y, expected)
    assert_close(grads["weight"], references.conv_weight_grad(x, gy, w.shape[2:], **call.options))
    assert_close(grads["input"], gradients(call.astype(np.float64), device, gy)[1]["input"])


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_one_wild_pixel_reaches_only_the_windows_that_cover_it(device, layer, value):
    call = layer.astype(np.float32)
    (clean,) = call.expected()
    x = call.inputs["input"]
    for pixel in ((0,) * x.ndim, tuple(size // 2 for size in x.shape), (-1,) * x.ndim):
        x[pixel] = value
    (y,), (expected,) = call.run(device), call.expected()
    covered = expected != clean
    assert 0 < covered.sum() < covered.size
    assert_close(y[~covered], clean[~covered])
    assert_array_equal(np.isfinite(y), np.isfinite(expected))
    if np.isfinite(value):
        assert_close(y[covered], expected[covered])
