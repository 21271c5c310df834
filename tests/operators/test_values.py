"""Every operator against its reference, and the rules on what goes in and comes out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.operators.calls import Call
from tests.operators.catalogue import (
    CATALOGUE,
    DIFFERENTIABLE,
    SELECTING,
    catalogue,
    each_operator,
    select,
    sizes_of,
    takes_integers,
)
from tests.operators.checks import assert_close, assert_matches_reference, gradients
from tests.operators.seeded import normal
from tests.pooling.builders import pool

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
def test_values(device, call, dtype):
    assert_matches_reference(call.astype(dtype), device)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
@pytest.mark.parametrize("call", list(filter(takes_integers, select(*SELECTING))), ids=str)
def test_integers_are_selected_exactly(device, call, dtype):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # Neighbours at both ends of the range, which a detour through floats would merge.
    values = np.array([low, low + 1, high // 2, high // 2 + 1, high - 1, high], dtype)
    rng = np.random.default_rng(0)
    call = call.having(**{key: rng.choice(values, a.shape) for key, a in call.inputs.items()})
    assert_matches_reference(call, device)
    if "return_indices" in call.options:
        assert_matches_reference(call.having(return_indices=False), device)


@pytest.mark.parametrize("call", CATALOGUE, ids=str)
def test_inputs_are_neither_changed_nor_shared(device, call):
    arrays = call.put(device)
    variables = {key: cupyops.Variable(arrays[key]) for key in call.inputs}
    results = list(call(arrays))
    if variables:
        y = call(arrays | variables)[0]
        gy = device.put(normal(*y.shape))
        cupyops.grad([y], list(variables.values()), [gy])
        assert_array_equal(device.get(gy), normal(*y.shape))
        results.append(y.array)
    for result in results:
        result[...] = 77
    for key, array in arrays.items():
        assert_array_equal(device.get(array), call.arrays[key])


@pytest.mark.parametrize(
    "call",
    [
        pool("max_pool2d", (2, 3, 4), kernel_size=1),
        pool("avg_pool2d", (2, 3, 4), kernel_size=1),
        pool("adaptive_max_pool2d", (2, 3, 4), output_size=(None, None)),
        pool("adaptive_avg_pool2d", (2, 3, 4), output_size=(3, 4)),
        Call.of("broadcast_to", input=[[1, 2]], shape=(1, 2)),
    ],
    ids=str,
)
def test_an_identity_still_copies(device, call):
    arrays = call.put(device)
    (y,) = call(arrays)
    assert_array_equal(device.get(y), call.inputs["input"])
    y[...] = 77
    assert_array_equal(device.get(arrays["input"]), call.inputs["input"])


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
def test_any_one_variable_gives_a_variable_and_its_gradient(device, call):
    arrays = call.put(device)
    assert all(type(result) is device.xp.ndarray for result in call(arrays))
    _, expected = gradients(call, device)
    for key in call.inputs:
        variable = cupyops.Variable(arrays[key])
        y, *indices = call(arrays | {key: variable})
        assert isinstance(y, cupyops.Variable)
        assert all(type(i) is device.xp.ndarray and i.dtype == np.int64 for i in indices)
        assert_close(device.get(cupyops.grad([y], [variable])[0]), expected[key], 1, key)


@pytest.mark.parametrize("call", catalogue(batch=0), ids=str)
def test_an_empty_batch_gives_an_empty_result_and_zero_gradients(device, call):
    assert len(assert_matches_reference(call, device)[0]) == 0
    if call.inputs:
        for key, grad in gradients(call, device)[1].items():
            assert_array_equal(grad, np.zeros_like(call.inputs[key]), strict=True)


@pytest.mark.parametrize(
    "call",
    [
        call
        for call in each_operator(catalogue(batch=1))
        if sizes_of(call) and "weight" in call.inputs
    ],
    ids=str,
)
def test_convolution_takes_one_item_without_a_batch(device, call):
    batched = {"input", "offset", "mask"} & set(call.inputs)
    y, grads = gradients(call, device)
    item, item_grads = gradients(call.having(**{k: call.inputs[k][0] for k in batched}), device)
    assert_close(item, y[0])
    for key, grad in grads.items():
        assert_close(item_grads[key], grad[0] if key in batched else grad, what=key)
