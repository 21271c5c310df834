"""Average pooling through any window, and its transpose."""

import math
from typing import NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, working_dtype
from cupyops.core.geometry import Average
from cupyops.cuda.pooling.teams import form_teams, partial_results
from cupyops.cuda.runtime.boundary import empty, fills
from cupyops.cuda.runtime.launch import Kernel, blocks_for, variants
from cupyops.cuda.runtime.window_axes import HEADERS, bundles, index_for, prepare

_FILES = (*HEADERS, "pooling/teams.cuh", "pooling/average.cu")
_AVG_POOL = Kernel("avg_pool", _FILES, variants(T=FLOATS))
_MERGE_AVERAGES = Kernel("merge_averages", _FILES, variants(T=FLOATS))
_WINDOW_WEIGHTS = Kernel("window_weights", _FILES, variants(T=FLOATS))
_AVG_POOL_TRANSPOSE = Kernel("avg_pool_transpose", _FILES, variants(T=FLOATS))


class Counting(NamedTuple):
    """What an average divides by."""

    divisor: float
    padding: bool


@fills(1)
def avg_pool(x: Array, average: Average, y: Array) -> None:
    """Average each window."""
    window, counting = average.window, _counting(average)
    windows, planes = prepare(window), math.prod(x.shape[: -window.rank])
    team, count = form_teams(window, planes)
    variant = {"T": x.dtype, "Index": index_for(window, count, y.size)}
    parts = partial_results(y, team, working_dtype(x.dtype))
    inputs = (x, windows, team, planes, count, counting)
    _AVG_POOL(inputs, (parts, y), grid=blocks_for(count), **variant)
    if parts is not None:
        _MERGE_AVERAGES((parts, windows, team, y.size, counting), (y,), grid=y.size, **variant)


@fills(1)
def avg_pool_transpose(gy: Array, average: Average, gx: Array) -> None:
    """Spread each element of `gy` over its window."""
    window = average.window
    windows, planes = prepare(window), math.prod(gy.shape[: -window.rank])
    count = bundles(planes) * windows.inputs
    variant = {"T": gy.dtype, "Index": index_for(window, count, planes)}
    weights = empty(gy, (windows.outputs,), working_dtype(gy.dtype))
    grid = blocks_for(weights.size)
    _WINDOW_WEIGHTS((windows, _counting(average)), (weights,), grid=grid, **variant)
    inputs = (gy, weights, windows, planes, count)
    _AVG_POOL_TRANSPOSE(inputs, (gx,), grid=blocks_for(count), **variant)


def _counting(average: Average) -> Counting:
    return Counting(float(average.divisor or 0), average.count_padding)
