"""A convolution with a `padding_mode` is the unpadded convolution of the padded input."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.convolution.builders import conv
from tests.operators.checks import (
    assert_close,
    assert_derivative_is_right,
    assert_same,
    gradients,
)
from tests.operators.formats import ChannelsLast, is_dense_in
from tests.operators.refusals import assert_change_is_refused
from tests.operators.seeded import normal
from tests.resizing.reference import NUMPY_MODES


def expected(call, pairs):
    x, options = call.inputs["input"], dict(call.options)
    padded = np.pad(x, ((0, 0), (0, 0), *pairs), NUMPY_MODES[options.pop("padding_mode")])
    plain = type(call)(call.name, call.inputs | {"input": padded}, options | {"padding": 0})
    return plain.expected()[0]


@pytest.mark.parametrize("mode", NUMPY_MODES)
@pytest.mark.parametrize(
    ("size", "kernel", "options", "pairs"),
    [
        ((3,), (3,), {"padding": 7}, [(7, 7)]),
        ((4, 5), (3, 2), {"padding": (1, 2), "groups": 2}, [(1, 1), (2, 2)]),
        ((4, 5), (3, 2), {"padding": ((0, 2), 1), "stride": 2}, [(0, 2), (1, 1)]),
        ((4, 5), (2, 3), {"padding": "same", "dilation": (1, 2)}, [(0, 1), (2, 2)]),
        ((4, 5), (3, 3), {"padding": "same", "stride": 2}, [(0, 1), (1, 1)]),
        ((4, 5), (3, 3), {"padding": "valid"}, [(0, 0), (0, 0)]),
        ((1, 3, 4), (3, 1, 2), {"padding": "same"}, [(1, 1), (0, 0), (0, 1)]),
    ],
    ids=str,
)
def test_every_form_of_padding(device, mode, size, kernel, options, pairs):
    call = conv((2, 4, *size), 2, kernel, **options).having(padding_mode=mode)
    assert_close(call.run(device)[0], expected(call, pairs))


@pytest.fixture
def call():
    return conv((1, 3, 4, 5), 2, (3, 3), padding=1).having(padding_mode="reflect")


@pytest.mark.parametrize("order", [1, 2])
def test_derivatives(device, call, order):
    assert_derivative_is_right(call.having(activation="silu"), device, order)


def test_an_epilogue_on_channels_last_arrays(device, call):
    residual = normal(1, 2, 4, 5, seed=4)
    fused = ChannelsLast.like(call.having(activation="relu"))
    (y,) = fused(fused.put(device) | {"residual": device.put(residual)})
    assert is_dense_in("channels_last", y)
    assert_close(device.get(y), np.maximum(expected(call, [(1, 1)] * 2) + residual, 0))


def test_one_item_without_a_batch(device, call):
    y, grads = gradients(call, device)
    item, item_grads = gradients(call.having(input=call.inputs["input"][0]), device)
    assert_close(item, y[0])
    assert_close(item_grads["input"], grads["input"][0])


def test_a_packed_weight_repeats_each_mode_as_itself(device, call):
    arrays = call.put(device)
    packed = arrays | {"weight": cupyops.PackedWeight(arrays["weight"])}
    for mode in ("zeros", "zeros", "reflect", "reflect", "circular", "zeros"):
        each = call.having(padding_mode=mode)
        assert_close(device.get(each(packed)[0]), device.get(each(arrays)[0]))


def test_zeros_are_the_default(device):
    call = conv((1, 3, 4, 5), 2, (3, 3), padding=1)
    assert_same(call.having(padding_mode="zeros"), call, device)


def test_an_empty_batch(device, call):
    y, grads = gradients(call.having(input=np.zeros((0, 3, 4, 5))), device)
    assert y.shape == (0, 2, 4, 5)
    assert_array_equal(grads["weight"], np.zeros((2, 3, 3, 3)))


def test_bad_arguments_name_the_convolution(device, call):
    assert_change_is_refused(ValueError, call, device, "'constant'", padding_mode="constant")
    assert_change_is_refused(TypeError, call, device, "None", padding_mode=None)
    assert_change_is_refused(ValueError, call, device, (1, 2, 4, 5), input=np.zeros((1, 2, 4, 5)))
    assert_change_is_refused(TypeError, call, device, "uint8", input=np.zeros((1, 3, 4, 5), "u1"))
