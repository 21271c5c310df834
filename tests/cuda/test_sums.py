"""The reduction kernel, against exact sums, at the edges of its teams and splits."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cupyops
from tests.cpu.edges import around
from tests.cuda.host.runner import shuffled
from tests.cuda.kernels import launch_module
from tests.cuda.rehearsal import Rehearsal
from tests.cuda.spying import cuda_module, cupy_routines, launches, replanned
from tests.operators.catalogue import DIFFERENTIABLE
from tests.operators.checks import FLOATS
from tests.operators.seeded import normal

sums, launch = cuda_module("runtime.sums"), launch_module()
INF, NAN = np.inf, np.nan
WARP, BLOCK = sums.WARP, sums.BLOCK
FEWEST, UNSPLIT = sums.FEWEST_TERMS, sums.MOST_TERMS_UNSPLIT
REDUCTION = "accumulate"  # the stand-in's name for CuPy's sum and mean


def whole_numbers(shape, dtype=np.float32):
    """Draw terms whose sums are exact in any order. None is zero, so none can go missing."""
    return np.random.default_rng(0).integers(1, 200, shape).astype(dtype)


def check(gpu, x, axes):
    """Hold the sum of a device array of whole numbers to the exact one, and give the launches."""
    with launches() as found:
        y = cupyops.sum(x, axes)
    expected = gpu.get(x).sum(axes, np.float64).astype(x.dtype)
    assert_array_equal(gpu.get(y), expected, strict=True)
    return found


def subsets(ndim):
    return [axes for n in range(ndim + 1) for axes in itertools.combinations(range(ndim), n)]


@pytest.mark.parametrize("results", [1, 9])
@pytest.mark.parametrize("terms", [1, *around(4, WARP, WARP * FEWEST, BLOCK * FEWEST)])
def test_terms_innermost(gpu, results, terms):
    assert len(check(gpu, gpu.put(whole_numbers((results, terms))), 1)) == 1


@pytest.mark.parametrize("terms", [3, 4, 5, *around(FEWEST), 5 * FEWEST + 1])
@pytest.mark.parametrize("results", [3, *around(WARP, 2 * WARP, BLOCK)])
def test_results_innermost(gpu, results, terms):
    assert len(check(gpu, gpu.put(whole_numbers((terms, results))), 0)) == 1


@pytest.mark.parametrize("run", [2, 3, 17, *around(WARP)])
@pytest.mark.parametrize("results", [2, 3, 20])
def test_results_between_summed_axes(gpu, results, run):
    check(gpu, gpu.put(whole_numbers((2, 2 * FEWEST + 3, results, run))), (1, 3))


@pytest.mark.parametrize(("results", "rows"), [(1, BLOCK), (3, BLOCK // 3), (70, BLOCK // WARP)])
@pytest.mark.parametrize(("extra", "count"), [(-1, 1), (0, 1), (1, 2), (300, 2)])
def test_long_sums_take_a_second_launch(gpu, results, rows, extra, count):
    x = gpu.put(whole_numbers((rows * UNSPLIT + extra, results)))
    assert len(check(gpu, x, 0)) == count


@pytest.mark.parametrize("limits", [{"MAX_NARROW_INDEX": -1}, {"MAX_GRID": (2, 2, 2)}], ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_splits_with_wide_indices_or_a_small_grid(gpu, dtype, limits):
    with replanned(launch, **limits):
        assert len(check(gpu, gpu.put(whole_numbers((300, 70), dtype)), 0)) == 2


@pytest.mark.parametrize("shape", [(2**15,), (2**12, 8), (8, 2**12), (2**5, 2**5, 2**5)])
def test_one_result_or_many_fill_the_card(simulated_gpu, shape):
    x = simulated_gpu.put(whole_numbers(shape))
    with replanned(sums, FULL_CARD=1024, MOST_TERMS_UNSPLIT=FEWEST):
        first, *_ = check(simulated_gpu, x, tuple(range(0, len(shape), 2)))
    assert math.prod(first.grid + first.block) >= 1024


VIEWS = {
    "C-ordered": lambda xp, x: x,
    "channels-last": lambda xp, x: x.transpose(0, 3, 1, 2),
    "shuffled": lambda xp, x: x.transpose(2, 0, 3, 1),
    "broadcast": lambda xp, x: xp.broadcast_to(x[:1].swapaxes(1, 3), (6, 5, 4, 3)),
    "one element": lambda xp, x: xp.broadcast_to(x[1, 1, 1, 1], x.shape),
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_axes_of_any_dense_order_are_read_in_place(gpu, view):
    x = VIEWS[view](gpu.xp, gpu.put(whole_numbers((2, 3, 4, 5))))
    with cupy_routines() as routines:
        for axes in subsets(4):
            assert len(check(gpu, x, axes)) == 1
    assert not routines


def test_gaps_and_reversed_axes(gpu):
    x = gpu.put(whole_numbers((4, 6, 5)))[::-1, 1::2].swapaxes(0, 2)
    for axes in subsets(3):
        check(gpu, x, axes)


@pytest.mark.parametrize("ndim", [8, 9, 10])
@pytest.mark.parametrize("first", [0, 1])
def test_as_many_loops_as_the_kernel_has_and_more(gpu, first, ndim):
    check(gpu, gpu.put(whole_numbers((2,) * ndim)), tuple(range(first, ndim, 2)))


@pytest.mark.parametrize("shape", [(), (1, 1), (0,), (0, 3), (3, 0), (2, 0, 0), (0, 3, 2)])
def test_empty_axes_and_no_axes(gpu, shape):
    x = whole_numbers(shape)
    for axes in subsets(len(shape)):
        check(gpu, gpu.put(x), axes)
        assert_array_equal(gpu.get(cupyops.mean(gpu.put(x), axes)), cupyops.mean(x, axes))


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("terms", [100, 9000])
def test_sums_and_means_are_rounded_once(gpu, terms, dtype):
    x = (normal(terms, 3) + np.array([0, 1, 1000])).astype(dtype)
    exact = np.array([math.fsum(column) for column in x.T.astype(float)])
    assert_array_equal(gpu.get(cupyops.mean(gpu.put(x), 0)), (exact / terms).astype(dtype))
    assert_array_equal(gpu.get(cupyops.sum(gpu.put(x[:, :2]), 0)), exact[:2].astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("zeros", [0, 2000])
def test_nan_and_infinity_reach_only_their_own_result(gpu, dtype, zeros):
    largest = np.finfo(dtype).max
    pairs = [(1, NAN), (INF, -1), (INF, -INF), (-INF, largest), (largest, largest), (1, -2)]
    x = np.insert(np.array(pairs, dtype).T, [1] * zeros, 0, axis=0)
    assert_array_equal(gpu.get(cupyops.sum(gpu.put(x), 0)), [NAN, INF, NAN, -INF, INF, -1])


def test_the_order_of_blocks_and_threads_changes_no_bit(simulated_gpu):
    x = simulated_gpu.put(normal(3000, 3))
    first = simulated_gpu.get(cupyops.sum(x, 0))
    with shuffled(1):
        assert simulated_gpu.get(cupyops.sum(x, 0)).tobytes() == first.tobytes()


@pytest.mark.parametrize("wide", FLOATS[1:])
def test_wider_terms_are_rounded_into_a_result_with_gaps(gpu, wide):
    x, memory = whole_numbers((70, 3, 4), wide), gpu.put(np.zeros((4, 3, 2), np.float16))
    sums.sum_into(gpu.put(x), (0,), memory[..., 0].T)
    assert_array_equal(gpu.get(memory).T, [x.sum(0).astype(np.float16), np.zeros((3, 4))])


@pytest.mark.parametrize("terms", [5, 300])
def test_a_result_in_another_order_is_written_in_place(gpu, terms):
    x, y = whole_numbers((terms, 2, 5, 7)), gpu.put(np.zeros((7, 2, 5), np.float32))
    with cupy_routines() as routines:
        sums.sum_into(gpu.put(x), (0,), y.transpose(1, 2, 0))
    assert_array_equal(gpu.get(y).transpose(1, 2, 0), x.sum(0))
    assert not routines


@pytest.mark.parametrize("dtype", FLOATS)
def test_sums_means_and_broadcasts_run_no_reduction_of_cupys(simulated_gpu, dtype):
    x, row = (cupyops.Variable(simulated_gpu.put(normal(*s).astype(dtype))) for s in [(3, 4), (4,)])
    with cupy_routines() as routines:
        (x * row).mean(1).sum().backward()
    assert_array_equal(simulated_gpu.get(x.grad)[0], simulated_gpu.get(row.array) / 4)
    assert REDUCTION not in {routine.name for routine in routines}


def test_the_spy_does_see_cupys_reduction_of_integers(simulated_gpu):
    with cupy_routines() as routines:
        cupyops.Variable(simulated_gpu.put(np.arange(3))).sum()
    assert REDUCTION in {routine.name for routine in routines}


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=str)
def test_no_operator_or_derivative_runs_a_reduction_of_cupys(simulated_gpu, call):
    with cupy_routines() as routines:
        Rehearsal(call.astype(np.float32), simulated_gpu)
    assert REDUCTION not in {routine.name for routine in routines}


def test_running_statistics_run_no_reduction_of_cupys(simulated_gpu):
    x = normal(3, 2, 5)
    mean, variance = (simulated_gpu.put(np.zeros(2)) for _ in range(2))
    with cupy_routines() as routines:
        cupyops.instance_norm(simulated_gpu.put(x), mean, variance, momentum=1)
    np.testing.assert_allclose(simulated_gpu.get(mean), x.mean((0, 2)))
    assert REDUCTION not in {routine.name for routine in routines}
