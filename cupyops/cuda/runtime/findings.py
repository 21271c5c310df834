"""Searching an array's values on the GPU, while the host goes on queueing work."""

from collections.abc import Callable

import cupy
import numpy as np

from cupyops.core.arrays import Array


def start_search(
    search: Callable[[Array], None], count: int, beside: Array
) -> Callable[[], int | None]:
    """Queue a search of `count` items, and give a function that waits for the first one found.

    ``search(from_end)`` raises that int64, which starts at zero, to ``count - i`` for each item
    ``i`` that it finds. The function waits for no later work. It must be called, since the copy
    to the host needs its memory until then.
    """
    with beside.device:
        from_end = cupy.zeros((1,), np.int64)
        search(from_end)
        # A copy to memory that is not pinned would wait for the stream.
        pinned = cupy.cuda.alloc_pinned_memory(from_end.nbytes)
        answer = from_end.get(out=np.frombuffer(pinned, np.int64, 1), blocking=False)
        copied = cupy.cuda.Event(disable_timing=True)
        copied.record()

    def wait() -> int | None:
        copied.synchronize()
        distance = int(answer[0])
        return count - distance if distance else None

    return wait
