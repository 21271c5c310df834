"""Each value and derivative of an activation is right to its own size, however small that is."""

import functools

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from cupyops import Variable, grad
from tests.elementwise.exact import EXACT, exact_derivative
from tests.operators.checks import FLOATS

ORDERS = range(5)
MAGNITUDES = [2.0**-20, 2.0**-10, 0.25, 4, 6, 10, 17, 37.5, 80, 300]
SMOOTH = ["sigmoid", "tanh", "softplus", "silu", "gelu", "gelu by tanh", "elu"]
# Where each function falls to the smallest normal float32, and float64.
ENDS = {
    "sigmoid": (87, 708),
    "tanh": (44, 354.5),
    "softplus": (87, 708),
    "silu": (91.5, 714.5),
    "gelu": (13.1, 37.6),
    "gelu by tanh": (10.1, 21.1),
    "elu": (87, 708),
    "exp": (87, 708),
}


def named(name):
    if name == "gelu by tanh":
        return functools.partial(cupyops.gelu, approximate="tanh")
    return getattr(cupyops, name)


def derivatives(function, x):
    """Give an elementwise function's value, then its derivative of each order."""
    results = [function(x)]
    for _ in ORDERS[1:]:
        results += grad(results[-1:], [x], enable_double_backprop=True)
    return results


def assert_accurate(actual, expected, what):
    """Allow float16 one rounding, and the others a few. Subnormal numbers have few digits."""
    info = np.finfo(actual.dtype)
    half = actual.dtype == np.float16
    rtol, atol = (0.51 * info.eps, info.smallest_subnormal) if half else (16 * info.eps, info.tiny)
    expected = np.where(np.abs(expected) > float(info.max), np.copysign(inf, expected), expected)
    assert_allclose(actual.astype(float), expected, float(rtol), float(atol), err_msg=what)


@functools.cache
def exact(name, x, order):
    return exact_derivative(EXACT[name], [x], [0] * order)


@functools.cache
def exact_softmax(name, row, label, positions):
    def function(*x):
        probability = x[label].exp() / sum(z.exp() for z in x)
        return probability if name == "softmax" else probability.ln()

    return exact_derivative(function, row, positions)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", EXACT)
def test_both_tails_and_near_zero(device, name, dtype):
    points = MAGNITUDES + ([] if name in ("log", "sqrt") else [-x for x in MAGNITUDES])
    x = Variable(device.put(np.array(points, dtype)))
    for order, result in enumerate(derivatives(named(name), x)):
        assert result.dtype == dtype
        expected = [exact(name, point, order) for point in points]
        assert_accurate(device.get(result), expected, f"order {order}")


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.parametrize("name", ENDS)
def test_inputs_with_all_their_digits_to_the_end_of_the_tail(device, name, dtype):
    """Unlike round numbers, these lose digits when they are squared or scaled."""
    end = ENDS[name][dtype == "float64"]
    points = -np.geomspace(end, 2.7, 9).astype(dtype)
    x = Variable(device.put(points))
    y = named(name)(x)
    for order, result in enumerate([y, *grad([y], [x])]):
        expected = [exact(name, float(point), order) for point in points]
        assert_accurate(device.get(result), expected, f"order {order}")
    assert device.get(result)[0] != 0


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", SMOOTH)
def test_higher_derivatives_vanish_at_huge_inputs(device, name, dtype):
    largest = np.finfo(dtype).max
    x = Variable(device.put(np.array([-inf, -largest, largest, inf], dtype)))
    for result in derivatives(named(name), x)[2:]:
        assert_array_equal(device.get(result), 0)


@pytest.mark.parametrize("name", SMOOTH)
def test_a_long_transposed_input(device, name):
    x = Variable(device.put(np.tile(MAGNITUDES, (7001, 1))).T)
    (gx,) = grad([named(name)(x)], [x])
    expected = np.broadcast_to([[exact(name, point, 1)] for point in MAGNITUDES], x.shape)
    assert_accurate(device.get(gx), expected, name)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("row", [(0, 20, -1), (7, 0, 0.5), (-60, -30, 0), (0.5, 0, -1.5)], ids=str)
@pytest.mark.parametrize("label", [0, 1, 2])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_of_confident_rows(device, name, row, label, dtype):
    def check(y, positions):
        expected = exact_softmax(name, row, label, tuple(sorted(positions)))
        # A log-probability's own rounding becomes the relative error of the probability.
        rtol = np.finfo(dtype).eps * (1 if dtype == "float16" else 64)
        assert_allclose(float(y), expected, rtol, np.finfo(dtype).tiny, err_msg=str(positions))
        if len(positions) < 3:
            (gx,) = grad([y], [x], enable_double_backprop=True)
            for position in range(len(row)):
                check(gx[position], (*positions, position))

    x = Variable(device.put(np.array(row, dtype)))
    check(named(name)(x)[label], ())


@pytest.mark.parametrize("dtype", FLOATS)
def test_log_softmax_gives_an_infinite_logit_all_the_probability(device, dtype):
    x = Variable(device.put(np.array([[inf, 1, -inf], [-inf, 2, -inf]], dtype)))
    y = cupyops.log_softmax(x)
    assert_array_equal(device.get(y), [[0, -inf, -inf], [-inf, 0, -inf]])
    (gx,) = grad([y[:, 1]], [x], enable_double_backprop=True)
    assert_array_equal(device.get(gx), [[-1, 1, 0], [0, 0, 0]])
    assert_array_equal(device.get(grad([gx[:, 0]], [x])[0]), 0)
