"""Offset, uneven, constant and wild data."""

import numpy as np
import pytest

pytest.importorskip("hypothesis")

from numpy.testing import assert_array_equal

from tests.normalization.builders import batch_norm, each_kind, group_norm, layer_norm
from tests.normalization.exact import exact_derivative
from tests.operators.checks import (
    assert_close,
    assert_matches_reference,
    derivative_values,
    gradients,
)
from tests.operators.layouts import channels_last, contiguous
from tests.operators.random_calls import LaidOut
from tests.operators.real_data import KINDS, with_data
from tests.operators.seeded import normal

CALLS = each_kind((2, 18, 3, 37), groups=3)
MEASURING = [call for call in CALLS if not call.constants]


@pytest.fixture(params=[contiguous, channels_last], ids=lambda layout: layout.__name__)
def laid_out(request, device):
    return LaidOut(device.name, device.xp, request.param)


def assert_derivative_is_accurate(call, device, order):
    actual, operands = derivative_values(call, device, order)
    for key, expected in exact_derivative(call, operands, order).items():
        assert_close(actual.get(key, np.zeros(expected.shape)), expected, what=key)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("call", MEASURING, ids=str)
def test_a_mean_of_ten_thousand_deviations(laid_out, call, dtype):
    call = with_data(call.astype(dtype), "offset")
    assert_matches_reference(call, laid_out)
    for order in (1, 2):
        assert_derivative_is_accurate(call, laid_out, order)


def test_a_frozen_mean_keeps_the_digits_of_its_own_dtype(device):
    call = with_data(CALLS[1].astype("float32"), "offset")
    call = call.having(running_mean=call.constants["running_mean"] + 1e4)
    assert_matches_reference(call, device)
    assert_derivative_is_accurate(call, device, 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", [CALLS[0], CALLS[3]], ids=str)
def test_uneven_data(laid_out, call, kind):
    call = with_data(call.astype("float32"), kind)
    assert_matches_reference(call, laid_out)
    assert_derivative_is_accurate(call, laid_out, 1)


@pytest.mark.parametrize("layout", [contiguous, channels_last])
@pytest.mark.parametrize("where", [0, 16, 32, 96, np.s_[:64], np.s_[32::64]], ids=str)
def test_outliers_where_the_cpu_guesses_the_mean(cpu, layout, where):
    call = batch_norm((1, 16, 512 * 8), weight=False, bias=False).astype("float32")
    call.inputs["input"][..., where] += 1e4
    assert_matches_reference(call, LaidOut("cpu", np, layout))


@pytest.mark.parametrize("layout", [contiguous, channels_last])
def test_long_sums_of_two_values(cpu, layout):
    x = np.where(normal(1, 16, 100_000) > 1, 0.7, 0.1).astype("float32")
    call = batch_norm(x.shape, weight=False, bias=False).having(input=x)
    device = LaidOut("cpu", np, layout)
    assert_matches_reference(call, device)
    assert_derivative_is_accurate(call, device, 1)


@pytest.mark.parametrize("call", MEASURING, ids=str)
def test_a_constant_gives_exactly_the_bias(laid_out, call, dtype):
    call = call.having(input=np.full(call.inputs["input"].shape, 1234.567)).astype(dtype)
    y, grads = gradients(call, laid_out, normal(*call.inputs["input"].shape))
    assert_array_equal(y, call.having(input=0 * call.inputs["input"]).expected()[0])
    assert_array_equal(grads["weight"], 0)


@pytest.mark.parametrize("call", [group_norm((3, 20), 20), layer_norm((3, 1))], ids=str)
def test_a_group_of_one_value_gives_the_bias_and_no_gradient(device, call, dtype):
    call = call.astype(dtype)
    y, grads = gradients(call, device, normal(*call.inputs["input"].shape))
    assert_array_equal(y, np.broadcast_to(call.inputs["bias"], y.shape))
    assert_array_equal(grads["input"], 0)


@pytest.mark.parametrize("wild", [np.nan, np.inf])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_a_wild_value_changes_no_bit_of_another_group(laid_out, call, wild):
    call = call.astype("float32")
    gy, x = normal(*call.inputs["input"].shape), call.inputs["input"].copy()
    x[1, 7, 0, 0] = wild
    tame, tame_grads = gradients(call, laid_out, gy)
    y, grads = gradients(call.having(input=x), laid_out, gy)
    reached = ~np.isfinite(call.having(input=x).expected()[0])
    assert_array_equal(~np.isfinite(y), reached)
    assert_array_equal(y[~reached], tame[~reached])
    assert_array_equal(grads["input"][~reached], tame_grads["input"][~reached])
    assert_array_equal(grads["bias"], tame_grads["bias"])


def test_squares_that_overflow_give_nan_and_not_the_bias(device):
    call = layer_norm((1, 4)).having(input=np.array([[1e25, -1e25, 0, 0]])).astype("float32")
    assert np.isnan(call.run(device)[0]).all()


def test_float16_is_summed_in_float32(device):
    call = group_norm((1, 2, 300), 1)
    assert_matches_reference(call.having(input=1e4 * call.inputs["input"]).astype("f2"), device)
