"""Reading, adding and writing through stored indices."""

import math
from typing import NamedTuple

import cupy
import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS
from cupyops.core.geometry import AdaptiveWindow, Selection, Window
from cupyops.cuda.pooling import maximum_tiles
from cupyops.cuda.pooling.scans import has_many_readers
from cupyops.cuda.pooling.views import HEADERS, Viewed, viewed
from cupyops.cuda.runtime.accumulator import accumulate, slabs_if_sparse, slabs_of
from cupyops.cuda.runtime.boundary import fills, load, load_indices, zeros
from cupyops.cuda.runtime.indexing import WARP, Divisor, by_width, divisor
from cupyops.cuda.runtime.launch import Kernel, blocks_for, index_type, variants
from cupyops.cuda.runtime.planes import HEADERS as PLANE_HEADERS
from cupyops.cuda.runtime.planes import Planes, Stored, bundles, planes_of, stored
from cupyops.cuda.runtime.plans import planned
from cupyops.cuda.runtime.window_axes import index_for, prepare

_MOVE_FILES = (*PLANE_HEADERS, "pooling/selection.cuh", "pooling/selection.cu")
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
_SCATTER_COLUMNS = Kernel("scatter_columns", _SCATTER_FILES, variants(T=FLOATS))

COLUMN = 16  # as in scatter.cu


class Bands(NamedTuple):
    """The struct of that name in scatter.cu."""

    first_set: int
    first_output: int
    end_output: int
    width: Divisor
    per_set: Divisor
    columns: int


class Layout(NamedTuple):
    """The shapes and layouts of a selection."""

    indices: Planes
    source: Planes
    channels: Divisor
    batch: int


class _Lookup(NamedTuple):
    """The parameters through which a kernel follows a selection, in their order."""

    narrow: Array | None
    wide: Array | None
    images: Array | None
    layout: Layout
    size: int


@fills(1, channels_last=True)
def gather(x: Array, indices: Array, boxes: Array | None, selection: Selection, y: Array) -> None:
    """Read the selected elements of `x`, or zero where none is selected."""
    source, target = stored(x, selection.rank), _selected(y, selection)
    bits, lookup = _bits(source.array), _lookup(indices, boxes, selection, source.planes)
    inputs = (bits, *lookup, target.planes)
    _GATHER(inputs, (_bits(target.array),), grid=blocks_for(y.size), T=bits.dtype)


@fills(1, channels_last=True)
def scatter_add(
    gy: Array, indices: Array, boxes: Array | None, selection: Selection, gx: Array
) -> None:
    """Add each element of `gy` to the selected element of zeros."""
    if selection.window is not None:
        _scatter_in_windows(gy, indices, selection.window, gx)
        return
    (terms, planes), target = _selected(gy, selection), stored(gx, selection.rank)
    terms, lookup = load(terms), _lookup(indices, boxes, selection, target.planes)
    count = 1 if boxes is None else boxes.shape[0]
    slabs = slabs_if_sparse(gy, gx)
    variant = {"T": gy.dtype, "Index": index_type(terms, planes, lookup, gx)}
    for slab, sums in accumulate(target.array, slabs, terms=count * planes.pixels.value):
        for digit_bits in sums.passes:
            inputs = (terms, planes, *lookup, slab, digit_bits)
            _SCATTER_ANYWHERE(inputs, sums.arrays, grid=blocks_for(gy.size), **variant)


@fills(1, channels_last=True)
def unpool(x: Array, indices: Array, selection: Selection, y: Array) -> None:
    """Write `x` to the selected elements of zeros. The last writer wins."""
    source, target = _selected(x, selection), stored(y, selection.rank)
    claims = _claims(indices, selection, _lookup(indices, None, selection, target.planes))
    bits = _bits(source.array)
    inputs = (bits, source.planes, claims, y.size, target.planes)
    variant = {"T": bits.dtype, "Index": claims.dtype.type}
    _UNPOOL(inputs, (_bits(target.array),), grid=blocks_for(y.size), **variant)


@fills(1, channels_last=True)
def last_writers(indices: Array, selection: Selection, winners: Array) -> None:
    """Copy the indices, with -1 for each that loses in `unpool` or is out of range."""
    pixels, target = math.prod(selection.source[-selection.rank :]), _selected(winners, selection)
    like_indices = planes_of(_selected(indices, selection).planes.abreast, pixels)
    lookup = _lookup(indices, None, selection, like_indices)
    claims = _claims(indices, selection, lookup)
    inputs, variant = (claims, *lookup, target.planes), {"T": np.uint32, "Index": claims.dtype.type}
    _LAST_WRITERS(inputs, (target.array,), grid=blocks_for(winners.size), **variant)


def find_bad_index(indices: Array, size: int) -> int | None:
    """Give the flat position of the first index outside ``[-1, size)``. This waits for the GPU."""
    count: int = indices.size
    with indices.device:
        from_end = cupy.zeros((), index_type(count))
        _find_bad_index(indices, size, from_end)
        distance = int(from_end.item())
    return count - distance if distance else None


@planned
def _find_bad_index(indices: Array, size: int, from_end: Array) -> None:
    array, planes = stored(indices)
    inputs = (*by_width(array), planes, np.int64(min(size, 2**63 - 1)), indices.size)
    _FIND_BAD_INDEX(inputs, (from_end,), grid=blocks_for(indices.size), T=np.uint32)


def _scatter_in_windows(
    gy: Array, indices: Array, window: Window | AdaptiveWindow, gx: Array
) -> None:
    planes = math.prod(gx.shape[: -window.rank])
    terms = viewed(gy, window.rank)
    chosen, target = (stored(array, window.rank) for array in (indices, gx))
    chosen = chosen._replace(array=load_indices(chosen.array))
    if has_many_readers(window) and not maximum_tiles.is_common(window):
        _scatter_columns(terms, chosen, window, target)
    elif not maximum_tiles.try_scatter(terms, chosen, window, planes, gx):
        windows, shares = prepare(window), bundles(planes, target.planes.abreast)
        count = shares.threads * windows.inputs
        work = (windows, shares, count, target.planes)
        _SCATTER_IN_WINDOWS(
            (*terms, *by_width(chosen.array), chosen.planes, *work),
            (target.array,),
            grid=blocks_for(count),
            T=gy.dtype,
            Index=index_for(window, count, planes, gy.size, terms.view, target.planes),
        )


def _scatter_columns(
    gy: Viewed, indices: Stored, window: Window | AdaptiveWindow, gx: Stored
) -> None:
    outputs, set_size = math.prod(window.output), gx.planes.set_size
    # A single row is folded, so that a warp's lanes still take neighbours.
    width = WARP if outputs == window.output[2] else window.output[2]
    inputs = (*gy, *by_width(indices.array), indices.planes, gx.planes)
    for slab, sums in accumulate(gx.array, slabs_of(gx.array, set_size), terms=outputs):
        sets = range(slab.first // set_size, blocks_for(slab.end, set_size))
        first, last = (at % set_size // gx.planes.abreast for at in (slab.first, slab.end - 1))
        readers = _readers(window, first, last)
        per_set = blocks_for(len(readers), COLUMN * width)
        columns = len(sets) * per_set * width * gx.planes.abreast
        bands = Bands(
            sets[0], readers.start, readers.stop, divisor(width), divisor(per_set), columns
        )
        index = index_type(inputs[1:], bands, gx.array, outputs + 2 * COLUMN * width)
        for digit_bits in sums.passes:
            _SCATTER_COLUMNS(
                (*inputs, bands, slab, digit_bits),
                sums.arrays,
                grid=blocks_for(columns),
                T=gx.array.dtype,
                Index=index,
            )


def _readers(window: Window | AdaptiveWindow, first: int, last: int) -> range:
    """Give a run of outputs that holds every window over the inputs from `first` to `last`."""
    axis = next((a for a in range(2) if max(window.input[a], window.output[a]) > 1), 2)
    inputs, outputs = (math.prod(sizes[axis + 1 :]) for sizes in (window.input, window.output))
    low, high, n, m = first // inputs, last // inputs, window.input[axis], window.output[axis]
    if isinstance(window, AdaptiveWindow):
        start, stop = low * m // n, blocks_for((high + 1) * m, n)
    else:
        before, stride = window.before[axis], window.stride[axis]
        reach = (window.kernel[axis] - 1) * window.dilation[axis]
        start, stop = blocks_for(low + before - reach, stride), (high + before) // stride + 1
    return range(max(start, 0) * outputs, min(stop, m) * outputs)


def _claims(indices: Array, selection: Selection, lookup: _Lookup) -> Array:
    """Find the last writer of each element of the source."""
    size = math.prod(selection.source)
    index = index_type(lookup, size)
    claims = zeros(indices, (size,), index)
    _CLAIM(lookup, (claims,), grid=blocks_for(lookup.size), T=np.uint32, Index=index)
    return claims


def _selected(array: Array, selection: Selection) -> Stored:
    """Describe an array that has the shape of the indices."""
    return stored(array, array.ndim - (len(selection.source) - selection.rank))


def _lookup(indices: Array, boxes: Array | None, selection: Selection, source: Planes) -> _Lookup:
    images, batch, channels = None, 0, 0
    if boxes is not None:
        batch, channels = selection.source[:2]
        images = load(boxes[:, 0], np.float64)
    array, planes = _selected(indices, selection)
    layout = Layout(planes, source, divisor(channels), batch)
    return _Lookup(*by_width(load_indices(array)), images, layout, indices.size)


def _bits(array: Array) -> Array:
    """View elements as unsigned integers, so that one kernel moves every dtype of a width."""
    return array.view(f"u{array.itemsize}")
