"""The bad arguments that only the normalisations can be given."""

import numpy as np
import pytest

from tests.normalization.builders import (
    batch_norm,
    each_kind,
    group_norm,
    instance_norm,
    layer_norm,
)
from tests.operators.refusals import assert_change_is_refused, assert_refused, resized

CALLS = each_kind((2, 6, 5), groups=2)
TRACKING = [batch_norm((2, 6, 5), running=True), instance_norm((2, 6, 5), running=True)]


@pytest.mark.parametrize("call", CALLS + TRACKING, ids=str)
def test_operands_of_the_wrong_length_or_dtype(device, call):
    for key in call.arrays.keys() - {"input"}:
        for size in (0, 1, 7):
            bad = resized(call.arrays[key], 0, size)
            assert_change_is_refused(ValueError, call, device, bad.shape, **{key: bad})
        bad = call.arrays[key].astype(np.int64)
        assert_change_is_refused(TypeError, call, device, "int64", **{key: bad})


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_float64_parameters_beside_a_narrower_input(device, call):
    for dtype in ("float16", "float32"):
        weight = call.inputs["weight"]
        assert_change_is_refused(TypeError, call.astype(dtype), device, dtype, weight=weight)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_eps(device, call):
    for eps in (-1e-9, np.inf, np.nan):
        assert_change_is_refused(ValueError, call, device, eps, eps=eps)
    for eps in (None, "1e-5", True):
        assert_change_is_refused(TypeError, call, device, eps, eps=eps)


@pytest.mark.parametrize("call", TRACKING, ids=str)
def test_momentum_and_mode(device, call):
    switch = call.role("running_mean").updated_if
    assert_change_is_refused(TypeError, call, device, None, momentum=None)
    assert_change_is_refused(ValueError, call, device, np.inf, momentum=np.inf)
    assert_change_is_refused(TypeError, call, device, "no", **{switch: "no"})
    for name in call.constants:
        assert_refused(ValueError, call, call.put(device) | {name: None}, "both")
    neither = call.put(device) | dict.fromkeys(call.constants)
    assert_refused(ValueError, call.having(**{switch: False}), neither, switch, "running_mean")


@pytest.mark.parametrize("shape", [(), (6,), (2, 6, 0)])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_too_few_axes_or_an_empty_one(device, call, shape):
    assert_change_is_refused(ValueError, call, device, shape, input=np.zeros(shape))


@pytest.mark.parametrize(
    "call",
    [batch_norm((1, 3)), batch_norm((1, 3, 1, 1)), instance_norm((4, 3, 1)), instance_norm((4, 3))],
    ids=repr,
)
def test_one_value_per_channel(device, call):
    assert_refused(
        ValueError, call, call.put(device), "more than one value", call.inputs["input"].shape
    )


def test_num_groups(device):
    call = group_norm((2, 6, 5), 2)
    call.run(device)
    for groups in (0, -2, 4, 12, 2**64):
        assert_change_is_refused(ValueError, call, device, groups, num_groups=groups)
    for groups in (2.0, True, None, (2,)):
        assert_change_is_refused(TypeError, call, device, groups, num_groups=groups)


def test_normalized_shape(device):
    call = layer_norm((2, 6, 5), weight=False, bias=False)
    for shape in ((), 6, 0, -5, (5, 6), (1, 2, 6, 5)):
        assert_change_is_refused(ValueError, call, device, shape, normalized_shape=shape)
    for shape in (5.0, None, (6, 5.0), "5"):
        assert_change_is_refused(TypeError, call, device, shape, normalized_shape=shape)
