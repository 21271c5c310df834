"""Activations and softmax keep their input's order in memory, and take a gradient in any."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from cupyops import Variable, grad
from tests.elementwise import reference
from tests.operators.checks import FLOATS, assert_close
from tests.operators.seeded import normal

ORDERS = {"C": (0, 1, 2, 3), "channels last": (0, 2, 3, 1), "Fortran": (3, 2, 1, 0)}
SOFTMAXES = ["softmax", "log_softmax"]


def in_order(device, array, order):
    return device.put(array.transpose(order).copy()).transpose(np.argsort(order).tolist())


def value_and_gradient(function, x, gy):
    x = Variable(x)
    y = function(x)
    return y.array, grad([y], [x], [gy])[0].array


def upstreams(device, gy):
    """Give pairs of values, and a view of them such as a following layer might send back."""
    for order in ORDERS.values():
        yield gy, in_order(device, gy, order)
        yield gy, in_order(device, np.concatenate([gy, gy], 1), order)[:, : gy.shape[1]]
    yield gy, device.put(gy[::-1].copy())[::-1]
    for part in gy[:1, :1, :1, :1], gy[:, :, :1, :1], gy[:, :1], gy[:1, :, :1]:
        yield np.broadcast_to(part, gy.shape), device.xp.broadcast_to(device.put(part), gy.shape)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", ORDERS.values(), ids=list(ORDERS))
def test_an_activation_has_the_same_bits_in_every_order(device, order, dtype):
    small = [(2, 3, 4, 5)]
    for shape in small + [(2, 5, 41, 43), (2, 3, 83, 101)] * (device.name == "cpu"):
        x, gy = normal(*shape).astype(dtype), normal(*shape, seed=1).astype(dtype)
        laid = in_order(device, x, order)
        for values, view in upstreams(device, gy):
            expected = value_and_gradient(cupyops.silu, device.put(x), device.put(values.copy()))
            found = value_and_gradient(cupyops.silu, laid, view)
            for actual, wanted in zip(found, expected, strict=True):
                assert actual.strides == laid.strides
                assert_array_equal(device.get(actual), device.get(wanted), strict=True)


def test_a_gradient_with_many_axes_in_another_order(device):
    x, gy = normal(2, 3, 2, 3, 2, 3), normal(2, 3, 2, 3, 2, 3, seed=1)
    _, gx = value_and_gradient(cupyops.relu, device.put(x), device.put(gy.T.copy()).T)
    assert_array_equal(device.get(gx), gy * (x > 0))


@pytest.mark.parametrize("name", ["log", "sqrt"])
def test_the_functions_without_kernels_keep_the_order(device, name):
    x = in_order(device, np.abs(normal(2, 3, 4, 5)), ORDERS["channels last"])
    assert getattr(cupyops, name)(x).strides == x.strides


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_along_each_axis_in_each_order(device, name, dtype):
    shape = (2, 3, 37, 9)
    x, gy = (3 * normal(*shape)).astype(dtype), normal(*shape, seed=1).astype(dtype)
    for order, axis in itertools.product(ORDERS.values(), range(4)):
        laid = in_order(device, x, order)
        y, gx = value_and_gradient(
            lambda x, axis=axis: getattr(cupyops, name)(x, axis), laid, device.put(gy)
        )
        p, g = reference.softmax(x.astype(float), axis), gy.astype(float)
        g = g * p if name == "softmax" else g
        assert_close(device.get(y), getattr(reference, name)(x.astype(float), axis))
        assert_close(device.get(gx), g - p * g.sum(axis, keepdims=True))
        assert y.strides == gx.strides == laid.strides


@pytest.mark.parametrize("classes", [3, 41])
@pytest.mark.parametrize("transposed", [False, True])
def test_each_line_of_softmax_keeps_its_extremes_to_itself(device, classes, transposed):
    x, expected = np.full((9, classes), -inf, "float32"), np.zeros((9, classes))
    lines = [
        ([inf, 1, inf], [0.5, 0, 0.5]),
        ([3e38, -3e38, 3e38], [0.5, 0, 0.5]),
        ([-inf, -1e30, -inf], [0, 1, 0]),
        ([0, 0, 0], [1 / 3] * 3),
    ]
    for row, (logits, probabilities) in enumerate(lines):
        x[2 * row, -3:], expected[2 * row, -3:] = logits, probabilities
    x[1, :2], x[3, -2:], expected[1::2], expected[8] = (nan, 0), (inf, nan), nan, nan
    laid = device.put(x.T.copy()).T if transposed else device.put(x)
    assert_allclose(device.get(cupyops.softmax(laid)), expected, 1e-6)
    assert_allclose(np.exp(device.get(cupyops.log_softmax(laid))), expected, 1e-6)


@pytest.mark.parametrize("shape", [(200_000, 1), (20_000, 8)], ids=["along", "across"])
def test_a_long_line_keeps_its_digits(device, shape):
    x = np.full(shape, -0.1, "float32")
    x[0] = 0
    y, gx = value_and_gradient(
        lambda x: cupyops.log_softmax(x, 0), device.put(x), device.put(np.full_like(x, 0.1))
    )
    p = reference.softmax(x.astype(float), 0)
    assert_allclose(device.get(y), np.log(p), 3e-7)
    assert_allclose(device.get(gx), 0.1 - p * 0.1 * len(x), atol=3e-7)
