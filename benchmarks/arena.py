"""Contenders in their own processes, checked against each other and then timed in turn."""

import multiprocessing
import os
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, NamedTuple

from benchmarks import worker
from benchmarks.contenders import OURS, PEERS, REFERENCE
from benchmarks.digest import Digest
from benchmarks.floor import Work
from benchmarks.tolerances import fault
from benchmarks.workloads import Workload


class Entry(NamedTuple):
    """One contender on one workload."""

    contender: str
    workload: Workload
    threads: int


class Timing(NamedTuple):
    """The best of an entry's median times, and the work that it did."""

    seconds: float
    work: Work


class Problem(NamedTuple):
    """Why an entry was not timed."""

    contender: str
    workload: str
    mode: str
    reason: str


class Arena:
    """Long-lived processes, started on first use, of which only one is ever running."""

    def __init__(self, gpu: bool, rounds: int, budget: float) -> None:
        self.gpu, self.rounds, self.budget = gpu, rounds, budget
        self.versions: dict[str, str] = {}
        self.problems: list[Problem] = []
        self.missing: dict[str, str] = {}  # why each peer that is not installed was left out
        self._spoiled: set[tuple[str, int]] = set()
        self._processes: dict[tuple[str, int], ProcessPoolExecutor] = {}

    def close(self) -> None:
        """End every process."""
        while self._processes:
            self._processes.popitem()[1].shutdown()

    def call(self, contender: str, threads: int, function: Callable[..., Any], *args: Any) -> Any:
        """Run a function in a contender's process, and wait until that is idle again."""
        key = contender, threads
        if key not in self._processes:
            # Thread pools read these as their library loads, before any code of ours can run.
            os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
            self._processes[key] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            try:
                self.versions |= self.call(*key, worker.start, contender, self.gpu, threads)
            except Exception:
                self._end(key)
                raise
        try:
            return self._processes[key].submit(worker.run_and_settle, function, *args).result()
        except BrokenExecutor:
            self._end(key)
            raise

    def race(self, entries: Iterable[Entry], mode: str) -> dict[Entry, Timing]:
        """Time the entries that can run and that give the right results."""
        prepared = {entry: found for entry in entries if (found := self._prepare(entry, mode))}
        digests = {entry: results for entry, (results, _) in prepared.items()}
        times: dict[Entry, list[float]] = {entry: [] for entry in self._right(digests, mode)}
        for _ in range(self.rounds):
            for entry, medians in times.items():
                medians.append(self._run(entry, worker.take_turn, self.gpu, self.budget))
        while self._spoiled:
            self._end(self._spoiled.pop())
        for process in self._processes.values():
            process.submit(worker.forget).result()
        return {entry: Timing(min(times[entry]), prepared[entry][1]) for entry in times}

    def _right(self, digests: dict[Entry, list[Digest]], mode: str) -> list[Entry]:
        """Hold each workload's results against its first peer's, or else against float64.

        In float16 the judge is always float64, since a peer may be far less exact than we promise.
        """
        right = []
        for workload in dict.fromkeys(entry.workload for entry in digests):
            entries = [entry for entry in digests if entry.workload == workload]
            judge = next((entry for entry in entries if entry.contender in PEERS), None)
            if judge and workload.dtype != "float16":
                expected = digests[judge]
            else:
                judge = entries[0]._replace(contender=REFERENCE)
                expected, _ = self._run(judge, worker.prepare, mode)
            for entry in entries:
                if reason := fault(
                    entry.contender, workload, digests[entry], expected, gpu=self.gpu
                ):
                    self._report(entry, mode, f"against {judge.contender}, {reason}")
                else:
                    right.append(entry)
        return right

    def _prepare(self, entry: Entry, mode: str) -> tuple[list[Digest], Work] | None:
        if entry.contender in self.missing:
            return None
        try:
            return self._run(entry, worker.prepare, mode)
        except ImportError as error:
            if entry.contender == OURS:
                raise
            self.missing[entry.contender] = str(error)
        except Exception as error:  # one library's fault, or crash, should not end the whole run
            self._report(entry, mode, f"{type(error).__name__}: {' '.join(str(error).split())}")
            if self.gpu:  # A kernel's fault, or a broken capture, would fail every later row.
                self._spoiled.add((entry.contender, entry.threads))
        return None

    def _run(self, entry: Entry, function: Callable[..., Any], *args: Any) -> Any:
        return self.call(entry.contender, entry.threads, function, entry.workload, *args)

    def _report(self, entry: Entry, mode: str, reason: str) -> None:
        self.problems.append(Problem(entry.contender, entry.workload.label, mode, reason))

    def _end(self, key: tuple[str, int]) -> None:
        if process := self._processes.pop(key, None):
            process.shutdown()
