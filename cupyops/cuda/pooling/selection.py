"""Reading, adding and writing through stored indices."""

import math
from typing import NamedTuple

import numpy as np

from cupyops.backends import Selection
from cupyops.core.arrays import Array
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cuda.pooling import maximum_tiles
from cupyops.cuda.runtime.accumulator import Accumulator
from cupyops.cuda.runtime.common import Divisor, by_width, divisor
from cupyops.cuda.runtime.launch import (
    FLOATS,
    Kernel,
    blocks_for,
    contiguous,
    empty,
    index_type,
    variants,
    zeros,
)
from cupyops.cuda.runtime.window_axes import HEADERS, bundles, index_for, prepare

_MOVE_FILES = ("runtime/common.cuh", "pooling/selection.cuh", "pooling/selection.cu")
_WIDTHS = (np.uint8, np.uint16, np.uint32, np.uint64)
_GATHER = Kernel("gather", _MOVE_FILES, variants(T=_WIDTHS[1:]))  # only gradients are gathered
_UNPOOL = Kernel("unpool", _MOVE_FILES, variants(T=_WIDTHS))
_LAST_WRITERS = Kernel("last_writers", _MOVE_FILES, variants(T=[np.uint32, np.uint64]))
# These two touch no elements, so one width serves.
_CLAIM = Kernel("claim", _MOVE_FILES, variants(T=[np.uint32]))
_FIND_BAD_INDEX = Kernel("find_bad_index", _MOVE_FILES, variants(T=[np.uint32]))

_SCATTER_FILES = (
    *HEADERS,
    "runtime/accumulator.cuh",
    "pooling/selection.cuh",
    "pooling/scatter.cu",
)
_SCATTER_ANYWHERE = Kernel("scatter_anywhere", _SCATTER_FILES, variants(T=FLOATS))
_SCATTER_IN_WINDOWS = Kernel("scatter_in_windows", _SCATTER_FILES, variants(T=FLOATS))


class Layout(NamedTuple):
    """The shapes of a selection."""

    indices_per_plane: Divisor
    channels: Divisor
    plane_size: int
    batch: int


class _Lookup(NamedTuple):
    """The parameters through which a kernel follows a selection, in their order."""

    narrow: Array | None
    wide: Array | None
    images: Array | None
    layout: Layout
    size: int


def gather(x: Array, selection: Selection) -> Array:
    """Read the selected elements of `x`, or zero where none is selected."""
    y = empty(x, selection.indices.shape)
    bits = _bits(x)
    _GATHER((bits, *_lookup(selection)), (_bits(y),), grid=blocks_for(y.size), T=bits.dtype)
    return y


def scatter_add(gy: Array, selection: Selection) -> Array:
    """Add each element of `gy` to the selected element of zeros."""
    if selection.window is not None:
        return _scatter_in_windows(gy, selection, selection.window)
    gy, lookup = contiguous(gy), _lookup(selection)
    boxes = 1 if selection.boxes is None else selection.boxes.shape[0]
    sums = Accumulator(gy, selection.source, terms=boxes * lookup.layout.indices_per_plane.value)
    for digit_bits in sums.passes:
        inputs = (gy, *lookup, digit_bits)
        _SCATTER_ANYWHERE(inputs, sums.arrays, grid=blocks_for(gy.size), T=gy.dtype)
    with gy.device:
        return sums.total().astype(gy.dtype, copy=False)


def unpool(x: Array, selection: Selection) -> Array:
    """Write `x` to the selected elements of zeros. The last writer wins."""
    y = empty(x, selection.source)
    bits, claims = _bits(x), _claims(selection, _lookup(selection))
    variant = {"T": bits.dtype, "Index": claims.dtype.type}
    _UNPOOL((bits, claims, y.size), (_bits(y),), grid=blocks_for(y.size), **variant)
    return y


def last_writers(selection: Selection) -> Array:
    """Copy the indices, with -1 for each that loses in `unpool` or is out of range."""
    winners = empty(selection.indices, selection.indices.shape)
    bits, lookup = _bits(winners), _lookup(selection)
    claims = _claims(selection, lookup)
    variant = {"T": bits.dtype, "Index": claims.dtype.type}
    _LAST_WRITERS((claims, *lookup), (bits,), grid=blocks_for(bits.size), **variant)
    return winners


def find_bad_index(indices: Array, size: int) -> int | None:
    """Give the flat position of the first index outside ``[-1, size)``. This waits for the GPU."""
    count: int = indices.size
    from_end = zeros(indices, (), index_type(count))
    inputs = (*by_width(indices), np.int64(min(size, 2**63 - 1)), count)
    _FIND_BAD_INDEX(inputs, (from_end,), grid=blocks_for(count), T=np.uint32)
    with indices.device:
        distance = int(from_end.item())
    return count - distance if distance else None


def _scatter_in_windows(gy: Array, selection: Selection, window: Window | AdaptiveWindow) -> Array:
    gx = empty(gy, selection.source)
    planes = math.prod(selection.source[: -selection.rank])
    if not maximum_tiles.try_scatter(gy, selection.indices, window, planes, gx):
        windows = prepare(window)
        count = bundles(planes) * windows.inputs
        inputs = (gy, *by_width(selection.indices), windows, planes, count)
        index = index_for(window, count, planes, gy.size)
        _SCATTER_IN_WINDOWS(inputs, (gx,), grid=blocks_for(count), T=gy.dtype, Index=index)
    return gx


def _claims(selection: Selection, lookup: _Lookup) -> Array:
    """Find the last writer of each element of the source."""
    index = index_type(lookup, math.prod(selection.source))
    claims = zeros(selection.indices, selection.source, index)
    _CLAIM(lookup, (claims,), grid=blocks_for(lookup.size), T=np.uint32, Index=index)
    return claims


def _lookup(selection: Selection) -> _Lookup:
    indices, source, rank, _, boxes = selection
    images, batch, channels = None, 0, 0
    if boxes is not None:
        batch, channels = source[:2]
        with boxes.device:
            images = boxes[:, 0].astype(np.float64, order="C")
    per_plane = math.prod(indices.shape[len(source) - rank :])
    layout = Layout(divisor(per_plane), divisor(channels), math.prod(source[-rank:]), batch)
    return _Lookup(*by_width(contiguous(indices)), images, layout, indices.size)


def _bits(array: Array) -> Array:
    """View elements as unsigned integers, so that one kernel moves every dtype of a width."""
    return contiguous(array).view(f"u{array.itemsize}")
