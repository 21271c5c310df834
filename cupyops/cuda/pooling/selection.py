"""Reading, adding and writing through stored indices."""

import math
from typing import NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS
from cupyops.core.geometry import AdaptiveWindow, Selection, Window
from cupyops.cuda.pooling import maximum_tiles
from cupyops.cuda.runtime.accumulator import Accumulator
from cupyops.cuda.runtime.boundary import fills, load, load_indices, zeros
from cupyops.cuda.runtime.indexing import Divisor, by_width, divisor
from cupyops.cuda.runtime.launch import BASICS, Kernel, blocks_for, index_type, variants
from cupyops.cuda.runtime.window_axes import HEADERS, bundles, index_for, prepare

_MOVE_FILES = (*BASICS, "pooling/selection.cuh", "pooling/selection.cu")
_WIDTHS = (np.uint8, np.uint16, np.uint32, np.uint64)
_GATHER = Kernel("gather", _MOVE_FILES, variants(T=_WIDTHS[1:]))  # only gradients are gathered
_UNPOOL = Kernel("unpool", _MOVE_FILES, variants(T=_WIDTHS))
# These touch no elements, so one width serves.
_LAST_WRITERS = Kernel("last_writers", _MOVE_FILES, variants(T=[np.uint32]))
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


@fills(1)
def gather(x: Array, indices: Array, boxes: Array | None, selection: Selection, y: Array) -> None:
    """Read the selected elements of `x`, or zero where none is selected."""
    bits, lookup = _bits(x), _lookup(indices, boxes, selection)
    _GATHER((bits, *lookup), (_bits(y),), grid=blocks_for(y.size), T=bits.dtype)


@fills(1)
def scatter_add(
    gy: Array, indices: Array, boxes: Array | None, selection: Selection, gx: Array
) -> None:
    """Add each element of `gy` to the selected element of zeros."""
    if selection.window is not None:
        _scatter_in_windows(gy, load_indices(indices), selection.window, gx)
        return
    gy, lookup = load(gy), _lookup(indices, boxes, selection)
    count = 1 if boxes is None else boxes.shape[0]
    sums = Accumulator(gy, gx.shape, terms=count * lookup.layout.indices_per_plane.value)
    for digit_bits in sums.passes:
        inputs = (gy, *lookup, digit_bits)
        _SCATTER_ANYWHERE(inputs, sums.arrays, grid=blocks_for(gy.size), T=gy.dtype)
    sums.store(gx)


@fills(1)
def unpool(x: Array, indices: Array, selection: Selection, y: Array) -> None:
    """Write `x` to the selected elements of zeros. The last writer wins."""
    bits, claims = _bits(x), _claims(indices, selection, _lookup(indices, None, selection))
    variant = {"T": bits.dtype, "Index": claims.dtype.type}
    _UNPOOL((bits, claims, y.size), (_bits(y),), grid=blocks_for(y.size), **variant)


@fills(1)
def last_writers(indices: Array, selection: Selection, winners: Array) -> None:
    """Copy the indices, with -1 for each that loses in `unpool` or is out of range."""
    lookup = _lookup(indices, None, selection)
    claims = _claims(indices, selection, lookup)
    variant = {"T": np.uint32, "Index": claims.dtype.type}
    _LAST_WRITERS((claims, *lookup), (winners,), grid=blocks_for(winners.size), **variant)


def find_bad_index(indices: Array, size: int) -> int | None:
    """Give the flat position of the first index outside ``[-1, size)``. This waits for the GPU."""
    count: int = indices.size
    from_end = zeros(indices, (), index_type(count))
    inputs = (*by_width(indices), np.int64(min(size, 2**63 - 1)), count)
    _FIND_BAD_INDEX(inputs, (from_end,), grid=blocks_for(count), T=np.uint32)
    with indices.device:
        distance = int(from_end.item())
    return count - distance if distance else None


def _scatter_in_windows(
    gy: Array, indices: Array, window: Window | AdaptiveWindow, gx: Array
) -> None:
    planes = math.prod(gx.shape[: -window.rank])
    if not maximum_tiles.try_scatter(gy, indices, window, planes, gx):
        windows = prepare(window)
        count = bundles(planes) * windows.inputs
        inputs = (gy, *by_width(indices), windows, planes, count)
        index = index_for(window, count, planes, gy.size)
        _SCATTER_IN_WINDOWS(inputs, (gx,), grid=blocks_for(count), T=gy.dtype, Index=index)


def _claims(indices: Array, selection: Selection, lookup: _Lookup) -> Array:
    """Find the last writer of each element of the source."""
    index = index_type(lookup, math.prod(selection.source))
    claims = zeros(indices, selection.source, index)
    _CLAIM(lookup, (claims,), grid=blocks_for(lookup.size), T=np.uint32, Index=index)
    return claims


def _lookup(indices: Array, boxes: Array | None, selection: Selection) -> _Lookup:
    source, rank, _ = selection
    images, batch, channels = None, 0, 0
    if boxes is not None:
        batch, channels = source[:2]
        images = load(boxes[:, 0], np.float64)
    per_plane = math.prod(indices.shape[len(source) - rank :])
    layout = Layout(divisor(per_plane), divisor(channels), math.prod(source[-rank:]), batch)
    return _Lookup(*by_width(load_indices(indices)), images, layout, indices.size)


def _bits(array: Array) -> Array:
    """View elements as unsigned integers, so that one kernel moves every dtype of a width."""
    return load(array).view(f"u{array.itemsize}")
