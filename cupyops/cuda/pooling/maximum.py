"""Max pooling through any window."""

import math

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, INTEGERS
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cuda.pooling import maximum_tiles
from cupyops.cuda.pooling.teams import (
    HEADERS,
    flattened,
    form_teams,
    merging_grid,
    partial_results,
    readable,
)
from cupyops.cuda.runtime.boundary import fills, store
from cupyops.cuda.runtime.indexing import by_width
from cupyops.cuda.runtime.launch import Kernel, blocks_for, variants
from cupyops.cuda.runtime.ordering import element_types
from cupyops.cuda.runtime.planes import Stored, bundles, loaded, stage_beside, stored
from cupyops.cuda.runtime.plans import planned
from cupyops.cuda.runtime.window_axes import index_for, prepare

_FILES = (*HEADERS, "runtime/ordering.cuh", "pooling/maximum.cu")
_VARIANTS = [
    variant | element_types(variant["T"])
    for variant in variants(T=FLOATS) + variants(T=INTEGERS, Index=[np.int64])
]
_MAX_POOL = Kernel("max_pool", _FILES, _VARIANTS)
_MERGE_MAXIMA = Kernel("merge_maxima", _FILES, _VARIANTS)


@planned
def max_pool(x: Array, window: Window | AdaptiveWindow, y: Array) -> None:
    """Take each window's maximum."""
    max_pool_argmax(x, window, y, None)


@fills(2, channels_last=True)
def max_pool_argmax(
    x: Array, window: Window | AdaptiveWindow, y: Array, argmax: Array | None
) -> None:
    """Take each window's maximum and its flat index."""
    planes = math.prod(x.shape[: -window.rank])
    source, target = loaded(x, window.rank), stored(y, window.rank)
    indices = stage_beside(argmax, y)
    operands = (source, window, planes, target, stored(indices, window.rank).array)
    if not maximum_tiles.try_pool(*operands):
        _search(*operands)
    store(indices, argmax)


def _search(
    source: Stored,
    window: Window | AdaptiveWindow,
    planes: int,
    target: Stored,
    argmax: Array | None,
) -> None:
    (x, x_planes), (y, y_planes) = source, target
    if x.dtype == np.bool_:
        x, y = x.view(np.uint8), y.view(np.uint8)
    window, shares = flattened(window), bundles(planes, x_planes.abreast)
    team, count = form_teams(window, x_planes, shares)
    index = index_for(window, count, y.size, x_planes) if x.dtype.kind == "f" else np.int64
    variant = {"Index": index, **element_types(x.dtype)}
    keys, places = (partial_results(y, team, dtype) for dtype in (f"i{max(x.itemsize, 4)}", index))
    results = (y, *by_width(argmax))
    inputs = (readable(x, team), x_planes, prepare(window), team, shares, count, y_planes)
    _MAX_POOL(inputs, (keys, places, *results), grid=blocks_for(count), **variant)
    if keys is not None:
        merging = (x, x_planes, keys, places, team, y.size, y_planes)
        _MERGE_MAXIMA(merging, results, grid=merging_grid(y, team), **variant)
