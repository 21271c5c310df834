"""Average pooling through any window, and its transpose."""

import math
from typing import NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, working_dtype
from cupyops.core.geometry import Average
from cupyops.cuda.pooling import scans
from cupyops.cuda.pooling.teams import (
    HEADERS,
    flattened,
    form_teams,
    is_global,
    merging_grid,
    partial_results,
)
from cupyops.cuda.pooling.views import viewed
from cupyops.cuda.runtime.boundary import empty, fills
from cupyops.cuda.runtime.indexing import WARP, divisor, scratch_bytes
from cupyops.cuda.runtime.launch import Kernel, blocks_for, variants
from cupyops.cuda.runtime.planes import bundles, stored
from cupyops.cuda.runtime.window_axes import index_for, prepare

_FILES = (*HEADERS, *scans.HEADERS, "pooling/average.cu")
_AVG_POOL = Kernel("avg_pool", _FILES, variants(T=FLOATS))
_MERGE_AVERAGES = Kernel("merge_averages", _FILES, variants(T=FLOATS))
_AVERAGE_SMALL_PLANES = Kernel("average_small_planes", _FILES, variants(T=FLOATS))
_WINDOW_WEIGHTS = Kernel("window_weights", _FILES, variants(T=FLOATS))
_AVG_POOL_TRANSPOSE = Kernel("avg_pool_transpose", _FILES, variants(T=FLOATS))
_TOTAL_AVERAGES = Kernel("total_averages", _FILES, variants(T=FLOATS))
_SCAN_AVERAGES = Kernel("scan_averages", _FILES, variants(T=FLOATS))

# With fewer pixels a block would have idle threads, and with more a team reads long enough runs.
SMALL_PLANES = range(8, 128)


class Counting(NamedTuple):
    """What an average divides by."""

    divisor: float
    padding: bool


@fills(1, channels_last=True)
def avg_pool(x: Array, average: Average, y: Array) -> None:
    """Average each window."""
    if scans.has_long_windows(average.window):
        _scan(x, average, y, transposed=False)
        return
    window, counting = flattened(average.window), _counting(average)
    windows, planes = prepare(window), math.prod(x.shape[: -window.rank])
    source, target = viewed(x, window.rank), stored(y, window.rank)
    if is_global(window) and source.view.abreast == 1 and windows.inputs in SMALL_PLANES:
        cells = counting.divisor or float(windows.inputs)
        whole = (*source, divisor(windows.inputs), planes, cells)
        _AVERAGE_SMALL_PLANES(whole, (target.array,), grid=blocks_for(planes, WARP), T=x.dtype)
        return
    shares = bundles(planes, source.view.abreast)
    team, count = form_teams(window, source.view, shares)
    variant = {"T": x.dtype, "Index": index_for(window, count, y.size, source.view)}
    parts = partial_results(y, team, working_dtype(x.dtype))
    inputs = (*source, windows, team, shares, count, counting, target.planes)
    _AVG_POOL(inputs, (parts, target.array), grid=blocks_for(count), **variant)
    if parts is not None:
        merging = (parts, windows, team, y.size, counting, target.planes)
        _MERGE_AVERAGES(merging, (target.array,), grid=merging_grid(y, team), **variant)


@fills(1, channels_last=True)
def avg_pool_transpose(gy: Array, average: Average, gx: Array) -> None:
    """Spread each element of `gy` over its window."""
    window, counting = average.window, _counting(average)
    if scans.has_many_readers(window):
        _scan(gy, average, gx, transposed=True)
        return
    windows, planes = prepare(window), math.prod(gy.shape[: -window.rank])
    source, target = viewed(gy, window.rank), stored(gx, window.rank)
    shares = bundles(planes, target.planes.abreast)
    count = shares.threads * windows.inputs
    index = index_for(window, count, planes, source.view, target.planes)
    variant = {"T": gy.dtype, "Index": index}
    weights, dtype = None, working_dtype(gy.dtype)
    if windows.outputs * dtype.itemsize <= scratch_bytes(gx):
        weights = empty(gy, (windows.outputs,), dtype)
        _WINDOW_WEIGHTS((windows, counting), (weights,), grid=blocks_for(weights.size), **variant)
    inputs = (*source, weights, windows, counting, shares, count, target.planes)
    _AVG_POOL_TRANSPOSE(inputs, (target.array,), grid=blocks_for(count), **variant)


def _scan(x: Array, average: Average, y: Array, *, transposed: bool) -> None:
    variant = {"T": x.dtype, "Index": scans.index_of_scans(x, average.window, y)}
    averaging = scans.Reduction(
        _TOTAL_AVERAGES, _SCAN_AVERAGES, variant, _counting(average), working_dtype(x.dtype)
    )
    scans.reduce_windows(averaging, x, average.window, y, transposed=transposed)


def _counting(average: Average) -> Counting:
    return Counting(float(average.divisor or 0), average.count_padding)
