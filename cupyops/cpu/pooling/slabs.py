"""Large float16 planes, cut into slabs whose float32 copies stay in cache."""

import math
from collections.abc import Iterator
from typing import Any

from cupyops.core.arrays import Array
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cpu.runtime import slabs


def by_planes(rank: int, *arrays: Array | None) -> Iterator[list[Array | None]]:
    """Give the same few whole planes of each array at a time, or all if they are not C-ordered."""
    present = [array for array in arrays if array is not None]
    if not all(array.flags.c_contiguous for array in present):
        yield list(arrays)
        return
    planes = math.prod(present[0].shape[:-rank])
    step = max(slabs.SLAB_ELEMENTS * planes // sum(array.size for array in present), 1)
    stacks = [None if array is None else _stacked(array, rank) for array in arrays]
    for first in range(0, planes, step):
        yield [None if stack is None else stack[first : first + step] for stack in stacks]


def by_windows(
    window: Window | AdaptiveWindow, x: Array, y: Array, argmax: Array | None = None
) -> Iterator[tuple[Any, ...]]:
    """Give each slab's window, x, y and argmax. Indices and adaptive windows need whole planes."""
    rank = window.rank
    for planes, pooled, indices in by_planes(rank, x, y, argmax):
        assert planes is not None
        assert pooled is not None
        if isinstance(window, Window) and argmax is None and planes.shape[:-rank] == (1, 1):
            for part, inputs, outputs in slabs.by_outputs(window, 1, 1, 1):
                yield part, planes[inputs], pooled[outputs], None
        else:
            yield window, planes, pooled, indices


def _stacked(array: Array, rank: int) -> Array:
    stack: Array = array.reshape(-1, 1, *array.shape[-rank:])
    return stack
