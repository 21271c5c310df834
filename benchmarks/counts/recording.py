"""Running a row on the stand-in for CuPy, and recording what it asks of the GPU.

Rows run at their full size, so plans and kernels are the real ones. The host cannot afford every
block, so it counts a random sample of each launch's, and skips the rest where it can.
"""

import ctypes
import functools
import math
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import cupyops
from benchmarks.contenders.ours import Cupyops
from benchmarks.counts.rows import Row
from benchmarks.workloads import Workload
from benchmarks.workloads.operands import operands
from tests.cuda import spying, standin
from tests.cuda.host import counting, runner
from tests.cuda.standin.devices import Allocation

# A launch's sample ends with the block that brings it to this many accesses.
SAMPLED_ACCESSES = 500_000
NOISE_LENGTH = 65_537


class Launch(NamedTuple):
    """One of our kernels, and the counts of its sample."""

    source: str
    name: str
    threads: int  # in a block
    counts: counting.Counts


@dataclass
class Recording:
    """One call. `temporary_bytes` is the most that it holds at once, less what it returns."""

    launches: list[Launch] = field(default_factory=list)
    routines: int = 0
    products: int = 0
    temporary_bytes: int = 0


def record(row: Row, like: Recording | None = None) -> Recording:
    """Run a row. To be `like` an earlier recording is to count the same blocks, on other data."""
    sys.modules["cupy"] = standin.cupy
    seed, recording = int(like is not None), Recording()
    # Skipped kernels can check nothing. The call that is counted has the default settings.
    with _launching(_skip), cupyops.using_config("check_values", False):
        step = _Library(row.workload, seed).prepare(row.workload, row.mode)
        step()  # Weights are packed, and kernels are tried, on first use.
    earlier = iter(like.launches if like else ())

    def sample(source: str, name: str, grid: Any, block: Any, arguments: list[Any]) -> None:
        twin = next(earlier, None)
        limit = {"blocks": twin.counts.blocks} if twin else {"accesses": SAMPLED_ACCESSES}
        outputs = _outputs(source, name, arguments)
        # Integers may be indices or tables, by which a later kernel finds its addresses.
        finish = any(output.array.dtype.kind != "f" for output in outputs)
        counts = counting.count(source, name, grid, block, arguments, finish=finish, **limit)
        recording.launches.append(Launch(source, name, math.prod(block), counts))
        for output in outputs:
            if not finish and counts.blocks < counts.all_blocks:
                _fill_with_noise(output.array, seed)
            _mark_written(output)

    with _launching(sample), _library_calls(recording), _memory_in_use() as memory:
        results = step()
        recording.temporary_bytes = memory.peak - memory.held
    del results
    return recording


class _Library(Cupyops):
    """cupyops on the stand-in, with operands drawn from `seed`."""

    def __init__(self, workload: Workload, seed: int) -> None:
        super().__init__(gpu=False, threads=1)
        self.xp, self._seed = standin.cupy, seed
        self._operands = _drawn(workload, seed)

    def put(self, array: np.ndarray, name: str) -> Any:
        own = self._operands[name] if name in self._operands else np.roll(array, self._seed)
        return super().put(own, name)


_drawn = functools.lru_cache(maxsize=2)(operands)


def _launching(launch: Callable[..., None]) -> Any:
    return mock.patch.object(runner, "launch", launch)


def _skip(source: str, name: str, grid: Any, block: Any, arguments: list[Any]) -> None:
    for output in _outputs(source, name, arguments):
        output.array.fill(0)
        _mark_written(output)


def _outputs(source: str, name: str, arguments: list[Any]) -> list[runner.Buffer]:
    parameters = runner.Entry.in_dll(counting.load(source).library, f"entry_{name}").parameters
    pairs = zip(arguments, parameters, strict=False)
    return [x for x, parameter in pairs if isinstance(x, runner.Buffer) and not parameter.is_const]


def _mark_written(output: runner.Buffer) -> None:
    if output.written is not None:
        ctypes.memset(output.written, 1, output.array.nbytes)


def _fill_with_noise(array: np.ndarray, seed: int) -> None:
    """Stand in for the values of the blocks that were skipped."""
    noise = np.random.default_rng(seed).standard_normal(NOISE_LENGTH).astype(array.dtype)
    flat = array.reshape(-1)
    for start in range(0, flat.size, NOISE_LENGTH):
        flat[start : start + NOISE_LENGTH] = noise[: flat.size - start]


@contextmanager
def _library_calls(recording: Recording) -> Iterator[None]:
    """Count cuBLAS's products, and the routines for which CuPy launches something."""
    cupy, fills = standin.cupy, []

    def counted(create: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments, **options: fills.append(create) or create(*arguments, **options)

    creators = {name: counted(getattr(cupy, name)) for name in ("zeros", "full")}
    with spying.cupy_routines() as routines, mock.patch.multiple(cupy, **creators):
        yield
    recording.products = sum(routine.name == "matmul" for routine in routines)
    recording.routines = len(routines) + len(fills) - recording.products


@dataclass
class _Memory:
    held: int = 0
    peak: int = 0

    def change(self, size: int) -> None:
        self.held += size
        self.peak = max(self.peak, self.held)


@contextmanager
def _memory_in_use() -> Iterator[_Memory]:
    memory, allocate = _Memory(), Allocation.__init__

    def tracked(allocation: Allocation, size: int, **options: Any) -> None:
        allocate(allocation, size, **options)
        memory.change(size)
        weakref.finalize(allocation, memory.change, -size)

    with mock.patch.object(Allocation, "__init__", tracked):
        yield memory
