"""Max and average pooling through any window."""

import math
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import AdaptiveWindow, Average, Shape, Window, input_shape, output_shape
from cupyops.cuda.pooling import maximum_tiles
from cupyops.cuda.runtime.common import FULL_CARD, WARP, by_width, sum_type
from cupyops.cuda.runtime.launch import FLOATS, Kernel, blocks_for, contiguous, empty, variants
from cupyops.cuda.runtime.ordering import element_types
from cupyops.cuda.runtime.window_axes import HEADERS, Axis, bundles, index_for, prepare

# Fewer taps than this to a thread would not pay for the shuffles that merge a team.
_MIN_TAPS_PER_THREAD = 4

_INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
_MAX_FILES = (*HEADERS, "pooling/teams.cuh", "runtime/ordering.cuh", "pooling/maximum.cu")
_MAX_VARIANTS = [
    variant | element_types(variant["T"])
    for variant in variants(T=FLOATS) + variants(T=_INTEGERS, Index=[np.int64])
]
_MAX_POOL = Kernel("max_pool", _MAX_FILES, _MAX_VARIANTS)
_MERGE_MAXIMA = Kernel("merge_maxima", _MAX_FILES, _MAX_VARIANTS)

_AVG_FILES = (*HEADERS, "pooling/teams.cuh", "pooling/average.cu")
_AVG_POOL = Kernel("avg_pool", _AVG_FILES, variants(T=FLOATS))
_MERGE_AVERAGES = Kernel("merge_averages", _AVG_FILES, variants(T=FLOATS))
_WINDOW_WEIGHTS = Kernel("window_weights", _AVG_FILES, variants(T=FLOATS))
_AVG_POOL_TRANSPOSE = Kernel("avg_pool_transpose", _AVG_FILES, variants(T=FLOATS))


class Team(NamedTuple):
    """The threads that share a window: along each axis, two to the power of this many."""

    z: int
    y: int
    x: int


class Counting(NamedTuple):
    """What an average divides by."""

    divisor: float
    padding: bool


def max_pool(x: Array, window: Window | AdaptiveWindow) -> Array:
    """Take each window's maximum."""
    y = empty(x, _leading(x, window) + output_shape(window))
    _find_maxima(x, window, y, None)
    return y


def max_pool_argmax(x: Array, window: Window | AdaptiveWindow) -> tuple[Array, Array]:
    """Take each window's maximum and its flat index."""
    y = empty(x, _leading(x, window) + output_shape(window))
    argmax = empty(x, y.shape, np.int32 if math.prod(window.input) < 2**31 else np.int64)
    _find_maxima(x, window, y, argmax)
    return y, argmax


def avg_pool(x: Array, average: Average) -> Array:
    """Average each window."""
    window, counting = average.window, _counting(average)
    y = empty(x, _leading(x, window) + output_shape(window))
    windows, planes = prepare(window), math.prod(_leading(x, window))
    team, count = _form_teams(window, planes)
    variant = {"T": x.dtype, "Index": index_for(window, count, y.size)}
    parts = _parts(y, team, sum_type(x.dtype))
    inputs = (x, windows, team, planes, count, counting)
    _AVG_POOL(inputs, (parts, y), grid=blocks_for(count), **variant)
    if parts is not None:
        _MERGE_AVERAGES((parts, windows, team, y.size, counting), (y,), grid=y.size, **variant)
    return y


def avg_pool_transpose(gy: Array, average: Average) -> Array:
    """Spread each element of `gy` over its window."""
    window = average.window
    gx = empty(gy, _leading(gy, window) + input_shape(window))
    if gx.size == 0:
        return gx
    windows, planes = prepare(window), math.prod(_leading(gy, window))
    count = bundles(planes) * windows.inputs
    variant = {"T": gy.dtype, "Index": index_for(window, count, planes)}
    weights = empty(gy, (windows.outputs,), sum_type(gy.dtype))
    grid = blocks_for(weights.size)
    _WINDOW_WEIGHTS((windows, _counting(average)), (weights,), grid=grid, **variant)
    inputs = (gy, weights, windows, planes, count)
    _AVG_POOL_TRANSPOSE(inputs, (gx,), grid=blocks_for(count), **variant)
    return gx


def _find_maxima(x: Array, window: Window | AdaptiveWindow, y: Array, argmax: Array | None) -> None:
    planes = math.prod(_leading(x, window))
    if y.size == 0 or maximum_tiles.try_pool(x, window, planes, y, argmax):
        return
    x = contiguous(x)
    if x.dtype == np.bool_:
        x, y = x.view(np.uint8), y.view(np.uint8)
    windows = prepare(window)
    team, count = _form_teams(window, planes)
    index = index_for(window, count, y.size) if x.dtype.kind == "f" else np.int64
    variant = {"Index": index, **element_types(x.dtype)}
    parts = _parts(y, team, index)
    results = (y, *by_width(argmax))
    inputs = (x, windows, team, planes, count)
    _MAX_POOL(inputs, (parts, *results), grid=blocks_for(count), **variant)
    if parts is not None:
        _MERGE_MAXIMA((x, parts, windows, team, y.size), results, grid=y.size, **variant)


def _form_teams(window: Window | AdaptiveWindow, planes: int) -> tuple[Team, int]:
    """Give the smallest team that fills the card and reads in runs, and all teams' threads."""
    windows = prepare(window)
    teams = bundles(planes) * windows.outputs
    z, y, x = map(_most_taps, windows[:3])
    # Threads whose windows lie far apart would each read from a cache line of their own.
    spacing = windows.x.input.value // max(windows.x.output.value, 1)
    size = max(FULL_CARD // max(teams, 1), min(spacing, WARP) if spacing > 4 else 1)
    bits = max(min(size, z * y * x // _MIN_TAPS_PER_THREAD), 1).bit_length() - 1
    along_x = min(bits, (x - 1).bit_length())
    along_y = min(bits - along_x, (y - 1).bit_length())
    return Team(bits - along_x - along_y, along_y, along_x), teams << bits


def _most_taps(axis: Axis) -> int:
    """Count the inputs along an axis in the largest window, near enough, and at least one."""
    if axis.adaptive:
        return max(blocks_for(axis.input.value, max(axis.output.value, 1)), 1)
    return max(min(axis.kernel.value, blocks_for(axis.input.value, axis.dilation.value)), 1)


def _parts(y: Array, team: Team, dtype: Any) -> Array | None:
    """Make room for each warp's partial result, if a team has several warps."""
    warps = 2 ** sum(team) // WARP
    return empty(y, (y.size, warps), dtype) if warps > 1 else None


def _counting(average: Average) -> Counting:
    return Counting(float(average.divisor or 0), average.count_padding)


def _leading(array: Array, window: Window | AdaptiveWindow) -> Shape:
    return tuple(array.shape[: -window.rank])
