"""Comparisons give plain masks, and Variables still work in lists, sets and dicts."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cupyops import Variable, grad
from tests.devices import Device
from tests.operators.checks import FLOATS

ORDERINGS = [operator.lt, operator.le, operator.gt, operator.ge]
ALL = [*ORDERINGS, operator.eq, operator.ne]


@pytest.mark.parametrize("op", ALL)
@pytest.mark.parametrize("dtype", [*FLOATS, "int64", "uint8", "bool"])
@pytest.mark.parametrize("values", [1, [0, 1, 2]], ids=str)
def test_masks_follow_numpy(device, op, dtype, values):
    host, column = np.array(values, dtype), np.array([[1.0], [np.nan]])
    v = Variable(device.put(host))
    scalars = 1, 0.5, True, np.float32(1), np.int8(1), np.True_
    for other, on_host in [*zip(scalars, scalars, strict=True), (device.put(column), column)]:
        assert_array_equal(device.get(op(v, other)), op(host, on_host), strict=True)
        assert_array_equal(device.get(op(other, v)), op(on_host, host), strict=True)
        assert not isinstance(op(v, other), Variable)


@pytest.mark.parametrize("op", ORDERINGS)
def test_two_variables_are_ordered_by_value(device, op):
    a, b = np.array([0.0, 1, 2]), np.array([[1.0], [2]])
    mask = op(Variable(device.put(a)), Variable(device.put(b)))
    assert_array_equal(device.get(mask), op(a, b), strict=True)


def test_masks_multiply_and_select(device):
    v = Variable(device.put([0.0, 1.0]))
    for y, values, slopes in (v * (v != 1), [0, 0], [1, 0]), (v[v != 0], [1], [0, 1]):
        assert device.get(y).tolist() == values
        assert device.get(grad([y], [v])[0]).tolist() == slopes


def test_a_scalar_need_not_fit_the_dtype(device):
    v = Variable(device.put(np.float16([1, np.inf])))
    assert device.get(v > 1e6).tolist() == [False, True]
    assert device.get(v == 1e6).tolist() == [False, False]


def test_containers_find_a_variable_by_identity(device):
    v, twin = (Variable(device.put([1.0, 2.0])) for _ in range(2))
    for other in twin, None, "v", (v, twin), []:
        assert (v == other, other == v, v != other) == (False, False, True)
    assert (v == v, v != v) == (True, False)
    assert [None, twin, v].index(v) == 2
    assert {v: 1, twin: 2}[v] == 1


def test_in_looks_at_the_values(device):
    v = Variable(device.put([[0.0, 1.0], [2.0, 3.0]]))
    assert [item in v for item in (0.0, 3, v[1, 0], 0.5, None)] == [True] * 3 + [False] * 2


def test_only_one_element_has_a_truth_value(device):
    v = Variable(device.put([0.0, 2.0]))
    assert [bool(item) for item in (v[0], v[1], v.sum() > 1, v.sum() == 1)] == [0, 1, 1, 0]
    with pytest.raises(ValueError, match="ambiguous"):
        bool(v)


@pytest.mark.parametrize("op", ALL)
@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        ([0, 1], TypeError, "expected b .* got list"),
        (1j, TypeError, "got complex"),
        (np.ma.ones(2), TypeError, "masked array"),
        (np.ones(3), ValueError, r"broadcast, got \(2,\) and \(3,\)"),
    ],
)
def test_bad_operands(op, other, error, message):
    with pytest.raises(error, match=message):
        op(Variable(np.ones(2)), other)


@pytest.mark.cuda
@pytest.mark.parametrize("op", ALL)
def test_devices_do_not_mix(op):
    with pytest.raises(TypeError, match="same device"):
        op(np.ones(2), Variable(Device.named("cuda").put(np.ones(2))))
