"""Average pooling through any window, and its transpose."""

import math
from typing import NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, working_dtype
from cupyops.core.geometry import Average
from cupyops.cuda.pooling.teams import (
    HEADERS,
    flattened,
    form_teams,
    is_global,
    merging_grid,
    partial_results,
    readable,
)
from cupyops.cuda.runtime.boundary import empty, fills
from cupyops.cuda.runtime.indexing import WARP, divisor
from cupyops.cuda.runtime.launch import Kernel, blocks_for, variants
from cupyops.cuda.runtime.planes import bundles, loaded, stored
from cupyops.cuda.runtime.window_axes import index_for, prepare

_FILES = (*HEADERS, "pooling/average.cu")
_AVG_POOL = Kernel("avg_pool", _FILES, variants(T=FLOATS))
_MERGE_AVERAGES = Kernel("merge_averages", _FILES, variants(T=FLOATS))
_AVERAGE_SMALL_PLANES = Kernel("average_small_planes", _FILES, variants(T=FLOATS))
_WINDOW_WEIGHTS = Kernel("window_weights", _FILES, variants(T=FLOATS))
_AVG_POOL_TRANSPOSE = Kernel("avg_pool_transpose", _FILES, variants(T=FLOATS))

# With fewer pixels a block would have idle threads, and with more a team reads long enough runs.
SMALL_PLANES = range(8, 128)


class Counting(NamedTuple):
    """What an average divides by."""

    divisor: float
    padding: bool


@fills(1, channels_last=True)
def avg_pool(x: Array, average: Average, y: Array) -> None:
    """Average each window."""
    window, counting = flattened(average.window), _counting(average)
    windows, planes = prepare(window), math.prod(x.shape[: -window.rank])
    source, target = loaded(x, window.rank), stored(y, window.rank)
    if is_global(window) and source.planes.abreast == 1 and windows.inputs in SMALL_PLANES:
        cells = counting.divisor or float(windows.inputs)
        whole = (source.array, divisor(windows.inputs), planes, cells)
        _AVERAGE_SMALL_PLANES(whole, (target.array,), grid=blocks_for(planes, WARP), T=x.dtype)
        return
    shares = bundles(planes, source.planes.abreast)
    team, count = form_teams(window, source.planes, shares)
    variant = {"T": x.dtype, "Index": index_for(window, count, y.size, source.planes)}
    parts = partial_results(y, team, working_dtype(x.dtype))
    inputs = (
        readable(source.array, team),
        source.planes,
        windows,
        team,
        shares,
        count,
        counting,
        target.planes,
    )
    _AVG_POOL(inputs, (parts, target.array), grid=blocks_for(count), **variant)
    if parts is not None:
        merging = (parts, windows, team, y.size, counting, target.planes)
        _MERGE_AVERAGES(merging, (target.array,), grid=merging_grid(y, team), **variant)


@fills(1, channels_last=True)
def avg_pool_transpose(gy: Array, average: Average, gx: Array) -> None:
    """Spread each element of `gy` over its window."""
    window = average.window
    windows, planes = prepare(window), math.prod(gy.shape[: -window.rank])
    source, target = stored(gy, window.rank), stored(gx, window.rank)
    shares = bundles(planes, target.planes.abreast)
    count = shares.threads * windows.inputs
    index = index_for(window, count, planes, source.planes, target.planes)
    variant = {"T": gy.dtype, "Index": index}
    weights = empty(gy, (windows.outputs,), working_dtype(gy.dtype))
    grid = blocks_for(weights.size)
    _WINDOW_WEIGHTS((windows, _counting(average)), (weights,), grid=grid, **variant)
    inputs = (*source, weights, windows, shares, count, target.planes)
    _AVG_POOL_TRANSPOSE(inputs, (target.array,), grid=blocks_for(count), **variant)


def _counting(average: Average) -> Counting:
    return Counting(float(average.divisor or 0), average.count_padding)
