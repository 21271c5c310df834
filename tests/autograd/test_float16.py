"""An operator, or its gradient, rounds to float16 only once: at the end."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cupyops
from cupyops import Variable, grad
from tests.deformable.builders import deform_conv
from tests.operators.catalogue import DIFFERENTIABLE
from tests.operators.checks import derivative_values

BIG = 4e4  # twice this overflows


def image(*channels):
    return np.reshape(channels, (1, -1, 1, 1))


def deform(x, w, bias):
    return cupyops.deform_conv2d(x, x * 0, w, bias)


# A function, its operands, and an upstream gradient. A step on the way would not fit float16.
CASES = {
    "linear": (cupyops.linear, [[[BIG, BIG]], [[1, 1]], [-BIG]], 1),
    "linear of one item": (cupyops.linear, [[BIG, BIG], [[1, 1]], [-BIG]], 1),
    "linear's small remainder": (cupyops.linear, [[[[2048, 1]]], [[1, 1]], [-2048]], 1),
    "linear's bias": (cupyops.linear, [np.ones((3, 1)), [[1]], [0]], [[BIG], [BIG], [-BIG]]),
    "conv": (cupyops.conv2d, [image(BIG, BIG), image(1, 1), [-BIG]], 1),
    "transposed": (cupyops.conv_transpose2d, [image(BIG, BIG), np.ones((2, 1, 1, 1)), [-BIG]], 1),
    "deform_conv": (deform, [image(BIG, BIG), image(1, 1), [-BIG]], 0.25),
    "broadcast left factor": (operator.matmul, [[[1]], [[[300]], [[-299]]]], 300),
    "broadcast right factor": (operator.matmul, [[[[300]], [[-299]]], [[[1]]]], 300),
    "broadcast product": (operator.mul, [[1], [300, -299]], 300),
    "broadcast dividend": (operator.truediv, [[1], [2**-8, -1.25 * 2**-8]], 400),
    "divisor": (operator.truediv, [[1], [2**-10]], 2**-10),
    "divisor of a huge quotient": (operator.truediv, [[BIG], [0.25]], 2**-10),
    "square": (lambda x: x * x, [[0.25]], BIG),
    "cube": (lambda x: x**3, [[300]], 2**-10),
    "reciprocal": (lambda x: x**-1, [[2**-10]], 2**-10),
    "inexact exponent": (lambda x: x**1.0004, [[BIG]], 1),
    "power": (operator.pow, [[300], [3]], 2**-14),
    "sum": (cupyops.sum, [[BIG, BIG, -BIG]], 1),
    "mean": (cupyops.mean, [[BIG, BIG]], 1),
    "broadcast_to": (lambda x: cupyops.broadcast_to(x, 3), [[1]], [BIG, BIG, -BIG]),
    "concatenate": (lambda x: cupyops.concatenate([x, x, x]), [[1]], [BIG, BIG, -BIG]),
    "log_softmax's total": (cupyops.log_softmax, [[0, 1]], BIG),
    "log_softmax's tail": (cupyops.log_softmax, [[0, -20.3]], [BIG, 0]),
    "exp": (cupyops.exp, [[12, -20]], [2**-10, BIG]),
    "sigmoid": (cupyops.sigmoid, [[-18, 18]], BIG),
    "tanh": (cupyops.tanh, [[-10, 10]], BIG),
    "softplus": (cupyops.softplus, [[-18]], BIG),
    "leaky_relu": (lambda x: cupyops.leaky_relu(x, 1e-8), [[-BIG]], BIG),
}


def assert_rounded_once(actual, exact, atol=0.0, what=""):
    assert actual.dtype == np.float16
    exact = np.where(np.abs(exact) < 65520, exact, np.copysign(np.inf, exact))
    assert_allclose(actual.astype(float), exact, 1.02 * 2**-11, 2**-25 + atol, err_msg=what)


@pytest.mark.parametrize("name", CASES)
def test_a_step_may_leave_the_range(device, name):
    function, operands, upstream = CASES[name]

    def results(dtype):
        xs = [Variable(device.put(np.array(x, np.float16).astype(dtype))) for x in operands]
        y = function(*xs)
        gy = np.broadcast_to(np.array(upstream, np.float16), y.shape).astype(dtype)
        return map(device.get, [y, *grad([y], xs, [device.put(gy)])])

    for actual, exact in zip(results(np.float16), results(np.float64), strict=True):
        assert_rounded_once(actual, exact)


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
@pytest.mark.parametrize("order", [0, 1])
def test_every_operator_and_gradient(device, call, order):
    assert_follows_float64(device, call, order)


@pytest.mark.parametrize("rank", [2, 3])
def test_second_deformable_derivatives(device, rank):
    call = deform_conv((2, 2, *(3,) * rank), 2, (2,) * rank, bias=False)
    assert_follows_float64(device, call, order=2)


def assert_follows_float64(device, call, order):
    half = call.astype(np.float16)
    actual, _ = derivative_values(half, device, order)
    exact, _ = derivative_values(half.astype(np.float64), device, order)
    for key, values in actual.items():
        float32_noise = 1e-5 * np.abs(exact[key]).max()
        assert_rounded_once(values, exact[key], float32_noise, key)
