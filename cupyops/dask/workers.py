"""The threads and the memory that a task may use."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cupyops.cpu.runtime import buffers
from cupyops.cpu.runtime.threads import limit_threads

_IDLE_SHARE = 16  # The cache of freed buffers may hold a worker's memory limit over this.
_MOST_IDLE_BYTES = 1 << 30


@contextmanager
def within_share() -> Iterator[None]:
    """Keep the kernels of one task within what Dask has given it."""
    if limit := _memory_limit():
        _bound_idle_memory(limit)
    with limit_threads(1):  # Dask already runs a task on every core.
        yield


def _memory_limit() -> int | None:
    """Give the limit of the cluster's worker that runs this task, if there is one."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        limit: int | None = distributed.get_worker().memory_manager.memory_limit
    except (AttributeError, ValueError):  # Another thread may still be importing it.
        return None
    return limit


@functools.lru_cache(1)
def _bound_idle_memory(limit: int) -> None:
    """Let spilling free memory. If the cache kept it, the worker would be paused or killed."""
    buffers.configure(min(limit // _IDLE_SHARE, _MOST_IDLE_BYTES))
