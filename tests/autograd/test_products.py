"""Thin, tiny, long and broadcast products, and their gradients."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from cupyops import Variable, grad
from cupyops.gradient_check import check_backward
from tests.cpu.edges import around
from tests.operators.checks import assert_close
from tests.operators.seeded import normal

# Batch, rows, terms and columns.
SIZES = [
    *[(1, 1, k, 1) for k in around(64, 128, 512, 2048, 4096)],
    *[(2, m, 70, n) for m in around(4, 8) for n in (8, 9, 37)],
    *[(1, m, 530, n) for m in (1, 3) for n in around(16, 48, 192, 768)],
    *[(1, m, k, n) for m in (3, 16, 17) for k in (1, 32, 33) for n in (49, 769)],
    *[
        (b, *sides)
        for b in around(8, 16)
        for sides in ((3, 3, 3), (1, 20, 1), (4, 4, 1), (2, 1, 7))
    ],
    *[(9, 5, k, 5) for k in (7, 8)],
    *[(2, 2, k, 2) for k in around(16)],
    (3, 1, 5, 1),
    (700, 2, 3, 2),
    (40, 1, 65, 2),
    (1, 200, 300, 200),
    (1, 9, 16385, 10),
]


def transposed(x):
    return np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2)


def gapped(x):
    return np.repeat(x, 2, axis=2)[..., ::2]


def reversed_(x):
    return np.ascontiguousarray(x[::-1, ::-1])[::-1, ::-1]


def swapped(x):
    return transposed(x.astype(x.dtype.newbyteorder()))


def product(a, b):
    return (Variable(a) @ b).array


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [*itertools.product(SIZES, ["float32", "float64"]), *[(s, "float16") for s in SIZES[::9]]],
    ids=str,
)
def test_every_layout_and_thread_count_gives_the_same_right_bits(sizes, dtype, set_threads):
    batch, rows, terms, columns = sizes
    a = normal(batch, rows, terms).astype(dtype)
    b = normal(batch, terms, columns, seed=1).astype(dtype)
    for left, right in (a, b), (b.swapaxes(1, 2).copy(), a.swapaxes(1, 2).copy()):
        set_threads(3)
        y = product(left, right)
        assert_close(y, np.einsum("bik,bkj->bij", left, right, dtype=float), floor=terms**0.5)
        set_threads(1)
        for lay in transposed, gapped, reversed_, swapped, np.asfortranarray:
            assert_array_equal(product(lay(left), right), y, strict=True)
            assert_array_equal(product(left, lay(right)), y, strict=True)
        for repeated in left[:1], left[:, :1], left[..., :1]:
            view = np.broadcast_to(repeated, left.shape)
            assert_array_equal(product(view, right), product(view.copy(), right))


@pytest.mark.cpu
@pytest.mark.parametrize("sizes", [(1, 3, 70, 37), (1, 37, 3, 3), (20, 2, 2, 2)], ids=str)
def test_a_nan_reaches_only_its_own_column(sizes):
    batch, rows, terms, columns = sizes
    a, b = normal(batch, rows, terms), normal(batch, terms, columns)
    b[0, 0, 1] = np.nan
    for lay in np.asarray, transposed:
        assert_array_equal(np.isnan(product(lay(a), lay(b))), np.isnan(a @ b))


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 3), (1, 20), (9, 9)])
def test_long_sums_hold_the_error_bound(device, rows, columns):
    terms = 1 << 18 if device.name == "cpu" else 20_001
    a, b = np.full((rows, terms), 0.1, "f"), np.ones((terms, columns), "f")
    y = Variable(device.put(a)) @ device.put(b)
    assert_close(device.get(y), np.full((rows, columns), terms * float(a[0, 0])))


BROADCAST = [
    ((3, 4), (5, 4, 2)),
    ((3, 4), (2, 4, 16)),
    ((3, 4), (2, 4, 32)),
    ((1, 3, 4), (2, 3, 4, 70)),
    ((2, 70, 3), (3, 2)),
    ((2, 1, 3, 4), (1, 5, 4, 2)),
    ((2, 1, 3, 4), (2, 5, 4, 33)),
    ((5, 2, 3, 4), (2, 4, 2)),
    ((1, 3, 4), (0, 4, 2)),
    ((0, 3, 4), (1, 4, 40)),
    ((3, 4), (0, 4, 40)),
]


@pytest.mark.parametrize("shapes", BROADCAST, ids=str)
def test_broadcast_factors(device, shapes):
    hosts = normal(*shapes[0]), normal(*shapes[1], seed=1)
    a, b = map(device.put, hosts)
    y = Variable(a) @ b
    assert y.array.flags.c_contiguous
    assert_close(device.get(y), hosts[0] @ hosts[1])
    check_backward(lambda a, b: a @ b, (a, b), order=2)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((256, 256), (64, 256, 2)),
        ((256, 256), (64, 256, 32)),
        ((64, 2, 256), (1, 256, 256)),
        ((2, 1, 256, 256), (2, 32, 256, 2)),
    ],
    ids=str,
)
def test_a_broadcast_factor_and_its_gradient_are_not_repeated(shapes, dtype, set_threads):
    set_threads(1)
    a, b = (Variable(np.ones(shape, dtype)) for shape in shapes)
    tracemalloc.start()
    y = a @ b
    gradients = grad([y], [a, b])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * (a.size + b.size + y.size)
    assert_array_equal(gradients[0].array, y.size * 256 // a.size)


@pytest.mark.parametrize("outputs", [1, 3, *around(64)])
@pytest.mark.parametrize("rows", [4096 // 3, 4160, 4161])
def test_linear_finishes_narrow_rows(rows, outputs):
    x, w, b, r = normal(rows, 2), normal(outputs, 2), normal(outputs), normal(rows, outputs, seed=1)
    y = cupyops.linear(x, w, b, residual=r, activation="tanh")
    assert_close(y, np.tanh(np.einsum("ik,jk->ij", x, w) + b + r))


def test_a_packed_weight_that_is_small_beside_the_rows_gives_the_plain_bits():
    x, w = normal(500, 70).astype("f"), normal(3, 70).astype("f")
    assert_array_equal(cupyops.linear(x, cupyops.PackedWeight(w)), cupyops.linear(x, w))
