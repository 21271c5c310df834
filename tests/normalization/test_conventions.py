"""Mixed precision, absent operands, and what backward computes and keeps."""

import itertools
import weakref
from unittest import mock

import numpy as np
import pytest

import cupyops
from tests.normalization.builders import batch_norm, each_kind, group_norm, layer_norm
from tests.normalization.exact import exact_derivative
from tests.operators.checks import (
    assert_close,
    assert_derivative_is_right,
    assert_matches_reference,
    derivative_values,
    gradients,
)
from tests.operators.seeded import normal

CALLS = each_kind((2, 4, 9), groups=2)
every_call = pytest.mark.parametrize("call", CALLS, ids=str)


@pytest.mark.parametrize("order", [1, 2])
@every_call
def test_float32_parameters_beside_float16(device, call, order):
    call = call.astype("float32").having(input=call.inputs["input"].astype("float16"))
    assert_matches_reference(call, device)
    actual, operands = derivative_values(call, device, order)
    expected = exact_derivative(call, operands, order)
    for key, values in actual.items():
        assert values.dtype == operands[key].dtype
        assert_close(values, expected[key], what=key)


@pytest.mark.parametrize(("weight", "bias"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("kind", range(len(CALLS)), ids=map(str, CALLS))
def test_absent_parameters(device, kind, weight, bias):
    call = each_kind((2, 4, 9), groups=2, weight=weight, bias=bias)[kind]
    assert_matches_reference(call, device)
    assert_derivative_is_right(call, device, order=2)


@pytest.mark.parametrize(
    "call",
    [
        batch_norm((9, 3)),
        batch_norm((1, 20), training=False),
        group_norm((3, 24), 2),
        group_norm((2, 4, 2, 1, 3, 2), 2),
        layer_norm((7,)),
        layer_norm((2, 3, 4), axes=3),
    ],
    ids=repr,
)
def test_any_number_of_axes(device, call):
    assert_matches_reference(call, device)
    assert_derivative_is_right(call, device, order=2)


@pytest.mark.parametrize("shape", [(0, 4, 9), (2, 0, 9)])
@pytest.mark.parametrize("kind", range(len(CALLS)), ids=map(str, CALLS))
def test_empty_arrays_have_derivatives_of_zero(device, kind, shape):
    call = each_kind(shape, groups=2)[kind]
    for order in (1, 2, 3):
        results, operands = derivative_values(call, device, order)
        assert results
        for key, values in results.items():
            assert values.shape == operands[key].shape
            assert not values.any()


@every_call
def test_each_second_derivative_alone(cpu, call):
    """Compare with asking for all of them, which takes the same terms together."""
    v = {key: cupyops.Variable(array) for key, array in call.inputs.items()}
    gy = cupyops.Variable(normal(*v["input"].shape))
    (y,) = call(call.arrays | v)
    for first in v.values():
        (g,) = cupyops.grad([y], [first], [gy], enable_double_backprop=True)
        targets, seed = [*v.values(), gy], [normal(*g.shape, seed=1)]
        for target, together in zip(targets, cupyops.grad([g], targets, seed), strict=True):
            (alone,) = cupyops.grad([g], [target], seed)
            assert (alone is None) == (together is None)
            if alone is not None:
                assert_close(alone.array, together.array)


def test_the_fourth_derivative(cpu):
    assert_derivative_is_right(group_norm((2, 4, 5), 2), cpu, order=4)


@every_call
def test_backward_is_one_kernel_that_gives_only_what_is_asked_for(cpu, call):
    expected = gradients(call, cpu, normal(2, 4, 9))[1]
    v = {key: cupyops.Variable(array) for key, array in call.inputs.items()}
    (y,) = call(call.arrays | v)
    for keys in (*itertools.combinations(v, 1), *itertools.combinations(v, 2)):
        with mock.patch.object(
            cupyops.cpu, "normalize_grads", wraps=cupyops.cpu.normalize_grads
        ) as kernel:
            found = cupyops.grad([y], [v[key] for key in keys], [normal(2, 4, 9)])
        (arguments,) = [each.args for each in kernel.call_args_list]
        assert [result is not None for result in arguments[-3:]] == [key in keys for key in v]
        for key, gradient in zip(keys, found, strict=True):
            assert_close(gradient.array, expected[key], what=key)


def test_frozen_statistics_do_not_keep_the_input_for_its_own_gradient():
    x = cupyops.Variable(np.ones((2, 3, 4)))
    array, y = weakref.ref(x.array), cupyops.batch_norm(x, np.zeros(3), np.ones(3), np.ones(3))
    del x
    assert y.creator is not None
    assert array() is None
