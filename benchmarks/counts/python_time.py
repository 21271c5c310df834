"""The time that a warm call spends in Python, against a CuPy that does no work."""

import itertools
import multiprocessing
import timeit
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import cupyops
from benchmarks.contenders.ours import Cupyops
from benchmarks.counts import idle_cupy
from benchmarks.counts.rows import Row
from benchmarks.workloads import load

# Their forward calls should take, as a geometric mean, at most `TARGET` times the yardstick's.
HEADLINE = (
    "^\\w+ (pool-resnet-stem|gconv-csn|conv-3x3|conv-1x1|dcn-resnet|roialign-box) "
    "float32 contiguous forward"
)
TARGET = 2
YARDSTICK = "tiny-max-pool"
ROUNDS, CALLS = 25, 20


class Timing(NamedTuple):
    """The seconds of a call, and those of the yardstick on the CPU at the same time."""

    seconds: float
    yardstick: float

    @property
    def ratio(self) -> float:
        """How many times the yardstick's time it takes."""
        return self.seconds / self.yardstick


def time_rows(rows: Sequence[Row], rounds: int = ROUNDS) -> dict[Row, Timing]:
    """Time rows in a fresh process, since cupyops keeps the first CuPy that it meets."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return dict(zip(rows, process.map(_time, rows, itertools.repeat(rounds)), strict=True))


def _time(row: Row, rounds: int) -> Timing:
    cpu, gpu = (Cupyops(gpu=False, threads=1) for _ in range(2))
    gpu.xp = idle_cupy.install()
    tiny = next(workload for workload in load("tiny") if workload.name == YARDSTICK)
    with cupyops.using_config("check_values", False):
        steps = (gpu.prepare(*row), cpu.prepare(tiny, "forward"))
        # Taking turns, the two meet the same load. The best round is a warm one.
        times = [[timeit.timeit(step, number=CALLS) for step in steps] for _ in range(rounds)]
    return Timing(*(min(seconds) / CALLS for seconds in zip(*times, strict=True)))
