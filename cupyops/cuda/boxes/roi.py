"""Maxima and averages over the bins of boxes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT64, FLOATS, working_dtype
from cupyops.core.geometry import BoxGrid, Triple
from cupyops.cuda.boxes.bins import TapTables, bin_spans, kept_taps, table_reach
from cupyops.cuda.boxes.places import share_bins, tiling_of
from cupyops.cuda.runtime.accumulator import Accumulator, Slab, accumulate, slabs_if_sparse
from cupyops.cuda.runtime.boundary import empty, fills, store
from cupyops.cuda.runtime.channels_last import TEAM, VECTOR, store_channels_last, to_channels_last
from cupyops.cuda.runtime.indexing import WARP, Divisor, divisors
from cupyops.cuda.runtime.launch import (
    BASICS,
    Kernel,
    Variant,
    blocks_for,
    index_type,
    is_aligned,
    variants,
)
from cupyops.cuda.runtime.ordering import bits_type, encoding_of
from cupyops.cuda.runtime.planes import (
    channels_moved,
    channels_restored,
    dense,
    stage_beside,
    stored,
)
from cupyops.cuda.runtime.plans import planned
from cupyops.cuda.runtime.views import InPlace, in_place

# A channels-last copy costs a pass over the map, which a few small boxes do not repay. The limit is
# by rank, since a bin reads about four pixels along each axis.
_MOST_PIXELS_PER_BIN_TO_COPY = {2: 4, 3: 16}

_FILES = (
    *BASICS,
    "runtime/accumulator.cuh",
    "runtime/runs.cuh",
    "runtime/ordering.cuh",
    "boxes/places.cuh",
    "boxes/taps.cuh",
    "boxes/roi.cu",
)


def _types(dtype: Any, index: Any) -> Variant:
    """Name a variant's types. A table's fields must hold both an index and a weight."""
    field = np.int64 if dtype == FLOAT64 else index
    ordering = {"Bits": bits_type(dtype), "FRACTION_WIDTH": encoding_of(dtype).fraction_width}
    return {"Index": index, "Field": field, "T": dtype, **ordering}


_VARIANTS = [
    layout | _types(dtype, layout["Index"])
    for layout in variants(VECTORS=[False]) + variants(VECTORS=[True], Index=[np.int32])
    for dtype in FLOATS
]
_POOL = Kernel("roi_pool", _FILES, _VARIANTS)
_AVERAGE = Kernel("roi_average", _FILES, _VARIANTS)
_AVERAGE_TRANSPOSE = Kernel("roi_average_transpose", _FILES, _VARIANTS)
_LONE_VARIANTS = [variant for variant in _VARIANTS if not variant["VECTORS"]]
_MERGE_MAXIMA = Kernel("merge_bin_maxima", _FILES, _LONE_VARIANTS)
_MERGE_AVERAGES = Kernel("merge_bin_averages", _FILES, _LONE_VARIANTS)


class Pooling(NamedTuple):
    """The struct of that name in roi.cu."""

    input: Triple
    output: tuple[Divisor, Divisor, Divisor]
    origin: int
    image_stride: int
    channel_stride: int
    bin_stride: int
    strides: Triple


@planned
def roi_pool(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """Take each bin's maximum."""
    roi_pool_argmax(x, boxes, grid, y, None)


@fills(2, channels_last=True)
def roi_pool_argmax(x: Array, boxes: Array, grid: BoxGrid, y: Array, argmax: Array | None) -> None:
    """Take each bin's maximum and its flat index."""
    plan = _Plan(x, y, boxes, grid, _take_vectors(y, argmax))
    indices = stage_beside(argmax, y, plan.index)
    pixels, pooling = plan.laid_out(x)
    inputs = (pixels, *bin_spans(boxes, grid, plan.index), pooling)
    results = (stored(y).array, stored(indices).array)
    if plan.sharers == 1:
        plan.launch(_POOL, y, inputs, results)
    else:
        shares = [empty(y, (y.size, plan.sharers), dtype) for dtype in (y.dtype, plan.index)]
        plan.launch(_POOL, y, inputs, shares)
        plan.merge(_MERGE_MAXIMA, shares, results)
    store(indices, argmax)


def roi_average(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """Average each bin."""
    _average(x, boxes, kept_taps(boxes, grid), grid, y)


def roi_average_transpose(gy: Array, boxes: Array, grid: BoxGrid, gx: Array) -> None:
    """Spread each bin over its pixels."""
    _spread(gy, boxes, kept_taps(boxes, grid), grid, gx)


@fills(1, channels_last=True)
def _average(x: Array, boxes: Array, kept: Array | None, grid: BoxGrid, y: Array) -> None:
    plan = _Plan(x, y, boxes, grid, _take_vectors(y))
    (pixels, pooling), tables = plan.laid_out(x), TapTables(boxes, grid, plan.field, kept)
    for rows, table in tables:
        inputs, result = (pixels, table, table.shape[1], pooling), stored(y).array[rows]
        if plan.sharers == 1:
            plan.launch(_AVERAGE, y[rows], inputs, (None, result))
        else:
            shares = empty(y, (result.size, plan.sharers), working_dtype(y.dtype))
            plan.launch(_AVERAGE, y[rows], inputs, (shares, None))
            plan.merge(_MERGE_AVERAGES, (shares,), (result,))
    tables.keep()


@fills(1, channels_last=True)
def _spread(gy: Array, boxes: Array, kept: Array | None, grid: BoxGrid, gx: Array) -> None:
    slabs = slabs_if_sparse(gy, gx)
    plan, gy = _Plan(gx, gy, boxes, grid, takes_vectors=len(slabs) == 1), dense(gy)
    tables, terms = TapTables(boxes, grid, plan.field, kept), len(boxes) * math.prod(grid.output)

    def scatter(like: Array, slab: Slab, sums: Accumulator) -> None:
        pooling = plan.pooling(in_place(like, grid.rank))
        for digit_bits in sums.passes:
            for rows, table in tables:
                inputs = (stored(gy).array[rows], table, table.shape[1], pooling)
                plan.launch(_AVERAGE_TRANSPOSE, gy[rows], inputs, sums.arrays, slab, digit_bits)

    if plan.transposes:
        shape = channels_moved(gx).shape
        sums = Accumulator(gy, shape, terms)
        scatter(channels_restored(gx.reshape(shape)), slabs[0], sums)
        store_channels_last(sums.total(), gx)
    else:
        for slab, sums in accumulate(stored(gx).array, slabs, terms):
            scatter(gx, slab, sums)


def _take_vectors(*results: Array | None) -> bool:
    return all(y is None or is_aligned(VECTOR * y.itemsize, y) for y in results)


class _Plan:
    """The layout of the map and the width of the indices, and the launches that follow.

    `takes_vectors` says that the results can be written in vectors.
    """

    def __init__(
        self, x: Array, y: Array, boxes: Array, grid: BoxGrid, takes_vectors: bool
    ) -> None:
        batch, channels = x.shape[:2]
        pixels, bins = math.prod(grid.input), math.prod(grid.output)
        self._grid, self._map = grid, in_place(x, grid.rank)
        self._sharer_bits = share_bins(y.size, grid)
        self.sharers = 1 << sum(self._sharer_bits)
        sizes = (x.size, self._map.memory, y.size, table_reach(boxes, grid))
        self.index = index_type(*sizes, channels * pixels, grid.input, bins)
        self._types = _types(x.dtype, self.index)
        self.field = self._types["Field"]
        repays_copy = batch * pixels <= _MOST_PIXELS_PER_BIN_TO_COPY[grid.rank] * len(boxes) * bins
        has_vectors = self._map.holds_vectors(VECTOR)
        self._vectors = (
            self.index is np.int32
            and self.sharers == 1
            and not grid.position_sensitive
            and channels % VECTOR == 0
            and channels >= TEAM * VECTOR
            and (has_vectors or (repays_copy and x.flags.c_contiguous))
            and takes_vectors
        )
        self.transposes = self._vectors and not has_vectors

    def pooling(self, x: InPlace) -> Pooling:
        """Describe a map to the kernels."""
        grid, (image, channel, z, y, column) = self._grid, x.strides
        bins = math.prod(grid.output)
        per_channel, per_bin = (
            (bins * channel, channel) if grid.position_sensitive else (channel, 0)
        )
        sizes = (grid.input, divisors(grid.output))
        return Pooling(*sizes, x.origin, image, per_channel, per_bin, (z, y, column))

    def laid_out(self, x: Array) -> tuple[Array, Pooling]:
        """Give the map as the kernels read it."""
        lying = self._map
        if self.transposes:
            lying = in_place(channels_restored(to_channels_last(x, x.dtype)), self._grid.rank)
        return lying.memory, self.pooling(lying)

    def launch(
        self,
        kernel: Kernel,
        pooled: Array,
        inputs: Sequence[Any],
        outputs: Sequence[Array | None],
        *last_inputs: Any,
    ) -> None:
        """Run a kernel for each value of `pooled`, which is its result or its upstream gradient."""
        tiling = tiling_of(pooled, self._sharer_bits)
        neighbours = 1 if kernel is _AVERAGE_TRANSPOSE else VECTOR
        grid, block = tiling.teams(neighbours) if self._vectors else tiling.lone_threads()
        inputs = (*inputs, tiling, *last_inputs)
        kernel(inputs, outputs, grid=grid, block=block, VECTORS=self._vectors, **self._types)

    def merge(self, kernel: Kernel, shares: Sequence[Array], results: Sequence[Array]) -> None:
        """Run a warp for each row of the shares."""
        count = len(shares[0])
        inputs, grid = (*shares, self.sharers, count), blocks_for(count * WARP)
        kernel(inputs, results, grid=grid, VECTORS=False, **self._types)
