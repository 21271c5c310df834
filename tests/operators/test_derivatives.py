"""Derivatives of the first three orders, against float64 finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.catalogue import (
    DIFFERENTIABLE,
    EACH_OPERATOR,
    SELECTING,
    SPATIAL,
    catalogue,
    each_operator,
    sizes_of,
)
from tests.operators.checks import (
    assert_close,
    assert_derivative_is_right,
    assert_matches_reference,
    derivative_values,
    gradients,
)
from tests.operators.seeded import normal

BATCHES = (1, 33, 37, 80)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
def test_against_finite_differences(device, call, order):
    assert_derivative_is_right(call, device, order)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("call", [call for call in EACH_OPERATOR if call.inputs], ids=str)
def test_narrow_dtypes_follow_float64(device, call, order, dtype):
    narrow = call.astype(dtype)
    actual, _ = derivative_values(narrow, device, order)
    expected, _ = derivative_values(narrow.astype(np.float64), device, order)
    assert actual.keys() == expected.keys()
    for key, values in actual.items():
        assert values.dtype == dtype
        assert_close(values, expected[key], what=key)


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(call, id=f"{call}-{batch}")
        for batch in BATCHES
        for call in each_operator(catalogue(batch))
        if call.inputs and (not sizes_of(call) or call.rank == 2)
    ],
)
def test_any_batch_size(device, call):
    assert_matches_reference(call, device)
    assert_derivative_is_right(call, device, order=1)


@pytest.mark.parametrize("call", [call for call in SPATIAL if call.stem in SELECTING], ids=str)
def test_third_derivative_of_a_cube_of_maxima(device, call):
    """Each pixel counts once for each window it wins, and the third derivative of y³ is 6."""
    x = cupyops.Variable(device.put(call.inputs["input"]))
    result = call(call.put(device) | {"input": x})[0] ** 3
    for _ in range(3):
        (result,) = cupyops.grad([result], [x], enable_double_backprop=True)
    assert_close(device.get(result), 6 * gradients(call, device)[1]["input"])


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
def test_backward_twice_through_one_graph(device, call):
    variables = {key: cupyops.Variable(device.put(array)) for key, array in call.inputs.items()}
    with cupyops.using_config("deterministic", True):
        y = call(call.put(device) | variables)[0]
        upstream = normal(*y.shape)
        gy = device.put(upstream)
        once, again = (cupyops.grad([y], list(variables.values()), [gy]) for _ in range(2))
        doubled = cupyops.grad([y, y], list(variables.values()), [gy, gy])
    assert_array_equal(device.get(gy), upstream)
    for first, second, both in zip(once, again, doubled, strict=True):
        assert_array_equal(device.get(first), device.get(second))
        assert_close(device.get(both), 2 * device.get(first))


@pytest.mark.parametrize(
    "call", [call for call in EACH_OPERATOR if call.inputs and call.constants], ids=str
)
def test_boxes_and_indices_are_constants(device, call):
    variables = {key: cupyops.Variable(array) for key, array in call.put(device).items()}
    (y,) = call(variables)
    found = dict(zip(variables, cupyops.grad([y], list(variables.values())), strict=True))
    for key, expected in gradients(call, device)[1].items():
        assert_close(device.get(found[key]), expected)
    assert all(found[key] is None for key in call.constants)
