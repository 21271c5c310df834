"""How many threads the CPU kernels use."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import SupportsIndex

import numpy as np

from cupyops.cpu.simd.platform import has_openmp, openmp_threads

# OpenMP ends the process if it cannot start a thread, so absurd counts are refused.
MAX_THREADS = 1024
_FORKED_WITHOUT_EXEC = 0x40  # a bit of the flags in /proc/self/stat


def set_num_threads(n: SupportsIndex) -> None:
    """Set the number of threads that each CPU kernel may use, for the whole process.

    Results do not depend on it, and other users of OpenMP are not affected. A forked child always
    uses one thread, because its parent's OpenMP threads do not survive the fork.

    Parameters
    ----------
    n : int
        From 1 to 1024. The default is ``OMP_NUM_THREADS`` if that is set, and otherwise the number
        of cores that the process's affinity and cgroup quota allow. Until this function is called,
        a lower limit that threadpoolctl or another library gives OpenMP holds too.

    Examples
    --------
    >>> previous = cupyops.get_num_threads()
    >>> cupyops.set_num_threads(1)
    >>> cupyops.get_num_threads()
    1
    >>> cupyops.set_num_threads(previous)
    """
    global _requested
    if isinstance(n, bool) or not isinstance(n, int | np.integer):
        raise TypeError(f"set_num_threads: expected n to be an int, got {n!r}")
    if not 1 <= n <= MAX_THREADS:
        raise ValueError(f"set_num_threads: expected n from 1 to {MAX_THREADS}, got {n}")
    _requested = int(n)


def get_num_threads() -> int:
    """Return the number of threads that each CPU kernel may use.

    Returns
    -------
    int
        As set by `set_num_threads`; but 1 in a forked child, or in a build without OpenMP.

    Examples
    --------
    >>> cupyops.get_num_threads() >= 1
    True
    """
    if _single_threaded:
        return 1
    return min(_requested or min(_default, openmp_threads()), _local.limit)


@contextmanager
def limit_threads(n: int) -> Iterator[None]:
    """Use at most `n` threads in kernels called from this thread, inside a ``with`` block."""
    previous, _local.limit = _local.limit, n
    try:
        yield
    finally:
        _local.limit = previous


def default_threads() -> int:
    """Follow ``OMP_NUM_THREADS``, or else count the cores that this process may use."""
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if setting.isdecimal() and int(setting) > 0:
        return min(int(setting), MAX_THREADS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS, *cgroup_quotas())


def cgroup_quotas(root: str = "/") -> Iterator[int]:
    """Give the CPU quota, in whole cores, of each control group that holds this process."""
    for line in _read(root, "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        parts = group.split("/")
        for depth in range(1, len(parts) + 1):
            folder = os.path.join(root, "sys/fs/cgroup", controllers, *parts[:depth])
            with suppress(ValueError):  # no such file, or no quota
                quota, period = map(int, " ".join(_read(folder, name) for name in names).split())
                if quota > 0:
                    yield math.ceil(quota / period)


def _was_forked() -> bool:
    """Ask Linux, which also knows of a fork that came before this module was imported."""
    fields = _read("/proc/self/stat").rpartition(")")[2].split()
    return len(fields) > 6 and bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


def _read(*path: str) -> str:
    try:
        with open(os.path.join(*path), errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _after_fork() -> None:
    global _single_threaded
    _single_threaded = True


class _Local(threading.local):
    limit = MAX_THREADS


_local = _Local()
_default = default_threads()
_requested: int | None = None
_single_threaded = not has_openmp or _was_forked()
os.register_at_fork(after_in_child=_after_fork)
