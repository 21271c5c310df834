"""The bad arguments that only convolution can be given, in its deformable form too."""

import numpy as np
import pytest

from tests.convolution import builders
from tests.operators.catalogue import SPATIAL, taking
from tests.operators.refusals import assert_change_is_refused, resized

LAYERS = [call for call in SPATIAL if "weight" in call.inputs]


def test_a_channels_last_image(device):
    call = builders.conv((1, 3, 8, 9), 4, (3, 3))
    assert_change_is_refused(ValueError, call, device, 3, (1, 8, 9, 3), input=np.ones((1, 8, 9, 3)))


@pytest.mark.parametrize("call", LAYERS, ids=str)
def test_channels_that_do_not_match(device, call):
    x, weight, bias = (call.inputs[key] for key in ("input", "weight", "bias"))
    assert_change_is_refused(ValueError, call, device, 5, input=resized(x, 1, 5))
    assert_change_is_refused(ValueError, call, device, len(bias), 7, bias=resized(bias, 0, 7))
    odd = call.having(bias=resized(bias, 0, 3))
    assert_change_is_refused(ValueError, odd, device, 3, weight=resized(weight, 0, 3))
    assert_change_is_refused(ValueError, call, device, weight=weight[..., :0])
    if "groups" in call.options:
        assert_change_is_refused(ValueError, call, device, 3, groups=3)


@pytest.mark.parametrize(
    "call", [call for call in LAYERS if "output_padding" not in call.parameters], ids=str
)
def test_a_kernel_larger_than_the_padded_input(device, call):
    assert_change_is_refused(
        ValueError, call, device, 9, weight=resized(call.inputs["weight"], -1, 9)
    )


@pytest.mark.parametrize("call", taking("output_padding"), ids=str)
def test_output_padding_stays_below_the_stride_or_the_dilation(device, call):
    assert_change_is_refused(ValueError, call, device, 2, output_padding=2)


@pytest.mark.parametrize("call", taking("output_padding"), ids=str)
def test_transposes_take_no_same_padding_nor_more_than_their_output(device, call):
    assert_change_is_refused(ValueError, call, device, "same", padding="same")
    assert_change_is_refused(ValueError, call, device, padding=50)
