"""The checkers must pass what is right and catch what is wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cupyops import FunctionNode, Variable, concatenate
from cupyops.gradient_check import check_backward, check_double_backward, numerical_grad
from tests.operators.seeded import normal


class Exp(FunctionNode):
    """The exponential, whose derivative of order `flawed` is multiplied by `factor`."""

    def __init__(self, flawed, factor=1.001):
        self.flawed, self.factor = flawed, factor

    def forward(self, inputs):
        self.retain_inputs((0,))
        return (np.e ** inputs[0],)

    def backward(self, target_input_indexes, grad_outputs):
        (slope,) = Exp(self.flawed - 1, self.factor).apply(self.get_retained_inputs())
        return (grad_outputs[0] * slope * (self.factor if self.flawed == 1 else 1),)


@pytest.mark.parametrize("flawed", [1, 2, 3])
def test_a_small_error_is_found_at_its_order_and_input(device, flawed):
    def f(a, b):
        return a + Exp(flawed).apply((b,))[0]

    xs = [device.put(normal(4, seed=seed).astype("float16")) for seed in (0, 1)]
    if flawed > 1:
        check_backward(f, xs, order=flawed - 1)
    with pytest.raises(
        AssertionError, match=f"order {flawed}, the gradient of input 1 is wrong by"
    ):
        check_backward(f, xs, order=3)


def test_one_wrong_element_of_many_is_found_in_a_few_calls():
    calls, factor = [], np.ones(100_000)

    def f(x):
        calls.append(x.dtype)
        return Exp(1, factor).apply((x,))[0].sum()

    check_backward(f, np.zeros(factor.size, "float32"))
    assert calls == ["float64"] * 7
    factor[-1] = 0
    with pytest.raises(AssertionError, match="wrong by"):
        check_backward(f, np.zeros(factor.size, "float32"))


def test_a_gradient_of_nan_is_wrong():
    with pytest.raises(AssertionError, match="wrong by nan"):
        check_backward(lambda x: Exp(1, np.nan).apply((x,)), np.ones(2))


@pytest.mark.parametrize("detach", [lambda x: x.array, lambda x: Variable(x.array)])
def test_a_missing_gradient_is_found(detach):
    with pytest.raises(AssertionError, match="input 0 is missing"):
        check_backward(lambda x: 2 * detach(x), np.ones(2))


def test_given_upstream_gradients_are_used():
    x, on, off = np.ones(2), np.ones(2), np.array([0.0, 0.0])

    def f(x):
        return Exp(2).apply((x,))

    check_double_backward(f, x, off, on)
    check_double_backward(f, x, on, off)
    with pytest.raises(AssertionError, match="check_double_backward: at order 2"):
        check_double_backward(f, x, on, on)


def test_integers_none_and_infinities_pass_through(device):
    def f(x, indices, nothing):
        assert nothing is None
        return concatenate([x[indices] ** 2, device.put([-np.inf])]), indices

    xs = device.put([1.0, 2.0]), device.put([1, 1, 0]), None
    check_backward(f, xs, device.put(np.ones(4)), order=2)


def test_numerical_grad(device):
    x, n = device.put(np.array([1, 2], "float16")), device.put([3, 4])
    gys = device.put([1.0, 10.0]), None
    gx, gn = numerical_grad(lambda x, n: (x * x * n, x), (x, n), gys)
    assert gn is None
    assert_allclose(device.get(gx), [6, 160], rtol=1e-8)
    assert_array_equal(device.get(x), [1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x_data": np.ones(2, int)}, "x_data to hold a floating-point array"),
        ({"func": lambda x: x.astype(int)}, "func to give a floating-point output"),
        ({"y_grad": np.ones(3)}, r"y_grad\[0\] to have shape \(2,\), got \(3,\)"),
        ({"y_grad": [np.ones(2)] * 2}, "1 gradients, got 2"),
        ({"order": 0}, "order to be at least 1"),
        ({"eps": 0}, "eps to be positive"),
    ],
)
def test_a_check_that_could_prove_nothing_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        check_backward(**{"func": lambda x: -x, "x_data": np.ones(2)} | arguments)
