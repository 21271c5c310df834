"""What a user of NumPy tries first on a Variable."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import Variable, grad
from cupyops.gradient_check import check_backward
from tests.operators.checks import assert_close
from tests.operators.seeded import normal


def gradient(device, function, values, dtype="float64"):
    x = Variable(device.put(np.array(values, dtype)))
    return device.get(grad([function(x)], [x])[0]).tolist()


@pytest.mark.parametrize(
    "function",
    [
        np.sum,
        np.mean,
        np.max,
        np.var,
        np.squeeze,
        np.transpose,
        lambda x: np.sum(x, axis=0, keepdims=True),
        lambda x: np.mean(x, (0, 2), np.float64),
        lambda x: np.min(x, 2, keepdims=True),
        lambda x: np.var(x, axis=0, ddof=1),
        lambda x: np.clip(x, -0.5, 0.5),
        lambda x: np.reshape(x, (4, 3)),
    ],
)
def test_numpys_functions_call_the_methods(device, function):
    host = normal(3, 1, 4)
    y = function(Variable(device.put(host)))
    assert y.creator is not None
    assert_close(device.get(y), function(host))


@pytest.mark.parametrize("name", ["sum", "mean", "var", "max", "min", "clip"])
def test_out_is_refused(name):
    with pytest.raises(TypeError, match=f"{name}: expected out to be None"):
        getattr(Variable(np.ones(2)), name)(out=np.zeros(()))


@pytest.mark.parametrize(("name", "sign"), [("max", 1), ("min", -1)])
@pytest.mark.parametrize(
    ("axis", "expected"),
    [
        (None, [[0, 1, 0], [0, 0, 0]]),
        ((1, 0), [[0, 1, 0], [0, 0, 0]]),
        (0, [[0, 1, 1], [1, 0, 0]]),
        (1, [[0, 1, 0], [1, 0, 0]]),
    ],
)
def test_the_first_of_equal_extremes_gets_the_gradient(device, dtype, name, sign, axis, expected):
    values = sign * np.array([[0, 2, 2], [2, 2, 1]])
    assert gradient(device, lambda x: getattr(x, name)(axis), values, dtype) == expected
    assert gradient(device, lambda x: getattr(x.T.T, name)(axis), values.T.copy().T) == expected


@pytest.mark.parametrize("requires_grad", [False, True])
def test_extremes_of_nan_of_scalars_and_of_nothing(device, requires_grad):
    def variable(values):
        return Variable(device.put(values), requires_grad=requires_grad)

    assert_array_equal(device.get(variable([[1, np.nan], [3, 2]]).max(1)), [np.nan, 3])
    assert variable(2.0).min().item() == 2
    assert variable(np.zeros((0, 3))).max(1).shape == (0,)
    assert variable(np.array([2**62, 2**62 + 1])).max().item() == 2**62 + 1
    with pytest.raises(ValueError, match=r"max: expected no empty axis among \(0,\)"):
        variable(np.zeros((0, 3))).max(0)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("float16", 1e3), ("float32", 1e7), ("float64", 1e15)]
)
def test_a_variance_is_accurate_beside_a_large_mean(device, dtype, offset):
    host = (offset + 2 * normal(5000, 3)).astype(dtype)
    centred = host.astype(float) - offset
    x = Variable(device.put(host))
    assert x.var(0).dtype == dtype
    assert_close(device.get(x.var(0)), centred.var(0))
    (gx,) = grad([x.var(0)], [x], [device.put(np.full(3, 2500, dtype))])
    assert_close(device.get(gx), centred - centred.mean(0))


def test_variances_of_integers_of_constants_and_of_too_few(device):
    assert Variable(device.put(np.array([0, 255], "uint8"))).var().item() == 127.5**2
    assert Variable(device.put(np.full(7, 0.1))).var().item() == 0
    assert np.isnan(Variable(device.put([1.0])).var(ddof=1).item())


def test_the_slopes_at_kinks(device, dtype):
    values = [-2, -1, 0, 1, 2]
    assert gradient(device, abs, values, dtype) == [-1, -1, 0, 1, 1]
    assert gradient(device, lambda x: x.clip(-1, 1), values, dtype) == [0, 1, 1, 1, 0]
    assert gradient(device, lambda x: cupyops.maximum(x, 0), values, dtype) == [0, 0, 0.5, 1, 1]
    assert gradient(device, lambda x: cupyops.minimum(1, x), values, dtype) == [1, 1, 1, 0.5, 0]
    assert gradient(device, lambda x: cupyops.maximum(x, x), values, dtype) == [1] * 5


def test_bounds_may_be_variables(device):
    x, low, high = (device.put(a) for a in (normal(4, 5), normal(5, seed=1) - 1, [[0.5]]))
    check_backward(lambda x, low, high: x.clip(low, high) ** 3, (x, low, high), order=2)
    assert gradient(device, lambda low: Variable(device.put([0.0, 1])).clip(low), [1, 1]) == [1, 0]


def test_clipping_integers_and_nothing(device):
    n = Variable(device.put(np.array([0, 200], "uint8")))
    assert_array_equal(device.get(n.clip(-5, 300)), device.get(n), strict=True)
    assert_array_equal(device.get(n.clip(0.5, 100)), [0.5, 100])
    n.clip().array[...] = 7
    assert_array_equal(device.get(n), [0, 200])


@pytest.mark.parametrize("wrap", [Variable, lambda array: array], ids=["variable", "array"])
@pytest.mark.parametrize("scalar", [2, 0.5, np.float64(0.5), -1e9, True], ids=repr)
def test_a_scalar_takes_the_other_operands_dtype(device, dtype, wrap, scalar):
    host = np.array([-1, 1], dtype)
    x, mask = wrap(device.put(host)), device.put([True, False])
    with np.errstate(over="ignore"):
        rounded = np.array(scalar).astype(dtype)
    for y, expected in [
        (cupyops.maximum(scalar, x), np.maximum(host, rounded)),
        (cupyops.minimum(x, scalar), np.minimum(host, rounded)),
        (cupyops.where(mask, x, scalar), np.where([True, False], host, rounded)),
        (cupyops.where(mask, scalar, x), np.where([True, False], rounded, host)),
    ]:
        assert_array_equal(device.get(y), expected, strict=True)


@pytest.mark.parametrize("condition", [[True, False], [7, 0], np.array([0.5, 0], "float16")])
def test_where_between_two_scalars(device, condition):
    for x, y in (1, -1), (0.5, 2), (True, False):
        actual = cupyops.where(device.put(condition), x, y)
        assert_array_equal(device.get(actual), np.where(condition, x, y), strict=True)


def test_where_stops_even_an_infinite_gradient_and_keeps_its_own_mask(device):
    x, mask = Variable(device.put([1.0, 2.0])), device.put([True, False])
    y = cupyops.where(mask, x, 0)
    mask[...] = False
    assert device.get(grad([y], [x], [device.put([3.0, np.inf])])[0]).tolist() == [3, 0]


def test_operands_of_two_dtypes_get_gradients_in_their_own(device):
    a, b = Variable(device.put(np.ones((5000, 1), "float16"))), Variable(device.put([[0.0, 2.0]]))
    ga, gb = grad([cupyops.maximum(a, b)], [a, b])
    assert_array_equal(device.get(ga), np.ones((5000, 1), "float16"), strict=True)
    assert_array_equal(device.get(gb), [[0, 5000]])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: cupyops.maximum(x, np.ones(2)), r"maximum: .* broadcast, got \(2, 3\) and \(2,"),
        (lambda x: cupyops.where(np.ones(2, bool), x, 0), "where: expected shapes that broadcast"),
        (lambda x: cupyops.stack([x, x[0]]), r"stack: expected inputs\[1\] to have the shape"),
        (lambda x: cupyops.stack([x], 3), r"stack: expected axis to lie in \[-3, 3\)"),
        (lambda x: x.squeeze(0), r"squeeze: expected axis 0 to have length 1, got shape \(2, 3\)"),
    ],
)
def test_shapes_that_do_not_fit(function, message):
    with pytest.raises(ValueError, match=message):
        function(Variable(np.ones((2, 3))))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: cupyops.where(x == x.max(), 1, 0), "got False; .* test identity"),
        (lambda x: x.var(False), "var: expected axis to be an int"),
        (lambda x: x.max(0, True), "keepdims is best given by name"),
        (lambda x: np.stack([x, x]), "cupyops's function of that name"),
    ],
)
def test_habits_from_elsewhere_are_refused(function, message):
    with pytest.raises(TypeError, match=message):
        function(Variable(np.ones((2, 3))))


def test_numbers_and_text(device):
    x = Variable(device.put([[1.0, 2.0], [3.0, 4.5]]))
    assert f"{x.mean():.3f} {x[:1, :1]:4.0f} {x}" == f"2.625    1 {x!r}"
    assert (x.max().item(), x.item(2), x.item(0, 1)) == (4.5, 3, 2)
    assert int(x.max()) == 4
    assert type(x.max().item()) is float
    with pytest.raises(TypeError, match=r"one element to format as '\.3f', got shape \(2, 2\)"):
        f"{x:.3f}"


def test_a_detached_variable_shares_its_array_and_stops_the_gradient(device):
    x = Variable(device.put([3.0]))
    assert x.detach().array is x.array
    assert gradient(device, lambda x: x * x.detach(), [3]) == [3]


def test_the_array_module(device):
    array = device.put([1.0])
    assert Variable(array).xp is cupyops.get_array_module(array) is device.xp
    assert cupyops.get_array_module(None, np.ones(1), Variable(array)) is device.xp
    assert cupyops.get_array_module() is np
