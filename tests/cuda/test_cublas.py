"""The calls of cuBLAS: matrices are taken where they lie, and cut only as far as it needs."""

import itertools
import math
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cuda.spying import cuda_module, cupy_routines, planned_products
from tests.operators.checks import FLOATS, assert_close
from tests.operators.seeded import normal

cublas, plans = map(cuda_module, ("runtime.cublas", "runtime.plans"))


def rows(gpu, x):
    return gpu.put(x)


def columns(gpu, x):
    return gpu.put(x.swapaxes(-1, -2).copy()).swapaxes(-1, -2)


def framed(gpu, x):
    return gpu.put(np.pad(x, 1, constant_values=np.nan))[(slice(1, -1),) * x.ndim]


def framed_columns(gpu, x):
    return framed(gpu, x.swapaxes(-1, -2)).swapaxes(-1, -2)


def interleaved(gpu, x):
    return gpu.put(x.swapaxes(0, -2).copy()).swapaxes(0, -2)


def scattered(gpu, x):
    return gpu.put(x.repeat(2, -1))[..., ::2]


def backwards(gpu, x):
    return gpu.put(x[::-1].copy())[::-1]


IN_PLACE = (rows, columns, framed, framed_columns, interleaved)


@plans.planned
def multiply(a, b, c, add):
    cublas.matmul(a, b, out=c, add=add)


def check(gpu, left, right, layouts=(rows,) * 3, dtype="float32", result=None, add=False):
    """Hold a product to NumPy's."""
    a, b = normal(*left).astype(dtype), normal(*right, seed=1).astype(dtype)
    product = a.astype(float) @ b.astype(float)
    c = normal(*product.shape, seed=2).astype(result or np.promote_types(dtype, np.float32))
    arrays = [lay(gpu, x) for lay, x in zip(layouts, (a, b, c), strict=True)]
    with cupy_routines() as routines:
        multiply(*arrays, add)
    assert_close(gpu.get(arrays[2]), product + c if add else product, floor=1)
    return [routine.name for routine in routines]


@pytest.fixture(params=["bindings", "fallback"])
def _either_way(request, gpu, monkeypatch):
    if request.param == "fallback":
        monkeypatch.setattr(gpu.xp.cuda, "cublas", object())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("batch", [(), (3,)])
def test_matrices_are_read_and_written_in_place(batch, dtype, simulated_gpu):
    for layouts in itertools.product(IN_PLACE, repeat=3):
        assert check(simulated_gpu, (*batch, 2, 5), (*batch, 5, 4), layouts, dtype) == ["matmul"]


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("layout", [*IN_PLACE, scattered, backwards])
def test_sides_of_any_length_in_any_layout(layout, add, gpu):
    for batch, m, k, n in itertools.product((1, 2), (1, 3), (1, 4), (1, 5)):
        check(gpu, (batch, m, k), (batch, k, n), (layout,) * 3, "float16", add=add)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_result_in_the_operands_dtype(dtype, add, gpu):
    check(gpu, (2, 3, 4), (4, 5), dtype=dtype, result=dtype, add=add)


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize(("m", "k", "n"), [(0, 2, 3), (2, 0, 3), (2, 3, 0)])
def test_empty_products(m, k, n, add, gpu):
    with planned_products() as products:
        check(gpu, (m, k), (k, n), add=add)
    assert not products


@pytest.mark.parametrize(
    ("left", "right", "calls"),
    [((2, 3), (2, 3), 1), ((2, 3), (), 1), ((1, 3), (3,), 1), ((2, 3), (3,), 2), ((4, 1), (3,), 3)],
    ids=str,
)
def test_leading_axes_broadcast_in_the_fewest_calls(left, right, calls, simulated_gpu):
    assert check(simulated_gpu, (*left, 2, 5), (*right, 5, 4)) == ["matmul"] * calls


def test_only_the_factor_with_no_contiguous_side_is_copied(simulated_gpu):
    routines = check(simulated_gpu, (2, 5), (5, 4), (scattered, columns, rows))
    assert routines == ["copy", "matmul"]


@pytest.mark.parametrize("terms", [3, 4, 5, 9])
def test_a_long_sum_is_added_up_in_its_result(terms, simulated_gpu, monkeypatch):
    monkeypatch.setattr(cublas, "LONGEST_SUM", 4)
    for add in (False, True):
        routines = check(simulated_gpu, (2, 3, terms), (2, terms, 2), add=add)
        assert routines == ["matmul"] * math.ceil(terms / 4)


@pytest.mark.parametrize("size", [3, 4, 5, 9])
@pytest.mark.parametrize("layout", [rows, columns])
def test_no_size_passes_the_limit(layout, size, gpu, monkeypatch):
    monkeypatch.setattr(cublas, "LARGEST_SIZE", 4)
    with planned_products() as products:
        for axis in range(4):
            batch, m, k, n = (size if axis == each else 2 for each in range(4))
            check(gpu, (2, batch, m, k), (2, batch, k, n), (layout,) * 3, "float64", add=True)
    for x in itertools.chain(*products):
        leading = (step // 8 for n, step in zip(x.shape[-2:], x.strides[-2:], strict=True) if n > 1)
        assert max(math.prod(x.shape[:-2]), *x.shape[-2:], *leading) <= 4


def test_the_fallback_is_cupys_product(gpu, monkeypatch):
    monkeypatch.setattr(gpu.xp.cuda, "cublas", object())
    a, b = gpu.put(np.float16([[300, 300]])), gpu.put(np.float16([[300], [-300]]))
    c = gpu.xp.ones((1, 1), np.float16)
    with mock.patch.object(gpu.xp, "matmul", wraps=gpu.xp.matmul) as matmul:
        multiply(a, b, c, False)
    assert matmul.call_count == 1
    assert_array_equal(gpu.get(c), [[0]])


def test_a_replay_makes_no_view(simulated_gpu):
    @plans.planned
    def work(x):
        cublas.matmul(x[0].T, x[1], out=x[2])

    values = normal(3, 4, 4)
    x = simulated_gpu.put(values)
    with mock.patch.object(type(x), "__getitem__", side_effect=AssertionError):
        work(x)
    assert_close(simulated_gpu.get(x)[2], values[0].T @ values[1])
