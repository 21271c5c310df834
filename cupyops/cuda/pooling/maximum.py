"""Max pooling through any window."""

import math

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, INTEGERS
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cuda.pooling import maximum_tiles
from cupyops.cuda.pooling.teams import form_teams, partial_results
from cupyops.cuda.runtime.boundary import fills, load
from cupyops.cuda.runtime.indexing import by_width
from cupyops.cuda.runtime.launch import Kernel, blocks_for, variants
from cupyops.cuda.runtime.ordering import element_types
from cupyops.cuda.runtime.window_axes import HEADERS, index_for, prepare

_FILES = (*HEADERS, "pooling/teams.cuh", "runtime/ordering.cuh", "pooling/maximum.cu")
_VARIANTS = [
    variant | element_types(variant["T"])
    for variant in variants(T=FLOATS) + variants(T=INTEGERS, Index=[np.int64])
]
_MAX_POOL = Kernel("max_pool", _FILES, _VARIANTS)
_MERGE_MAXIMA = Kernel("merge_maxima", _FILES, _VARIANTS)


def max_pool(x: Array, window: Window | AdaptiveWindow, y: Array) -> None:
    """Take each window's maximum."""
    max_pool_argmax(x, window, y, None)


@fills(2)
def max_pool_argmax(
    x: Array, window: Window | AdaptiveWindow, y: Array, argmax: Array | None
) -> None:
    """Take each window's maximum and its flat index."""
    planes = math.prod(x.shape[: -window.rank])
    if maximum_tiles.try_pool(x, window, planes, y, argmax):
        return
    x = load(x)
    if x.dtype == np.bool_:
        x, y = x.view(np.uint8), y.view(np.uint8)
    windows = prepare(window)
    team, count = form_teams(window, planes)
    index = index_for(window, count, y.size) if x.dtype.kind == "f" else np.int64
    variant = {"Index": index, **element_types(x.dtype)}
    parts = partial_results(y, team, index)
    results = (y, *by_width(argmax))
    inputs = (x, windows, team, planes, count)
    _MAX_POOL(inputs, (parts, *results), grid=blocks_for(count), **variant)
    if parts is not None:
        _MERGE_MAXIMA((x, parts, windows, team, y.size), results, grid=y.size, **variant)
