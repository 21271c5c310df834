"""The checkers must pass what is right and catch what is wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cupyops import FunctionNode, Variable, concatenate, conv2d, tanh
from cupyops.gradient_check import check_backward, check_double_backward, numerical_grad
from tests.operators.catalogue import EACH_OPERATOR, SELECTING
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
        ({"no_grads": [True]}, "array that no_grads does not skip"),
        ({"no_grads": [False, True]}, "a bool for each of 1 inputs"),
        ({"dtype": "float16"}, "dtype to be None, float64 or float32"),
        ({"x_data": np.full(2, 1e20)}, "eps to be large enough to change input 0"),
        ({"eps": 0}, "eps to be positive"),
    ],
)
def test_a_check_that_could_prove_nothing_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        check_backward(**{"func": lambda x: -x, "x_data": np.ones(2)} | arguments)


@pytest.mark.parametrize(
    ("narrow", "wide", "factor"),
    [("float16", "float64", 1.02), ("float32", "float64", 1.001), ("float32", "float32", 1.02)],
)
@pytest.mark.parametrize("flawed", [1, 2])
def test_a_dtype_tests_the_narrow_kernel(device, narrow, wide, factor, flawed):
    def f(x, factor):
        return Exp(flawed, factor if x.dtype == narrow else 1).apply((x,))

    x = device.put(normal(300).astype(narrow))
    check_backward(lambda x: f(x, factor), x, order=2)
    check_backward(lambda x: f(x, 1), x, order=2, dtype=wide)
    with pytest.raises(AssertionError, match=f"order {flawed}, the gradient of input 0 is wrong"):
        check_double_backward(lambda x: f(x, factor), x, dtype=wide)


# Those that select round nothing, and float16 data would put them on ties.
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    "call", [call for call in EACH_OPERATOR if call.inputs and call.stem not in SELECTING], ids=str
)
def test_our_own_narrow_kernels_pass_at_the_default_tolerances(cpu, call, dtype):
    def f(*inputs):
        return call(call.constants | dict(zip(call.inputs, inputs, strict=True)))

    check_backward(f, list(call.astype(dtype).inputs.values()), order=2, dtype=np.float64)


@pytest.mark.parametrize("dtype", [None, "float64"])
@pytest.mark.parametrize("flawed", [1, 2])
def test_parameters_are_checked_and_left_as_they_were(device, dtype, flawed):
    x, array, gradient = (device.put(normal(5, seed=i).astype("float32")) for i in range(3))
    w = Variable(array, name="w")
    w.grad = gradient
    earlier = (3 * w).sum()

    def f(x, factor):
        return x * Exp(flawed, factor).apply((w,))[0], w

    check_backward(lambda x: f(x, 1), x, params=iter([w]), dtype=dtype, order=3)
    with pytest.raises(AssertionError, match=f"order {flawed}, the gradient of parameter 'w'"):
        check_double_backward(lambda x: f(x, 1.01), x, None, x, params=w, dtype=dtype)
    assert w.array is array
    assert w.grad is gradient
    assert_array_equal(device.get(w), normal(5, seed=1).astype("float32"), strict=True)
    w.cleargrad()
    earlier.backward()
    assert_array_equal(device.get(w.grad), 3)


def test_parameters_will_do_alone_and_must_be_variables():
    w = Variable(np.ones(2))
    with pytest.raises(AssertionError, match="parameter 0 is missing"):
        check_backward(lambda: 2 * w.detach(), (), params=[w])
    with pytest.raises(TypeError, match=r"params\[0\] to be a Variable, got numpy.ndarray"):
        check_backward(lambda: 2 * w, (), params=w.array)


def test_no_grads_skips_inputs_at_every_order():
    def f(x, constant):
        return tanh(x * constant.array)

    xs = normal(3), normal(3, seed=1)
    check_backward(f, xs, no_grads=[False, True], order=3)
    with pytest.raises(AssertionError, match="input 1 is missing"):
        check_backward(f, xs, no_grads=[True, False])


@pytest.mark.parametrize("dtype", [None, "float64"])
def test_a_weight_that_was_not_widened_is_explained(dtype):
    x, w = np.ones((1, 3, 3), "float32"), Variable(np.ones((1, 1, 2, 2), "float32"))
    with pytest.raises(
        TypeError, match=r"float32 inputs were widened to float64: conv2d: .*params"
    ):
        check_backward(lambda x: conv2d(x, w), x, dtype=dtype)
    with pytest.raises(TypeError, match=r"^conv2d: expected"):
        check_backward(lambda x: conv2d(x, w), x.astype("float16"), dtype=dtype)


def test_float32_differences_are_advised_only_where_they_could_help():
    x, w = np.ones((1, 3, 3), "float16"), Variable(np.ones((1, 1, 2, 2), "float16"))
    with pytest.raises(TypeError, match=r"got float32\. If .* pass dtype=np\.float32\.$"):
        check_backward(lambda x: x.astype("float32"), x, dtype=np.float64)
    with pytest.raises(TypeError, match=r"widened to float32: .* a PackedWeight cannot be\.$"):
        check_backward(lambda x: conv2d(x, w), x, dtype=np.float32)


@pytest.mark.parametrize("name", ["atol", "rtol"])
@pytest.mark.parametrize("tolerance", [-1, np.nan])
def test_a_tolerance_that_nothing_could_meet_is_refused(name, tolerance):
    with pytest.raises(ValueError, match=f"expected {name} to be zero or more"):
        check_backward(tanh, normal(3), **{name: tolerance})


@pytest.mark.parametrize("factor", [0, 1])
def test_float32_differences_refuse_a_slope_that_rounding_hides(factor):
    x = normal(256, 256).astype("float32")
    with pytest.raises(ValueError, match="float32 differences cannot resolve the slope in input 0"):
        check_backward(lambda x: Exp(1, factor).apply((x,))[0].sum(), x, dtype=np.float32)


def test_a_parameter_that_func_never_reaches_is_reported():
    w = Variable(np.ones(2))
    derived = Exp(1, 5).apply((w,))[0]
    with pytest.warns(UserWarning, match="func does not use parameter 0") as caught:
        check_backward(lambda x: x * derived, np.ones(2), params=[w])
    assert caught[0].filename == __file__
