"""Comparisons with peers beyond single float32 layers."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace

from benchmarks import targets
from benchmarks.contenders import PYTORCH
from benchmarks.report import Judged, Table, milliseconds
from benchmarks.run import Run
from benchmarks.sections import tables
from benchmarks.workloads import load

_TIME_IMPORT = """
import time, numpy
start = time.perf_counter()
import cupyops
print(time.perf_counter() - start)
"""


def overhead(run: Run) -> Iterator[Table]:
    """Time calls with next to no work, and the import."""
    if rows := run.compare("overhead", load("tiny"), ("forward",), (PYTORCH,)):
        table = tables.times("tiny", "Calls on tiny arrays", rows, unit="µs")
        target = f"target: under {targets.TINY_CALL_MICROSECONDS}"
        yield table._replace(title=Judged(str(table.title), target))
    if run.pattern.search("import"):
        command = [sys.executable, "-c", _TIME_IMPORT]
        seconds = min(float(subprocess.check_output(command)) for _ in range(2 * run.arena.rounds))
        title = Judged("Start-up", f"target: under {targets.IMPORT_MILLISECONDS} ms")
        body = [["`import cupyops`, after NumPy", milliseconds(seconds)]]
        yield Table("import", title, ["Statement", "ms"], body)


def float64(run: Run) -> Iterator[Table]:
    """Time the core layers in double precision."""
    workloads = [replace(workload, dtype="float64") for workload in load("core")]
    rows = run.compare("float64", workloads, ("forward", "train"), (PYTORCH,))
    yield from tables.times_by_mode("float64", "float64", rows, None)
