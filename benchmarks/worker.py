"""What runs inside a contender's process. `arena` calls these functions from outside."""

import ctypes
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import contenders
from benchmarks.contenders import Contender, Step
from benchmarks.devices import median_seconds
from benchmarks.digest import Digest, digest
from benchmarks.floor import Work, count_work
from benchmarks.workloads import Workload

_QUIET_SECONDS = 0.02  # longer than a scheduler tick, at which other threads' time is counted
_PATIENCE_SECONDS = 5

_contender: Contender
_steps: dict[Workload, Step] = {}


def run_and_settle(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function, and return only once this process's idle threads have stopped spinning."""
    result = function(*args)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(_QUIET_SECONDS)
        if time.process_time() - used < _QUIET_SECONDS / 10:
            return result
    raise RuntimeError("idle threads never stop spinning; is OMP_WAIT_POLICY set to active?")


def start(name: str, gpu: bool, threads: int) -> dict[str, str]:
    """Become a contender, and give the versions of its packages."""
    global _contender
    _contender = contenders.create(name, gpu, threads)
    return _contender.versions


def prepare(workload: Workload, mode: str) -> tuple[list[Digest], Work] | None:
    """Set a workload up and run it once. Give None if the contender cannot."""
    step = _contender.prepare(workload, mode)
    if step is None:
        return None
    digests = [digest(_contender.to_numpy(result)) for result in step()]
    _steps[workload] = step
    return digests, count_work(workload, mode, [result.shape for result in digests])


def take_turn(workload: Workload, gpu: bool, budget: float) -> float:
    """Give the median time of a prepared workload."""
    return median_seconds(_steps[workload], gpu, budget)


def forget() -> None:
    """Free the prepared workloads."""
    _steps.clear()


def peak_bytes(workload: Workload, mode: str) -> int | None:
    """Give the most memory that one call holds beyond its operands."""
    return peak_during(_contender.prepare(workload, mode))


def peak_during(step: Step) -> int | None:
    """Give the most bytes by which a call grows this process. This needs Linux and glibc."""
    if platform.libc_ver()[0] != "glibc":
        return None
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # restarts the high-water mark
    before = _high_water_mark()
    step()
    return _high_water_mark() - before


def _high_water_mark() -> int:
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])
