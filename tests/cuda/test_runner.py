"""Each check of the host runner fires on a broken kernel, and none on a sound one."""

from pathlib import Path

import numpy as np
import pytest

from tests.cuda.host.runner import KernelError, shuffled
from tests.cuda.runtime import require_host_runner
from tests.cuda.standin import cupy
from tests.cuda.standin.array import UnwrittenError

require_host_runner()

SOURCE = Path(__file__).with_name("planted.cu").read_text()
COUNT = 128


def run(name, *arguments, grid=(2,), block=(64,)):
    cupy.RawKernel(SOURCE, name)(grid, block, arguments)


def ramp():
    return cupy.arange(COUNT, dtype=np.float32)


def blank(dtype=np.float32):
    return cupy.empty(COUNT, dtype)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("reads_past_the_end", "out of bounds: read"),
        ("writes_before_the_start", "out of bounds: write"),
        ("overruns_a_shared_array", "out of bounds: index"),
        ("overruns_a_shared_pointer", "out of bounds: write"),
        ("writes_its_input", "read-only"),
        ("loads_a_misaligned_vector", "misaligned"),
        ("adds_without_an_atomic", "race"),
        ("races_between_blocks", "race"),
        ("mixes_atomic_and_plain", "race"),
        ("omits_a_barrier", "race|unwritten"),
        ("reuses_a_tile_too_soon", "race"),
        ("trusts_a_warp_barrier_across_warps", "race|unwritten"),
        ("reads_unwritten_shared_memory", "unwritten"),
        ("diverges_at_a_barrier", "divergence"),
        ("shuffles_from_an_exited_lane", "divergence"),
        ("overflows_an_index", "integer overflow"),
        ("divides_by_zero", "division by zero"),
        ("shifts_too_far", "shift"),
        ("casts_a_huge_float", "float out of an integer's range"),
        ("takes_too_much_shared_memory", "shared memory"),
    ],
)
def test_a_planted_fault_is_found(name, message, seed):
    with shuffled(seed), pytest.raises(KernelError, match=f"^{name}: .*({message})"):
        run(name, ramp(), cupy.zeros(COUNT, np.float32))


def test_a_fault_names_its_line():
    line = next(i for i, text in enumerate(SOURCE.splitlines(), 1) if "x[id() + 1]" in text)
    kernel = cupy.RawKernel(f'#line 1 "planted.cu"\n{SOURCE}', "reads_past_the_end")
    with pytest.raises(KernelError, match=rf"planted\.cu:{line}\b"):
        kernel((2,), (64,), (ramp(), blank()))


def test_an_unwritten_output_is_found_by_whatever_reads_it():
    y = blank()
    run("scale", ramp(), np.float32(2), np.int32(COUNT - 1), y)
    assert y[:-1].get().tolist() == list(range(0, 2 * COUNT - 2, 2))
    with pytest.raises(UnwrittenError, match=r"1 elements .* \[127\]"):
        y.get()
    with pytest.raises(UnwrittenError):
        y + 1
    with pytest.raises(KernelError, match="unwritten: read"):
        run("scale", y, np.float32(2), np.int32(COUNT), blank())
    with pytest.raises(KernelError, match="unwritten: atomic"):
        run("sum_atomically", ramp(), blank())


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, lambda: ramp().astype(np.float64), "pointer to float of 4 bytes, got .*float64"),
        (0, lambda: ramp().astype(np.int32), "pointer to float of 4 bytes, got .*int32"),
        (0, lambda: ramp()[::-1], "is strided"),
        (0, lambda: np.float32(1), "must be pointer"),
        (0, lambda: None, "out of bounds"),
        (1, lambda: 2.0, "must be float of 4 bytes"),
        (1, lambda: np.int32(2), "must be float of 4 bytes"),
        (1, ramp, "must be float of 4 bytes"),
        (2, lambda: COUNT, "must be integer of 4 bytes"),
    ],
)
def test_a_wrong_argument_is_refused(position, value, message):
    arguments = [ramp(), np.float32(2), np.int32(COUNT), blank()]
    arguments[position] = value()
    with pytest.raises(KernelError, match=message):
        run("scale", *arguments)


def test_a_wrong_argument_count_is_refused():
    with pytest.raises(KernelError, match="expected 4 arguments, got 2"):
        run("scale", ramp(), blank())


@pytest.mark.parametrize(
    ("grid", "block", "message"),
    [
        ((0,), (64,), "grid"),
        ((2**31,), (64,), "grid"),
        ((1, 65_536), (64,), "grid"),
        ((1, 1, 65_536), (64,), "grid"),
        ((1,), (1025,), "block"),
        ((1,), (1, 1, 65), "block"),
        ((1,), (32, 8), "exceeds 128 threads"),
    ],
)
def test_a_launch_past_the_limits_is_refused(grid, block, message):
    with pytest.raises(KernelError, match=message):
        run("scale", ramp(), np.float32(2), np.int32(COUNT), blank(), grid=grid, block=block)


def test_a_large_block_needs_launch_bounds():
    with pytest.raises(KernelError, match="exceeds 256 threads"):
        run("sum_atomically", ramp(), blank(), block=(257,))


def test_a_launch_on_another_device_is_refused():
    x, y = ramp(), blank()
    with cupy.cuda.Device(1), pytest.raises(ValueError, match="current device"):
        run("sum_atomically", x, y)


@pytest.mark.parametrize("seed", [1, 2])
def test_barriers_shuffles_and_votes_work_in_any_order(seed):
    y = blank()
    with shuffled(seed):
        run("cooperate", ramp(), y)
    x = np.arange(COUNT).reshape(2, 64)
    warp_sums = x.reshape(4, 32).sum(axis=1).repeat(32)
    neighbours = x.reshape(-1, 2)[:, ::-1].ravel()
    np.testing.assert_array_equal(y.get(), x[:, ::-1].ravel() + warp_sums + neighbours + 5 + 16)


def test_shuffling_changes_the_order_of_atomics_and_a_seed_repeats_it():
    x = cupy.asarray(np.random.default_rng(0).standard_normal(COUNT, np.float32))

    def total(seed):
        y = cupy.zeros(1, np.float32)
        with shuffled(seed):
            run("sum_atomically", x, y)
        return y.item()

    totals = [total(seed) for seed in range(8)]
    assert len(set(totals)) > 1
    assert totals == [total(seed) for seed in range(8)]
    np.testing.assert_allclose(totals, x.get().sum(), atol=1e-4)


def test_half_conversions_equal_numpy():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    ordered = np.unique(halves[np.isfinite(halves)]).astype(np.float32)
    ties = (ordered[1:] + ordered[:-1]) / 2
    floats = np.concatenate([ties, np.nextafter(ties, np.inf), [65520, -1e30, np.nan]], dtype="f")
    floats = np.resize(floats, 2**17)
    halves = np.resize(halves, floats.size)
    widened, narrowed = cupy.empty(floats.size, np.float32), cupy.empty(floats.size, np.float16)
    inputs = cupy.asarray(halves), cupy.asarray(floats)
    run("convert_halves", *inputs, widened, narrowed, grid=(floats.size // 64,))
    with np.errstate(over="ignore", invalid="ignore"):
        np.testing.assert_array_equal(widened.get(), halves.astype(np.float32))
        np.testing.assert_array_equal(narrowed.get(), floats.astype(np.float16))


def test_rounding_to_an_integer_saturates():
    x = cupy.asarray(np.array([-1.5, 2.5, 1e30, -np.inf, np.nan], np.float32))
    y = cupy.empty(5, np.int32)
    run("round_down", x, y, grid=(1,), block=(5,))
    assert y.tolist() == [-2, 2, 2**31 - 1, -(2**31), 0]
