"""The gradients of indexing, against `numpy.add.at`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cupyops import Variable, grad
from cupyops.gradient_check import check_backward
from tests.operators.checks import FLOATS, assert_close
from tests.operators.seeded import normal

SHAPE = (6, 5, 4, 7)
ROWS, PAIR = np.array([1, -2, 1, 3]), np.array([[0], [-1]], "int8")
MASK = normal(5, 4) > 0
KEYS = {
    "rows": ROWS,
    "unsigned": np.array([5, 5], "uint64"),
    "zero-dimensional": np.array(2),
    "last axis": (..., ROWS),
    "middle axes": (slice(None), ROWS, PAIR),
    "apart": (slice(None), ROWS, slice(1, 3), PAIR),
    "apart by None": (slice(None), ROWS, None, PAIR),
    "beside an integer": (slice(None), 2, ROWS),
    "apart from an integer": (None, 2, slice(None), ROWS),
    "among slices": (slice(None, None, -2), None, ROWS, slice(1, None), slice(None, None, -3)),
    "elements": (ROWS, PAIR, ROWS, PAIR),
    "all, many times": np.arange(60) % 6,
    "mask": (slice(None), MASK),
    "mask and array": (PAIR, MASK),
    "mask apart": (slice(None), MASK[:, 0], slice(None), PAIR),
    "True and array": (slice(None), True, ROWS),
    "slices": (slice(1, 4), ..., slice(None, None, 2)),
    "element": (1, 2, 3, 4),
}


def added_at(shape, key, terms):
    total = np.zeros(shape)
    np.add.at(total, key, terms.astype(float))
    return total


def on(device, key):
    items = key if isinstance(key, tuple) else (key,)
    return tuple(device.put(item) if isinstance(item, np.ndarray) else item for item in items)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", KEYS)
def test_every_kind_of_key_alone_and_after_another(device, name, dtype):
    x, key = Variable(device.put(np.zeros(SHAPE, dtype))), KEYS[name]
    y = x[on(device, key)]
    gy = np.asarray(normal(*y.shape), dtype)
    expected = added_at(SHAPE, key, gy)
    for count in 1, 3:
        parts = [x[on(device, key)] for _ in range(count)]
        (gx,) = grad(parts, [x], [device.put(gy)] * count)
        assert gx.dtype == dtype
        assert_close(device.get(gx), count * expected)


def test_an_empty_ellipsis_keeps_arrays_apart():
    x, key = Variable(np.zeros((4, 5, 4))), (slice(None), ROWS, ..., ROWS)
    gy = normal(4, 4)
    assert_close(grad([x[key]], [x], [gy])[0].array, added_at(x.shape, key, gy))


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(90, 600), (600, 90), (40, 30, 50), (50_000,)], ids=str)
@pytest.mark.parametrize("axis", [0, -1])
def test_large_arrays_in_any_layout_on_any_threads(shape, axis, dtype, set_threads):
    picks = np.random.default_rng(0).integers(-shape[axis], shape[axis], shape[axis])
    key = (..., picks) if axis else picks
    x, gy = Variable(np.zeros(shape, dtype)), normal(*shape).astype(dtype)
    (gx,) = grad([x[key]], [x], [gy])
    assert_close(gx.array, added_at(shape, key, gy))
    set_threads(3)
    for other in np.asfortranarray(gy), gy.astype(gy.dtype.newbyteorder()):
        assert_array_equal(grad([x[key]], [x], [other])[0].array, gx.array)
    assert_close(grad([x[key].sum()], [x])[0].array, added_at(shape, key, np.ones(shape)))


@pytest.mark.parametrize("repeats", [511, 512, 513, 20_000])
@pytest.mark.parametrize("rows", [2, 200_000])
def test_a_repeated_index_holds_the_error_bound(device, rows, repeats):
    if device.name != "cpu":  # the host runner takes each thread in turn
        rows, repeats = min(rows, 20_000), min(repeats, 2000)
    x = Variable(device.put(np.zeros((rows, 2), "f")))
    picks, gy = np.resize([-1, rows - 1], repeats), np.full((repeats, 2), 0.1, "f")
    (gx,) = grad([x[device.put(picks)]], [x], [device.put(gy)])
    assert_close(device.get(gx), added_at(x.shape, picks, gy))


def test_parts_and_whole_uses_add_up_at_every_order(device):
    rows = device.put(ROWS)

    def function(x):
        y = x * x
        return (y[rows] * y[:4] + y[1:5] * x[2] + y[::-1][rows]) * y.sum()

    check_backward(function, device.put(normal(5, 3)), order=3)


def test_float16_parts_are_summed_in_float32(device):
    x = Variable(device.put(np.zeros(8, "float16")))
    upstream = [device.put(np.float16([value])) for value in (4e4, 4e4, -4e4, 4e4, -4e4)]
    (gx,) = grad([x[:1] for _ in upstream], [x], upstream, enable_double_backprop=True)
    assert_array_equal(device.get(gx), np.float16([4e4] + [0] * 7), strict=True)


@pytest.mark.parametrize(
    ("dtype", "select"),
    [
        ("float32", lambda x: [x[ROWS]]),
        ("float16", lambda x: [x[ROWS]]),
        ("float32", lambda x: [x[np.zeros(600, int), 1:9]]),
        ("float32", lambda x: [x[ROWS, ROWS]]),
        ("float32", lambda x: [x[np.arange(len(x)) < 3]]),
        ("float32", lambda x: [x[i] for i in range(20)] + [x[:, ROWS]]),
    ],
)
def test_little_is_allocated_but_the_gradient(dtype, select):
    x = Variable(np.zeros((4096, 256), dtype))
    parts = select(x)
    tracemalloc.start()
    grad(parts, [x])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.array.nbytes <= peak < 1.1 * x.array.nbytes


@pytest.mark.parametrize("uses", [1, 2])
def test_long_doubles_get_their_gradients(uses):
    x = Variable(np.ones(3, np.longdouble))
    sum((x[[1, 2, 2]] * 3).sum() for _ in range(uses)).backward()
    assert_array_equal(x.grad, np.array([0, 3, 6], np.longdouble) * uses, strict=True)


def test_many_gathers_of_one_row_keep_their_digits():
    x = Variable(np.ones((5000, 2), "float32"))
    sum((x[np.zeros(500, int)] * 0.1).sum() for _ in range(200)).backward()
    assert x.grad[0] == pytest.approx(10_000, rel=1e-5)
