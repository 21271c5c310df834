"""What the command line chose, and the ways in which sections ask for timings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from benchmarks.arena import Arena, Entry
from benchmarks.contenders import NETWORK_PEERS, OURS, PEERS, is_worth_timing
from benchmarks.floor import Work, measure_rate
from benchmarks.report import quotient
from benchmarks.workloads import MODES, Workload

try:
    from tqdm import tqdm
except ImportError:  # a GPU machine may have nothing but CuPy and NumPy
    tqdm = None


class Row(NamedTuple):
    """The seconds that each contender took on one workload in one mode."""

    workload: Workload
    mode: str
    seconds: dict[str, float]
    work: Work

    @property
    def fastest_peer(self) -> str | None:
        """The quickest contender that is not ours, and does not use TF32."""
        return min(self.seconds.keys() & set(PEERS), key=self.seconds.get, default=None)

    def speedup(self, peer: str | None) -> float | None:
        """Give a peer's time over ours."""
        return quotient(self.seconds.get(peer), self.seconds.get(OURS))


@dataclass
class Run:
    """One run of the benchmark."""

    arena: Arena
    threads: int
    contenders: Sequence[str]
    modes: Sequence[str]
    pattern: re.Pattern[str]
    shrink: bool
    memory_format: str | None  # in place of each row's own

    @cached_property
    def rate(self) -> Work:
        """The machine's bandwidth and arithmetic rate, per second."""
        settings = self.arena.gpu, self.threads, self.arena.rounds, self.arena.budget
        return self.arena.call(OURS, self.threads, measure_rate, *settings)

    def select(
        self, title: str, workloads: Iterable[Workload], modes: Sequence[str] = MODES
    ) -> Iterator[tuple[Workload, str]]:
        """Go through those of some workloads and modes that were chosen, showing progress."""
        chosen = [
            (self._adjusted(workload), mode)
            for workload in workloads
            if self.pattern.search(workload.name) or self.pattern.fullmatch(workload.family)
            for mode in workload.modes
            if mode in modes and mode in self.modes
        ]
        if tqdm is None:
            yield from chosen
            return
        bar = tqdm(chosen, title, leave=False, unit="row")
        for workload, mode in bar:
            bar.set_postfix_str(f"{workload.name} {mode}")
            yield workload, mode

    def _adjusted(self, workload: Workload) -> Workload:
        workload = replace(workload, memory_format=self.memory_format or workload.memory_format)
        return workload.shrunk() if self.shrink else workload

    def compare(
        self,
        title: str,
        workloads: Iterable[Workload],
        modes: Sequence[str] = MODES,
        rivals: Sequence[str] = NETWORK_PEERS,
    ) -> list[Row]:
        """Race cupyops against those of `rivals` that were chosen, on each workload."""
        rows = []
        for workload, mode in self.select(title, workloads, modes):
            chosen = (name for name in rivals if name in self.contenders)
            names = [OURS, *(name for name in chosen if is_worth_timing(name, workload))]
            timings = self.arena.race([Entry(name, workload, self.threads) for name in names], mode)
            if timings:
                seconds = {entry.contender: timing.seconds for entry, timing in timings.items()}
                rows.append(Row(workload, mode, seconds, next(iter(timings.values())).work))
        return rows

    def ours(self, mode: str, *cases: tuple[Workload, int]) -> list[float | None]:
        """Race cupyops against itself, giving the seconds of each (workload, threads)."""
        entries = [Entry(OURS, *case) for case in cases]
        timings = self.arena.race(entries, mode)
        return [timings[entry].seconds if entry in timings else None for entry in entries]
