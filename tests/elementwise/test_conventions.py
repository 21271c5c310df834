"""The elementwise functions at their extremes. The operator catalogue covers ordinary values."""

import weakref

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from cupyops import Variable, grad
from cupyops.gradient_check import check_backward
from tests.operators.checks import FLOATS, assert_close

BIG = 2.0**14
EXTREMES = [-inf, -BIG, 0, BIG, inf]
# The values and the slopes at the extremes.
ACTIVATIONS = {
    "relu": ([0, 0, 0, BIG, inf], [0, 0, 0, 1, 1]),
    "leaky_relu": ([-inf, -BIG / 100, 0, BIG, inf], [0.01, 0.01, 0.01, 1, 1]),
    "relu6": ([0, 0, 0, 6, 6], [0, 0, 0, 0, 0]),
    "elu": ([-1, -1, 0, BIG, inf], [0, 0, 1, 1, 1]),
    "silu": ([0, 0, 0, BIG, inf], [0, 0, 0.5, 1, 1]),
    "gelu": ([0, 0, 0, BIG, inf], [0, 0, 0.5, 1, 1]),
    "hardswish": ([0, 0, 0, BIG, inf], [0, 0, 0.5, 1, 1]),
    "hardsigmoid": ([0, 0, 0.5, 1, 1], [0, 0, 1 / 6, 0, 0]),
    "sigmoid": ([0, 0, 0.5, 1, 1], [0, 0, 0.25, 0, 0]),
    "tanh": ([-1, -1, 0, 1, 1], [0, 0, 1, 0, 0]),
    "softplus": ([0, 0, np.log(2), BIG, inf], [0, 0, 0.5, 1, 1]),
    "exp": ([0, 0, 1, inf, inf], [0, 0, 1, inf, inf]),
    "log": ([nan, nan, -inf, np.log(BIG), inf], [0, -1 / BIG, inf, 1 / BIG, 0]),
    "sqrt": ([nan, nan, 0, 128, inf], [nan, nan, inf, 1 / 256, 0]),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_extremes(device, name, dtype):
    x = Variable(device.put(np.array([*EXTREMES, nan], dtype)))
    y = getattr(cupyops, name)(x)
    values, slopes = ACTIVATIONS[name]
    assert y.dtype == dtype
    assert_allclose(device.get(y), [*values, nan], rtol=1e-3)
    assert_allclose(device.get(grad([y], [x])[0]), [*slopes, nan], rtol=1e-3)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_no_axes(device, name):
    function, x = getattr(cupyops, name), device.put(0.7)
    assert device.get(function(x)).shape == ()
    check_backward(function, x, order=2)


@pytest.mark.parametrize("function", [cupyops.sigmoid, cupyops.softplus])
def test_small_results_keep_their_precision(device, function):
    assert_allclose(device.get(function(device.put(np.float32(-50)))), np.exp(-50), rtol=1e-5)


@pytest.mark.parametrize("name", ["relu", "relu6", "hardsigmoid", "hardswish"])
def test_a_flat_part_stops_gradients_that_are_not_finite(device, name):
    x = Variable(device.put([-4.0, -4.0, 1.0]))
    (gx,) = grad([getattr(cupyops, name)(x)], [x], [device.put([inf, nan, -inf])])
    assert_array_equal(device.get(gx), [0, 0, -inf])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("function", "kinks", "slopes"),
    [
        (cupyops.relu6, [0, 6], [0, 0]),
        (cupyops.hardsigmoid, [-3, 3], [0, 0]),
        (cupyops.hardswish, [-3, 3], [0, 1]),
        (lambda x: cupyops.elu(x, 2), [0], [2]),
    ],
)
def test_slopes_at_the_kinks_are_pytorchs(device, function, kinks, slopes, dtype):
    x = Variable(device.put(np.array(kinks, dtype)))
    assert_array_equal(device.get(grad([function(x)], [x])[0]), slopes)


@pytest.mark.parametrize("name", ["relu", "relu6", "leaky_relu", "softmax", "log_softmax"])
def test_the_input_is_let_go_if_the_output_will_do(name):
    x = Variable(np.linspace(-1, 1, 4)) * 2
    array = weakref.ref(x.array)
    y = getattr(cupyops, name)(x)
    del x
    assert y.requires_grad
    assert array() is None


def test_exp_overflows_and_underflows_gradually():
    for dtype, points in ("float32", [88.7, 88.8, -100]), ("float64", [709.7, 709.8, -740]):
        x, info = np.array(points, dtype), np.finfo(dtype)
        with np.errstate(over="ignore"):
            assert_allclose(cupyops.exp(x), np.exp(x), 4 * info.eps, info.smallest_subnormal)


@pytest.mark.parametrize("slope", [-0.5, 0, 3])
def test_leaky_relu_takes_any_slope(device, slope):
    x = device.put([-2.0, 2.0])
    assert_array_equal(device.get(cupyops.leaky_relu(x, slope)), [-2 * slope, 2])
    check_backward(lambda x: cupyops.leaky_relu(x, slope) ** 2, x, order=2)


def test_log_softmax_of_huge_masked_long_and_empty_rows(device):
    x = Variable(device.put(np.array([1e30, 1e30, -inf], "float32")))
    y = cupyops.log_softmax(x)
    assert_allclose(device.get(y), [-np.log(2), -np.log(2), -inf], rtol=1e-6)
    assert_allclose(device.get(grad([y[0]], [x])[0]), [0.5, -0.5, 0], rtol=1e-6)
    long = cupyops.log_softmax(device.put(np.zeros((70_000, 2), "float16")), axis=0)
    assert_close(device.get(long), np.full(long.shape, -np.log(70_000)))
    assert cupyops.log_softmax(device.put(np.ones((2, 0)))).shape == (2, 0)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.complex64([1 + 2j, 3]), np.complex64(2 + 1j)),
        (np.array([1, 3], "m8[s]"), np.timedelta64(2, "s")),
        (np.array([1, 2.5], object), np.float64(1.75)),
    ],
    ids=["complex", "timedelta", "object"],
)
def test_mean_takes_whatever_numpy_can_average(values, expected):
    assert_array_equal(cupyops.mean(values), expected, strict=True)


def test_concatenate_mixes_arrays_variables_and_dtypes(device):
    x = Variable(device.put(np.ones((1, 2), "float32")))
    y = cupyops.concatenate([x, device.put([[5.0]]), x[:, :0], x], axis=-1)
    (gx,) = grad([y], [x], [device.put([[1.0, 2, 4, 8, 16]])])
    assert_array_equal(device.get(y), [[1, 1, 5, 1, 1]])
    assert_array_equal(device.get(gx), np.array([[9, 18]], "float32"), strict=True)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: cupyops.relu(x.astype(int)), TypeError, "relu: expected input .* got int64"),
        (lambda x: cupyops.exp(1.0), TypeError, "exp: expected input .* got float"),
        (lambda x: cupyops.leaky_relu(x, inf), ValueError, "negative_slope .* got inf"),
        (lambda x: cupyops.elu(x, nan), ValueError, "elu: expected alpha .* got nan"),
        (lambda x: cupyops.elu(x.astype("f2"), 1e5), ValueError, "alpha to be finite in float16"),
        (lambda x: cupyops.gelu(x, "erf"), ValueError, "gelu: expected approximate .* got 'erf'"),
        (lambda x: cupyops.gelu(x, True), TypeError, "'none' or 'tanh', got True"),
        (lambda x: cupyops.softmax(x, (0, 1)), TypeError, "softmax: expected axis to be an int"),
        (lambda x: cupyops.log_softmax(x, 2), ValueError, "log_softmax: expected axis .* got 2"),
        (lambda x: cupyops.concatenate(x), TypeError, "list or tuple, got numpy.ndarray"),
        (lambda x: cupyops.concatenate([]), ValueError, "at least one"),
        (lambda x: cupyops.concatenate([x, x.T]), ValueError, r"inputs\[1\] .* got \(3, 2\)"),
        (lambda x: cupyops.broadcast_to(x, (3,)), ValueError, r"\(2, 3\) .* got \(3,\)"),
        (lambda x: cupyops.broadcast_to(x, (-1, 2, 3)), ValueError, r"got \(-1, 2, 3\)"),
    ],
)
def test_bad_arguments(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(np.ones((2, 3)))
