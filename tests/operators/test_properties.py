"""Every operator against its reference, on the random calls of random_calls.py."""

import numpy as np
import pytest

pytest.importorskip("hypothesis")

from numpy.testing import assert_array_equal

from cupyops.functions.operators import OPERATORS
from tests.convolution.reference import add_bias
from tests.devices import Device
from tests.families import gathered
from tests.operators.calls import stem_of
from tests.operators.catalogue import SELECTING
from tests.operators.checks import (
    ERROR_BOUND,
    STEP,
    assert_close,
    assert_matches_reference,
    gradients,
)
from tests.operators.random_calls import DIFFERENTIABLE_STEMS, STRATEGIES, for_all
from tests.operators.seeded import normal


def test_every_operator_has_a_strategy():
    left_out = gathered("cases", "NO_STRATEGY")
    assert set(STRATEGIES) == {stem_of(name) for name in OPERATORS if name not in left_out}


def with_ties(call):
    """Round the data and add NaN and infinities, so that each rule for a winner applies."""
    if call.stem not in SELECTING:
        return call
    x = call.inputs["input"].round()
    return call.having(input=np.select([x > 2, x < -2, x < 0], [np.nan, np.inf, -np.inf], x))


@pytest.mark.parametrize("stem", STRATEGIES)
def test_agreement_with_the_reference(device, stem):
    def check(call, device):
        assert_matches_reference(with_ties(call), device, floor=1)

    for_all(stem, device, check)


def is_nonlinear(call, key):
    positions = ("offset", "grid", "sampling_locations")
    return key in positions or (key == "input" and call.family == "normalization")


def direction_and_change(call, key, y):
    """Return a direction `d` in one input, and ``J d``, given the reference's result."""
    if is_nonlinear(call, key):
        direction = normal(*call.inputs[key].shape, seed=8)
        moved = (call.inputs[key] + sign * STEP * direction for sign in (1, -1))
        ahead, behind = (call.having(**{key: array}).expected()[0] for array in moved)
        return direction, (ahead - behind) / (2 * STEP)
    # One part of the result scales with each other input, which can thus be its own direction.
    bias = call.inputs.get("bias")
    if bias is None or call.stem != "layer_norm":
        bias = add_bias(np.zeros(y.shape), bias)
    return call.inputs[key], bias + np.zeros(y.shape) if key == "bias" else np.where(
        np.isfinite(y), y - bias, 0
    )


@pytest.mark.parametrize("stem", DIFFERENTIABLE_STEMS)
def test_gradients_are_adjoint_to_the_reference(device, stem):
    """For the reference's Jacobian J in each input, ``<gy, J d> = <gradient, d>``."""

    def check(call, device):
        exact = call.astype(np.float64)
        y = exact.expected()[0]
        gy = normal(*y.shape, seed=7).astype(call.dtype)
        for key, grad in gradients(call, device, gy)[1].items():
            assert (grad.shape, grad.dtype) == (call.inputs[key].shape, call.dtype)
            direction, change = direction_and_change(exact, key, y)
            error = abs(np.vdot(gy, change) - np.vdot(grad, direction))
            spread = np.linalg.norm(grad * direction) + np.linalg.norm(gy * change) + 1
            finite_difference_error = 1e-8 if is_nonlinear(call, key) else 0
            assert error <= 2 * (ERROR_BOUND[grad.dtype.name] + finite_difference_error) * spread, (
                key
            )

    for_all(stem, device, check)


@pytest.mark.cuda
@pytest.mark.parametrize("stem", STRATEGIES)
def test_cpu_and_cuda_agree(cpu, stem):
    def assert_agree(actual, expected, exact, what):
        assert actual.dtype == expected.dtype
        if exact or actual.dtype.kind != "f":
            assert_array_equal(actual, expected, err_msg=what)
        else:
            assert_close(actual, expected, floor=1, what=what)

    def check(call, cuda):
        call = with_ties(call)
        for actual, expected in zip(call.run(cuda), call.run(cpu), strict=True):
            assert_agree(actual, expected, stem in (*SELECTING, "box_iou"), "result")
        if call.inputs:
            gy = normal(*call.run(cpu)[0].shape, seed=7)
            (_, actual), (_, expected) = gradients(call, cuda, gy), gradients(call, cpu, gy)
            for key in call.inputs:
                assert_agree(actual[key], expected[key], False, key)

    for_all(stem, Device.named("cuda"), check)
