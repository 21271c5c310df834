"""The sums behind data-dependent scatters, reached through the smallest of them."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.cuda.host.runner import shuffled
from tests.operators.checks import FLOATS

INF, NAN = np.inf, np.nan


def column_sums(gpu, terms, deterministic=True):
    """Scatter each row of (terms, elements) to one row of pixels, as a box's gradient."""
    count, elements = terms.shape
    x = cupyops.Variable(gpu.put(np.zeros((1, elements, 1, 1), terms.dtype)))
    boxes = gpu.put(np.zeros((count, 5), np.float32))
    with cupyops.using_config("deterministic", deterministic):
        y = cupyops.ps_roi_pool(x, boxes, 1)
        (gx,) = cupyops.grad([y], [x], [gpu.put(terms.reshape(y.shape))])
    return gpu.get(gx).ravel()


def exact_sums(terms):
    return np.array([math.fsum(column) for column in terms.T.astype(np.float64)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_order_changes_no_bit(gpu, dtype):
    terms = np.random.default_rng(0).standard_normal((300, 9)).astype(dtype)
    first = column_sums(gpu, terms)
    assert first.dtype == dtype
    for seed in range(3):
        with shuffled(seed):
            again = column_sums(gpu, np.random.default_rng(seed).permutation(terms))
        assert again.tobytes() == first.tobytes()


def test_the_order_does_change_float_atomics(simulated_gpu):
    terms = np.random.default_rng(0).standard_normal((300, 9))
    first = column_sums(simulated_gpu, terms, deterministic=False)
    with shuffled(0):
        assert column_sums(simulated_gpu, terms, deterministic=False).tobytes() != first.tobytes()


@pytest.mark.parametrize(("dtype", "decades"), [("float16", 2), ("float32", 30), ("float64", 300)])
def test_each_element_keeps_its_precision_beside_far_larger_ones(gpu, dtype, decades):
    scales = np.logspace(-decades, decades, 13)
    terms = (np.random.default_rng(1).standard_normal((200, 13)) * scales).astype(dtype)
    expected = exact_sums(terms)
    assert np.all(abs(column_sums(gpu, terms) - expected) <= np.finfo(dtype).eps * abs(expected))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_terms_survive_the_cancellation_of_large_ones(gpu, dtype):
    large = 4 / np.finfo(dtype).eps
    assert column_sums(gpu, np.array([[large], [1], [-large], [0.5]], dtype)) == 1.5


@pytest.mark.parametrize("count", [1, 255, 256, 257])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_largest_digits_do_not_overflow(gpu, dtype, count):
    terms = np.tile(np.nextafter(np.array([2, -2], dtype), 0), (count, 1))
    assert_array_equal(column_sums(gpu, terms), exact_sums(terms).astype(dtype))


def test_the_ends_of_the_double_range_are_exact(gpu):
    largest, smallest = np.finfo(np.float64).max, np.finfo(np.float64).smallest_subnormal
    terms = np.array([[largest, smallest, 0], [largest, 2 * smallest, 0], [-largest, 0, 0]])
    assert_array_equal(column_sums(gpu, terms), [largest, 3 * smallest, 0])


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_infinity_reach_only_their_own_element(gpu, dtype, deterministic):
    largest = np.finfo(dtype).max
    cases = [
        ([1, NAN, 2], NAN),
        ([INF, -1, INF], INF),
        ([3, -INF, largest], -INF),
        ([INF, 1, -INF], NAN),
        ([INF, NAN, 0], NAN),
        ([largest, largest, 0], INF),
        ([1, 2, -4], -1),
    ]
    terms, expected = zip(*cases, strict=True)
    assert_array_equal(column_sums(gpu, np.array(terms, dtype).T, deterministic), expected)


@pytest.mark.parametrize("deterministic", [False, True])
def test_float16_is_summed_in_float32(gpu, deterministic):
    assert column_sums(gpu, np.ones((3000, 1), np.float16), deterministic) == 3000
