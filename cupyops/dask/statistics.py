"""Statistics that span chunks: a summary of each, merged in a tree."""

from collections.abc import Callable, Collection
from functools import partial, reduce
from itertools import product
from typing import TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize

from cupyops.core.arrays import Array, on_device
from cupyops.core.geometry import Shape
from cupyops.dask.graph import Kernel, map_chunks
from cupyops.dask.layers import Index, Task, of_objects

_FAN_IN = 27  # about how many summaries one task merges

Merge: TypeAlias = Callable[[Array, Array], Array]


def summarized(
    function: str, summarize: Kernel, merge: Merge, input: da.Array, axes: Collection[int]
) -> da.Array:
    """Give a grid with one summary for all the chunks along `axes`, as an operand of `map_chunks`.

    The tree is fixed, so the result does not depend on the scheduler. An empty chunk's summary may
    be None.
    """
    summaries = map_chunks(function, summarize, input)
    while divided := [axis for axis in axes if summaries.numblocks[axis] > 1]:
        fan_in, grid = max(round(_FAN_IN ** (1 / len(divided))), 2), summaries.numblocks
        steps = tuple(fan_in if axis in divided else 1 for axis in range(input.ndim))
        summaries = of_objects(
            f"{function}-merge-{tokenize(summaries, steps)}",
            partial(_merge_task, merge, summaries.name, grid, steps),
            tuple(-(-count // step) for count, step in zip(grid, steps, strict=True)),
            [summaries],
        )
    return summaries


def _merge_task(merge: Merge, name: str, grid: Shape, steps: Shape, index: Index) -> Task:
    spans = zip(grid, steps, index, strict=True)
    ranges = [range(count)[i * step : (i + 1) * step] for count, step, i in spans]
    return (partial(_merged, merge), *product([name], *ranges))


def _merged(merge: Merge, *summaries: Array | None) -> Array | None:
    present = [summary for summary in summaries if summary is not None]
    if not present:
        return None
    with on_device(present[0]), np.errstate(all="ignore"):
        return reduce(merge, present)
