"""Variable's operators: values against NumPy, and three orders against finite differences."""

import operator
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cupyops import Variable, grad
from cupyops.gradient_check import check_backward
from tests.operators.checks import FLOATS, assert_close
from tests.operators.seeded import normal

BINARY = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]


def positive(*shape):
    return np.abs(normal(*shape)) / 2 + 0.5


@pytest.mark.parametrize("op", BINARY)
@pytest.mark.parametrize(
    "shapes", [((), ()), ((2, 3), ()), ((3,), (2, 3)), ((2, 1, 3), (4, 1)), ((0, 3), (1, 3))]
)
def test_operands_broadcast(device, op, shapes):
    hosts = positive(*shapes[0]), positive(*shapes[1]) + 0.25
    a, b = map(device.put, hosts)
    for y in op(Variable(a), Variable(b)), op(Variable(a), b), op(a, Variable(b)):
        assert isinstance(y, Variable)
        assert_close(device.get(y), op(*hosts))
    check_backward(op, (a, b), order=3)


@pytest.mark.parametrize("op", BINARY)
def test_one_variable_on_both_sides(device, op):
    check_backward(lambda x: -op(x, x), device.put(positive(3)), order=3)


@pytest.mark.parametrize("op", BINARY)
@pytest.mark.parametrize("scalar", [2, 1.5, np.float64(1.5), np.int64(3)])
def test_scalars_never_widen(device, op, scalar):
    for dtype in FLOATS:
        host = positive(5).astype(dtype)
        x, exact = Variable(device.put(host)), host.astype(float)
        for y, expected in (op(x, scalar), op(exact, scalar)), (op(scalar, x), op(scalar, exact)):
            assert y.dtype == grad([y], [x])[0].dtype == dtype
            assert_close(device.get(y), expected)
    check_backward(lambda x: op(x, scalar) + op(scalar, x), x.array, order=2)


@pytest.mark.parametrize("op", BINARY)
@pytest.mark.parametrize("other", ["float64", "int64", "bool"])
def test_a_gradient_has_its_variables_dtype(device, op, other):
    x = Variable(device.put(positive(3).astype("float32")))
    for y in op(x, device.put(np.ones(3, other))), op(device.put(np.ones(3, other)), x):
        assert y.dtype == np.result_type("float32", other)
        assert grad([y], [x])[0].dtype == "float32"


def test_integer_variables_compute_but_have_no_gradient(device):
    n = Variable(device.put(np.array([2, 200], "uint8")))
    x = Variable(device.put(np.array([1.0, 1.0])))
    assert not n.requires_grad
    assert (n + 1).dtype == "uint8"
    assert_array_equal(device.get(n / 400), [0.005, 0.5])
    (n * x + x.astype("int32")).sum().backward()
    assert n.grad is None
    assert_array_equal(device.get(x.grad), [2, 200])


@pytest.mark.parametrize("exponent", [lambda device: 3, lambda device: device.put(3.0)])
def test_a_polynomial_has_finite_derivatives_at_zero(device, exponent):
    x = Variable(device.put(0.0))
    y = x ** exponent(device)
    for expected in 0, 0, 6:
        (y,) = grad([y], [x], enable_double_backprop=True)
        assert float(y) == expected
    assert float(grad([x ** (exponent(device) - 3)], [x])[0]) == 0


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent", [1, 3, 3.0, 4, 7, 31, 32, 33, -1, -2, -3.0, -32, -33])
def test_whole_powers_and_their_slopes(device, dtype, exponent):
    host = (np.linspace(0.9, 1.1, 37) * (-1) ** np.arange(37)).astype(dtype)
    x, exact = Variable(device.put(host)), host.astype(float)
    y = x**exponent
    tolerance = np.finfo(dtype).eps * (1 if dtype == "float16" else abs(exponent) + 1)
    assert_allclose(device.get(y), exact**exponent, tolerance)
    assert_allclose(device.get(grad([y], [x])[0]), exponent * exact ** (exponent - 1), tolerance)


@pytest.mark.parametrize("count", [1, 1000])
@pytest.mark.parametrize("exponent", [3, 4, 5, -1, -2, -3])
def test_whole_powers_leave_the_range_only_when_the_result_does(exponent, count):
    magnitudes = [0, 2.0**-149, 2.0**-70, 2.0**-45, 2.0**-42, 2.0**42, 2.0**45, 2.0**70, np.inf]
    x = np.float32([np.nan, *magnitudes, *[-float(m) for m in magnitudes]] * count)
    with np.errstate(all="ignore"):
        expected = (x.astype(float) ** exponent).astype("f")
    y = (Variable(x) ** exponent).array
    assert_array_equal(y, expected, strict=True)
    assert_array_equal(np.signbit(y[~np.isnan(x)]), np.signbit(expected[~np.isnan(x)]))


def test_zero_to_a_variable_power_has_zero_slope(device):
    x = Variable(device.put(2.0))
    assert float(grad([0.0**x], [x])[0]) == 0


def test_a_divisor_is_never_squared(device):
    a, b = (Variable(device.put(np.float32(1e30))) for _ in range(2))
    assert_allclose(float(grad([a / b], [b])[0]), -1e-30, rtol=1e-6)


def test_division_by_zero_gives_no_warning(device):
    x = Variable(device.put([0.0]))
    assert float(grad([1 / x], [x])[0]) == -np.inf


@pytest.mark.parametrize(
    "shapes",
    [
        ((4,), (4,)),
        ((4,), (4, 5)),
        ((3, 4), (4,)),
        ((2, 3, 4), (4, 5)),
        ((2, 3, 4), (4,)),
        ((4,), (2, 4, 5)),
        ((3, 4), (2, 4, 5)),
        ((2, 1, 3, 4), (3, 4, 1)),
        ((0, 4), (4, 5)),
        ((2, 3, 0), (2, 0, 5)),
    ],
)
def test_matmul_follows_numpy(device, shapes):
    hosts = normal(*shapes[0]), normal(*shapes[1], seed=1)
    a, b = map(device.put, hosts)
    for y in Variable(a) @ b, a @ Variable(b):
        assert_close(device.get(y), hosts[0] @ hosts[1])
    check_backward(operator.matmul, (a, b), order=2)


@pytest.mark.parametrize(
    ("op", "other", "error", "message"),
    [
        (operator.add, np.ones(4), ValueError, r"a \+ b.*\(2, 2, 3\) and \(4,\)"),
        (operator.mul, [1, 2, 3], TypeError, r"a \* b: expected b .* got list"),
        (operator.mul, 1j, TypeError, "got complex"),
        (operator.sub, np.ma.ones(3), TypeError, "masked array"),
        (operator.matmul, np.ones((2, 3)), ValueError, r"a @ b.*\(2, 2, 3\) and \(2, 3\)"),
        (operator.matmul, np.ones((3, 3, 1)), ValueError, r"leading axes.*\(2,\) and \(3,\)"),
        (operator.matmul, np.ones(3, "float32"), TypeError, "float64, got float32"),
    ],
)
def test_bad_operands(op, other, error, message):
    with pytest.raises(error, match=message):
        op(Variable(np.ones((2, 2, 3))), other)


@pytest.mark.parametrize("square", [lambda x: x * x, lambda x: x**2])
def test_the_gradient_of_a_squared_norm_allocates_only_itself(square):
    x = Variable(np.ones(1 << 18))
    y = square(x).sum()
    tracemalloc.start()
    y.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * x.array.nbytes
    assert_array_equal(x.grad, 2)


def test_a_scalar_need_not_fit_float16(device):
    x = Variable(device.put(np.float16([2**-10, 0])))
    scaled = 65536 * x
    assert scaled.dtype == np.float16
    assert_array_equal(device.get(scaled), [64, 0])
    assert_array_equal(device.get(scaled / 2**17), [2**-11, 0])
    assert_array_equal(device.get(grad([scaled / 2**17], [x])[0]), 0.5)


@pytest.mark.parametrize(
    "method",
    [
        lambda x: x.sum(1, np.float64),
        lambda x: x.mean(dtype=np.float64, keepdims=True),
        lambda x: x.reshape(3, 2, order="F"),
        lambda x: x.astype(np.float32, copy=False),
    ],
)
def test_methods_take_numpys_options(device, method):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_array_equal(device.get(method(Variable(device.put(x)))), method(x), strict=True)
