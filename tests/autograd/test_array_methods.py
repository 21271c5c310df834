"""Reductions, changes of shape and indexing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cupyops import Variable, grad
from cupyops.gradient_check import check_backward
from tests.operators.checks import assert_close
from tests.operators.seeded import normal

METHODS = {
    "sum": lambda x, put: x.sum(),
    "sum-axes": lambda x, put: x.sum((0, -1)),
    "sum-no-axes": lambda x, put: x.sum(()),
    "sum-keepdims": lambda x, put: x.sum(axis=1, keepdims=True),
    "sum-0d": lambda x, put: x.sum().sum(),
    "mean": lambda x, put: x.mean(),
    "mean-axis": lambda x, put: x.mean(-2),
    "sum-positional": lambda x, put: x.sum(1, None, None, True),
    "max": lambda x, put: x.max(),
    "max-axes": lambda x, put: x.max((2, 0)),
    "max-no-axes": lambda x, put: x.max(()),
    "min-keepdims": lambda x, put: x.T.min(-2, keepdims=True),
    "var": lambda x, put: x.var(),
    "var-axes": lambda x, put: x.var((0, 2), ddof=1, keepdims=True),
    "abs": lambda x, put: abs(x),
    "clip": lambda x, put: x.clip(-0.5, 0.25),
    "clip-above": lambda x, put: x.clip(max=0.25),
    "squeeze": lambda x, put: x[:1, :, 1:2].squeeze(),
    "squeeze-axis": lambda x, put: x[:1, :, 1:2].squeeze(-1),
    "ravel": lambda x, put: x.T.ravel(),
    "ravel-fortran": lambda x, put: x.ravel("F"),
    "reshape": lambda x, put: x.reshape(4, -1),
    "reshape-tuple": lambda x, put: x.T.reshape((24,)),
    "transpose": lambda x, put: x.transpose(1, -1, 0),
    "transpose-tuple": lambda x, put: x.transpose((2, 0, 1)),
    "element": lambda x, put: x[1, -1, 2],
    "slices": lambda x, put: x[::-1, None, ..., 1::2],
    "nothing": lambda x, put: x[:0],
    "repeated-list": lambda x, put: x[[1, 1, 0, -1]],
    "repeated-arrays": lambda x, put: x[put([[1], [1]]), :, put([0, 0, 3])],
    "mask": lambda x, put: x[:, put([True, False, True])],
    "rows": lambda x, put: sum(iter(x)),
}


@pytest.mark.parametrize("name", METHODS)
def test_methods_follow_numpy(device, name):
    method, host = METHODS[name], normal(2, 3, 4)
    x = device.put(host)
    assert_close(device.get(method(Variable(x), device.put)), method(host, np.array))
    check_backward(lambda x: method(x, device.put) ** 3, x, order=3)


@pytest.mark.parametrize("name", METHODS)
def test_byte_order_makes_no_difference(name):
    host = normal(2, 3, 4).astype("float32")
    results = []
    for dtype in host.dtype, host.dtype.newbyteorder():
        x = Variable(host.astype(dtype))
        y = METHODS[name](x, np.array)
        y.grad = np.ones(y.shape, dtype)
        y.backward()
        assert x.grad.dtype == host.dtype
        results.append((y.array, x.grad))
    for actual, expected in zip(*results, strict=True):
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("axis", [None, 0, (0, 2), (1, 2)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_long_sums_hold_the_error_bound(device, dtype, axis, order):
    host = np.full((100_000, 2, 3), 0.1, dtype, order)
    x = Variable(device.xp.asarray(host))
    assert_close(device.get(x.sum(axis)), host.astype(float).sum(axis))
    assert_close(device.get(x.mean(axis)), host.astype(float).mean(axis))


@pytest.mark.parametrize("shape", [(-1,), (40, -1), (30, 40, 20), (40, 30, 4, 5), (1, 8, 5, 600)])
@pytest.mark.parametrize("key", [np.s_[:, ::2], np.s_[:, :30], np.s_[:, :30, ::-1]], ids=str)
def test_a_large_reshape_is_a_view_just_when_numpys_is(shape, key):
    x = normal(40, 60, 20)[key]
    y, expected = Variable(x).reshape(shape).array, x.reshape(shape)
    assert_array_equal(y, expected, strict=True)
    assert np.may_share_memory(y, x) == np.may_share_memory(expected, x)


def test_a_mean_may_count_past_float16(device):
    x = Variable(device.put(np.ones(1 << 17, "float16")))
    assert float(x.mean()) == 1
    assert_array_equal(device.get(grad([x.mean()], [x])[0]), 2.0**-17)


@pytest.mark.parametrize(("shape", "rows"), [((3, 0), [1, 1]), ((3, 2), []), ((0, 2), [])])
def test_an_empty_selection_has_a_zero_gradient(device, shape, rows):
    x = Variable(device.put(np.ones(shape)))
    (gx,) = grad([x[device.put(np.array(rows, int))].sum()], [x])
    assert_array_equal(device.get(gx), np.zeros(shape), strict=True)


def test_an_index_may_repeat_past_float16(device):
    x = Variable(device.put(np.ones(2, "float16")))
    y = x[Variable(device.put(np.zeros(4096, int)))]
    assert_array_equal(device.get(grad([y], [x])[0]), [4096, 0])


def test_reductions_of_integers_and_of_nothing(device):
    n = Variable(device.put(np.array([100, 101], "int8")))
    assert (n.sum().dtype, float(n.sum()), float(n.mean())) == ("int64", 201, 100.5)
    x = Variable(device.put(np.ones((0, 2))))
    assert float(x.sum()) == 0
    assert np.isnan(float(x.mean()))
    assert grad([x.mean()], [x])[0].shape == (0, 2)


def test_astype_copies_and_its_gradient_casts_back(device):
    x = Variable(device.put(np.ones(2, "float32")))
    x.astype("float32").array[...] = 7
    (gx,) = grad([x.astype("float64") ** 2], [x])
    assert gx.dtype == "float32"
    assert_array_equal(device.get(gx), 2)


@pytest.mark.parametrize(
    ("method", "error", "message"),
    [
        (lambda x: x.sum(2), ValueError, r"sum: expected axis to lie in \[-2, 2\).* got 2"),
        (lambda x: x.mean((0, -2)), ValueError, "mean: expected axis to repeat no axis"),
        (lambda x: x.sum(0.0), TypeError, "sum: expected axis to be an int"),
        (lambda x: x.reshape(4), ValueError, r"6 elements of \(2, 3\), got \(4,\)"),
        (lambda x: x.transpose(0), ValueError, "all 2 axes"),
        (lambda x: x.astype(complex), TypeError, "astype: .* got complex128"),
        (lambda x: x[2], IndexError, "out of bounds"),
    ],
)
def test_bad_arguments(method, error, message):
    with pytest.raises(error, match=message):
        method(Variable(np.ones((2, 3))))
