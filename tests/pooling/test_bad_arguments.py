"""The bad arguments that only pooling and unpooling can be given."""

import pytest

from tests.operators.catalogue import select, taking
from tests.operators.refusals import assert_change_is_refused


@pytest.mark.parametrize("call", taking("ceil_mode"), ids=str)
def test_pooling_windows(device, call):
    call = call.having(ceil_mode=False, padding=0)
    assert_change_is_refused(ValueError, call, device, 7, 11, kernel_size=11)
    assert_change_is_refused(ValueError, call.having(kernel_size=1), device, padding=((0, 1),))
    assert_change_is_refused(ValueError, call, device, "full", padding="full")
    assert_change_is_refused(ValueError, call, device, padding=((0, 0, 0),))
    assert_change_is_refused(TypeError, call, device, "yes", ceil_mode="yes")
    assert_change_is_refused(ValueError, call.having(ceil_mode=True), device, padding="same")


@pytest.mark.parametrize("call", select("max_unpool"), ids=str)
def test_transposes_take_no_same_padding_nor_more_than_their_output(device, call):
    assert_change_is_refused(ValueError, call, device, "same", padding="same")
    assert_change_is_refused(ValueError, call, device, padding=50)


@pytest.mark.parametrize("call", taking("divisor_override"), ids=str)
def test_the_divisor(device, call):
    assert_change_is_refused(ValueError, call, device, 0, divisor_override=0)
    assert_change_is_refused(TypeError, call, device, 1.5, divisor_override=1.5)


@pytest.mark.parametrize("call", select("max_unpool"), ids=str)
def test_unpooling_indices(device, call):
    indices = call.constants["indices"]
    fewer = indices[..., 1:]
    assert_change_is_refused(ValueError, call, device, indices.shape, fewer.shape, indices=fewer)
    assert_change_is_refused(TypeError, call, device, "float64", indices=indices.astype(float))
    assert_change_is_refused(ValueError, call, device, output_size=(3, 4, *[9] * call.rank))
