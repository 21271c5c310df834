"""Max pooling through any window."""

import math

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cuda.pooling import maximum_tiles, scans
from cupyops.cuda.pooling.teams import (
    HEADERS,
    flattened,
    form_teams,
    merging_grid,
    partial_results,
)
from cupyops.cuda.pooling.views import Viewed, viewed
from cupyops.cuda.runtime.boundary import fills, store
from cupyops.cuda.runtime.indexing import by_width
from cupyops.cuda.runtime.launch import Kernel, blocks_for, variants
from cupyops.cuda.runtime.ordering import bits_type, encoding_of
from cupyops.cuda.runtime.planes import Stored, bundles, stage_beside, stored
from cupyops.cuda.runtime.plans import planned
from cupyops.cuda.runtime.window_axes import index_for, prepare

_FILES = (
    *HEADERS,
    *scans.HEADERS,
    "runtime/ordering.cuh",
    "pooling/maxima.cuh",
    "pooling/maximum.cu",
)
_VARIANTS = variants(Bits=[np.int8, np.int16, np.int32, np.int64])
_MAX_POOL = Kernel("max_pool", _FILES, _VARIANTS)
_MERGE_MAXIMA = Kernel("merge_maxima", _FILES, _VARIANTS)
_TOTAL_MAXIMA = Kernel("total_maxima", _FILES, _VARIANTS)
_SCAN_MAXIMA = Kernel("scan_maxima", _FILES, _VARIANTS)


@planned
def max_pool(x: Array, window: Window | AdaptiveWindow, y: Array) -> None:
    """Take each window's maximum."""
    max_pool_argmax(x, window, y, None)


@fills(2, channels_last=True)
def max_pool_argmax(
    x: Array, window: Window | AdaptiveWindow, y: Array, argmax: Array | None
) -> None:
    """Take each window's maximum and its flat index."""
    indices = stage_beside(argmax, y)
    planes = math.prod(x.shape[: -window.rank])
    target, places = stored(y, window.rank), stored(indices, window.rank).array
    if scans.has_long_windows(window) and not maximum_tiles.is_common(window):
        _scan(x, window, y, places)
    else:
        operands = (viewed(x, window.rank), window, planes, target, places)
        if not maximum_tiles.try_pool(*operands):
            _search(*operands)
    store(indices, argmax)


def _scan(x: Array, window: Window | AdaptiveWindow, y: Array, argmax: Array | None) -> None:
    index = scans.index_of_scans(x, window, y)
    state = np.dtype((np.promote_types(bits_type(x.dtype), index), 2))
    variant = {"Index": index, "Bits": bits_type(x.dtype)}
    choosing = scans.Reduction(_TOTAL_MAXIMA, _SCAN_MAXIMA, variant, encoding_of(x.dtype), state)
    scans.reduce_windows(choosing, x, window, y, by_width(argmax))


def _search(
    source: Viewed,
    window: Window | AdaptiveWindow,
    planes: int,
    target: Stored,
    argmax: Array | None,
) -> None:
    (x, view), (y, y_planes) = source, target
    window, shares = flattened(window), bundles(planes, view.abreast)
    team, count = form_teams(window, view, shares)
    index = index_for(window, count, y.size, view)
    variant = {"Index": index, "Bits": bits_type(x.dtype)}
    keys, places = (partial_results(y, team, dtype) for dtype in (f"i{max(x.itemsize, 4)}", index))
    elements, results = (x, view, encoding_of(x.dtype)), (y, *by_width(argmax))
    inputs = (*elements, prepare(window), team, shares, count, y_planes)
    _MAX_POOL(inputs, (keys, places, *results), grid=blocks_for(count), **variant)
    if keys is not None:
        merging = (*elements, keys, places, team, y.size, y_planes)
        _MERGE_MAXIMA(merging, results, grid=merging_grid(y, team), **variant)
