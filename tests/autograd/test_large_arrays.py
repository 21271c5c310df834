"""Arithmetic, sums and concatenation: NumPy's values in the operands' order in memory.

On the CPU, large arrays go to vector loops. Most tests lower that threshold, to stay small.
"""

import itertools
import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cupyops
from cupyops import Variable, grad
from cupyops.autograd import routines
from cupyops.core.layouts import is_channels_last
from cupyops.gradient_check import check_backward
from tests.operators.checks import assert_close
from tests.operators.layouts import channels_last, contiguous, fortran, layouts
from tests.operators.seeded import normal

OPERATIONS = [operator.add, operator.sub, operator.mul, operator.truediv]


@pytest.fixture
def always_loops(monkeypatch, set_threads):
    monkeypatch.setattr(routines, "LARGE", 1)
    set_threads(3)


@pytest.fixture(params=[1, 2**40], ids=["loops", "xp"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(routines, "LARGE", request.param)


def awkward(shape, dtype, seed=0):
    """Give values of every magnitude, with zeros, subnormals, infinities and NaN among them."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, info.max, info.tiny, 3 * info.smallest_subnormal]
    values = rng.standard_normal(shape) * 10.0 ** rng.integers(-3, 4, shape)
    return np.where(rng.random(shape) < 0.1, rng.choice(special, shape), values).astype(dtype)


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.array_equal(actual, expected, equal_nan=True)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize(
    "shape",
    [(1, 1, 1, 1), (2, 3, 1, 5), (2, 8, 4, 4), (3, 17, 7, 7), (1, 2, 91, 91), (2, 35, 23, 22)],
    ids=str,
)
@np.errstate(all="ignore")
def test_arithmetic_gives_numpys_bits(cpu, always_loops, dtype, shape):
    n, c, h, w = shape
    others = [shape, (), (c, 1, 1), (n, c, 1, 1), (n, 1, h, w), (c, h, w), (w,), (2, 1, 1, 1, 1)]
    for lay, other in itertools.product([contiguous, channels_last], others):
        a, b = lay(cpu, awkward(shape, dtype)), awkward(other, dtype, seed=1)
        for operation in OPERATIONS:
            assert_same_bits(operation(Variable(a), b).array, operation(a, b))
            assert_same_bits(operation(b, Variable(a)).array, operation(b, a))
        assert_same_bits((-Variable(a)).array, -a)
        assert_same_bits((Variable(a) ** 2).array, a * a)


@np.errstate(all="ignore")
def test_arithmetic_on_any_views_and_mixed_dtypes(cpu, always_loops):
    def repeated(device, array):
        return np.broadcast_to(array[:, :, :1, :1], array.shape)

    shape, ways = (2, 9, 3, 5), [contiguous, repeated, *layouts(cpu)]
    for first, second in ("f4", "f4"), ("f2", "f4"), ("f8", "f4"), ("f2", "f2"):
        values = awkward(shape, first), awkward(shape, second, seed=1)
        for one, other in itertools.product(ways, ways):
            a, b = one(cpu, values[0]), other(cpu, values[1])
            assert_same_bits((Variable(a) - b).array, a - b)
    x = awkward(shape, "f4")
    assert_same_bits((Variable(x) * np.arange(5)).array, x * np.arange(5))
    assert_same_bits((3 / Variable(x) + 0.1).array, 3 / x + 0.1)
    assert (Variable(x[:1]) + x[:0]).shape == (0, 9, 3, 5)


def every_subset(axes):
    return [c for count in range(len(axes) + 1) for c in itertools.combinations(axes, count)]


@pytest.mark.parametrize(
    "shape",
    [
        *((2, channels, 9, 11) for channels in (1, 2, 3, 16, 63, 64, 67)),
        (3, 2, 1, 2),
        (1, 3, 131, 127),
        (131, 1030, 1, 1),
    ],
    ids=str,
)
def test_sums_along_any_axes(cpu, always_loops, dtype, shape):
    values = (0.25 + normal(*shape)).astype(dtype)
    ways = [contiguous, *layouts(cpu)] if values.size < 1000 else [contiguous, channels_last]
    for axes in every_subset(range(4)):
        exact = values.astype(np.longdouble).sum(axes, keepdims=True)
        slack = 1e-15 * np.abs(values.astype(float)).sum(axes, keepdims=True)
        for lay in ways:
            y = cupyops.sum(lay(cpu, values), axes, keepdims=True)
            assert (y.shape, y.dtype) == (exact.shape, dtype)
            bound = np.finfo(dtype).eps * np.abs(exact) + slack
            assert (np.abs(y - exact) <= bound).all(), (axes, lay)


@pytest.mark.parametrize("lay", [contiguous, channels_last])
def test_long_sums_keep_their_digits_and_their_bits_on_any_threads(cpu, set_threads, lay):
    tenths, x = (lay(cpu, a) for a in (np.full((2, 3, 300, 300), 0.1), normal(2, 3, 300, 300)))
    for axes in (0, 1, 2, 3), (0, 2, 3), (2, 3):
        count = math.prod(x.shape[axis] for axis in axes)
        assert_allclose(cupyops.sum(tenths, axes), count * 0.1, rtol=4e-15)
        assert (cupyops.mean(tenths.astype(np.float32), axes) == np.float32(0.1)).all()
        results = []
        for threads in (1, 2, 5):
            set_threads(threads)
            results.append(cupyops.sum(x, axes).tobytes())
        assert len(set(results)) == 1


def test_sums_carry_infinities_and_leave_other_dtypes_to_numpy(always_loops):
    x = np.ones((40, 4), np.float32)
    x[[0, 39, 7, 8], [0, 1, 2, 2]] = np.inf, np.nan, np.inf, -np.inf
    assert_array_equal(cupyops.sum(x, 0), [np.inf, np.nan, np.nan, 40])
    assert_array_equal(cupyops.sum(x.T.copy(), 1), [np.inf, np.nan, np.nan, 40])
    for dtype in ("c16", "m8[s]", "O", "g", "i2"):
        assert_array_equal(cupyops.sum(np.ones((40, 2), int).astype(dtype), 0).astype(bool), True)


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("shape", [(2, 16, 3, 5), (1, 3, 1, 4), (2, 5, 70, 61)], ids=str)
def test_concatenation_and_its_gradient(cpu, always_loops, dtype, shape, axis):
    shapes = [(*shape[:axis], n, *shape[axis + 1 :]) for n in (shape[axis], 1, 0, 3)]
    values = [awkward(size, dtype, seed) for seed, size in enumerate(shapes)]
    whole = np.concatenate(values, axis)
    for ways in [contiguous] * 4, [channels_last] * 4, [channels_last, *layouts(cpu)[-3:]]:
        xs = [Variable(lay(cpu, x)) for lay, x in zip(ways, values, strict=True)]
        y = cupyops.concatenate(xs, axis)
        assert_same_bits(y.array, whole)
        assert y.array.flags.c_contiguous if ways[0] is contiguous else is_channels_last(y.array)
        for wanted in [0, 1, 2, 3], [3]:
            for i, gx in zip(wanted, grad([y], [xs[i] for i in wanted], [y]), strict=True):
                assert_same_bits(gx.array, values[i])


def test_concatenation_promotes(always_loops):
    for dtypes in ("f2", "f4"), ("f8", ">f4"), ("f4", "i4"):
        pieces = [(9 * normal(3, 4)).astype(dtype) for dtype in dtypes]
        assert_same_bits(cupyops.concatenate(pieces, 1), np.concatenate(pieces, 1))


def test_higher_derivatives(device, either_way):
    def function(a, b, scale):
        joined = cupyops.concatenate([a, device.put(np.ones((2, 1, 2, 2))), -b], 1)
        return (joined**2 * joined / (3 + scale**2)).mean((0, 2, 3)) + (a[:, 1:] ** 3).sum()

    arrays = normal(2, 2, 2, 2), normal(2, 3, 2, 2), normal(1, 6, 1, 1)
    check_backward(function, [channels_last(device, x) for x in arrays], order=3)


KEEPING_ORDER = {
    "sum of two": lambda x, other: x + other(x.shape),
    "C order first": lambda x, other: other(x.shape) - x,
    "per channel": lambda x, other: other((3, 1, 1)) * x / other((2, 3, 1, 1)),
    "scalars": lambda x, other: 2 - 3 * x / 7,
    "negation": lambda x, other: -x,
    "square": lambda x, other: x * x,
    "powers": lambda x, other: x**1.5 + 2**x + x**x,
    "casts": lambda x, other: x.astype("float64").astype("float16"),
    "crop": lambda x, other: 2 * x[:, :, 1:, :-1],
    "transposed twice": lambda x, other: (x.transpose(0, 2, 3, 1) * 2).transpose(0, 3, 1, 2),
    "concatenation": lambda x, other: cupyops.concatenate([other((2, 1, 40, 40)), x, x], 1),
}


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", KEEPING_ORDER)
def test_channels_last_stays_so_in_both_passes(device, name, dtype):
    def results(lay):
        x = Variable(lay(device, (1 + normal(2, 3, 40, 40) ** 2 / 9).astype(dtype)))
        y = KEEPING_ORDER[name](x, lambda shape: device.put(np.full(shape, 2, dtype)))
        for _ in range(2):
            (y**2).mean().backward()
        return y.array, x.grad, grad([y], [x])[0].array

    for actual, expected in zip(results(channels_last), results(contiguous), strict=True):
        assert is_channels_last(actual)
        assert expected.flags.c_contiguous
        assert_array_equal(device.get(actual), device.get(expected), strict=True)


def test_any_other_order_is_kept_too(device, either_way):
    x = Variable(fortran(device, normal(3, 4, 5)))
    for y in (x + 1, -x, x**3, x.astype("float32"), cupyops.concatenate([x, x], 1)):
        assert y.array.flags.f_contiguous


def test_a_dense_gradient_is_not_copied_again(cpu):
    made = []

    class Double(cupyops.FunctionNode):
        def forward(self, inputs):
            return (2 * inputs[0],)

        def backward(self, targets, gys):
            made.append(2 * gys[0])
            return made

    x = Variable(channels_last(cpu, normal(2, 3, 4, 5)))
    assert grad(Double().apply((x,)), [x])[0].array is made[0].array


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (31, 1), (32, 1), (3, 10), (2, 16), (11, 3)])
def test_means_of_many_small_matrices(shape, dtype):
    x = Variable(normal(9001, *shape).astype(dtype))
    y = x.mean(1)
    assert y.dtype == dtype
    assert not np.may_share_memory(y.array, x.array)
    assert_close(y.array, x.array.mean(1, dtype=float))
    expected = np.broadcast_to(y.array[:, None].astype(float) / shape[0], x.shape)
    assert_array_equal(grad([y], [x], [y.array])[0].array, expected.astype(dtype), strict=True)


@pytest.mark.parametrize("columns", [2, 15, 16])
def test_short_rows_of_float16(columns):
    a, b = normal(9001, columns).astype("float16"), normal(9001, 1).astype("float16")
    assert_array_equal((Variable(a) * b).array, a * b, strict=True)
