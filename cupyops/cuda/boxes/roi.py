"""Maxima and averages over the bins of boxes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT64, FLOATS
from cupyops.core.geometry import BoxGrid, Triple
from cupyops.cuda.boxes.bins import TapTables, bin_spans, kept_taps, table_reach
from cupyops.cuda.boxes.places import tiling_of
from cupyops.cuda.runtime.accumulator import Accumulator
from cupyops.cuda.runtime.boundary import fills, load, store
from cupyops.cuda.runtime.channels_last import (
    TEAM,
    VECTOR,
    holds_vectors,
    store_channels_last,
    to_channels_last,
)
from cupyops.cuda.runtime.indexing import Divisor, divisors
from cupyops.cuda.runtime.launch import BASICS, Kernel, Variant, index_type, is_aligned, variants
from cupyops.cuda.runtime.ordering import element_types
from cupyops.cuda.runtime.planes import channels_moved, dense, is_interleaved, stage_beside, stored
from cupyops.cuda.runtime.plans import planned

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
    return {"Index": index, "Field": field, **element_types(dtype)}


_VARIANTS = [
    layout | _types(dtype, layout["Index"])
    for layout in variants(VECTORS=[False]) + variants(VECTORS=[True], Index=[np.int32])
    for dtype in FLOATS
]
_POOL = Kernel("roi_pool", _FILES, _VARIANTS)
_AVERAGE = Kernel("roi_average", _FILES, _VARIANTS)
_AVERAGE_TRANSPOSE = Kernel("roi_average_transpose", _FILES, _VARIANTS)


class Pooling(NamedTuple):
    """The struct of that name in roi.cu."""

    input: Triple
    output: tuple[Divisor, Divisor, Divisor]
    image_stride: int
    channel_stride: int
    pixel_stride: int
    bin_stride: int


@planned
def roi_pool(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """Take each bin's maximum."""
    roi_pool_argmax(x, boxes, grid, y, None)


@fills(2, channels_last=True)
def roi_pool_argmax(x: Array, boxes: Array, grid: BoxGrid, y: Array, argmax: Array | None) -> None:
    """Take each bin's maximum and its flat index."""
    plan = _Plan(x, y, boxes, grid, holds_vectors(x), _take_vectors(y, argmax))
    indices = stage_beside(argmax, y, plan.index)
    inputs = (plan.laid_out(x), *bin_spans(boxes, grid, plan.index))
    plan.launch(_POOL, y, inputs, (stored(y).array, stored(indices).array))
    store(indices, argmax)


def roi_average(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """Average each bin."""
    _average(x, boxes, kept_taps(boxes, grid), grid, y)


def roi_average_transpose(gy: Array, boxes: Array, grid: BoxGrid, gx: Array) -> None:
    """Spread each bin over its pixels."""
    _spread(gy, boxes, kept_taps(boxes, grid), grid, gx)


@fills(1, channels_last=True)
def _average(x: Array, boxes: Array, kept: Array | None, grid: BoxGrid, y: Array) -> None:
    plan = _Plan(x, y, boxes, grid, holds_vectors(x), _take_vectors(y))
    pixels, tables = plan.laid_out(x), TapTables(boxes, grid, plan.field, kept)
    for rows, table in tables:
        plan.launch(_AVERAGE, y[rows], (pixels, table, table.shape[1]), (stored(y).array[rows],))
    tables.keep()


@fills(1, channels_last=True)
def _spread(gy: Array, boxes: Array, kept: Array | None, grid: BoxGrid, gx: Array) -> None:
    plan, gy = _Plan(gx, gy, boxes, grid, has_vectors=is_interleaved(gx)), dense(gy)
    shape = (channels_moved(gx) if plan.channels_last else gx).shape
    sums = Accumulator(gy, shape, terms=boxes.shape[0] * math.prod(grid.output))
    tables = TapTables(boxes, grid, plan.field, kept)
    for digit_bits in sums.passes:
        for rows, table in tables:
            inputs = (stored(gy).array[rows], table, table.shape[1])
            plan.launch(_AVERAGE_TRANSPOSE, gy[rows], inputs, sums.arrays, digit_bits)
    if plan.channels_last and not is_interleaved(gx):
        store_channels_last(sums.total(), gx)
    else:
        sums.store(stored(gx).array)


def _take_vectors(*results: Array | None) -> bool:
    return all(y is None or is_aligned(VECTOR * y.itemsize, y) for y in results)


class _Plan:
    """The layout of the map and the width of the indices, and the launches that follow.

    `has_vectors` says that the map needs no copy to be read in vectors, and `takes_vectors` that
    the results can be written in them.
    """

    def __init__(
        self,
        x: Array,
        y: Array,
        boxes: Array,
        grid: BoxGrid,
        has_vectors: bool,
        takes_vectors: bool = True,
    ) -> None:
        batch, channels = x.shape[:2]
        pixels, bins = math.prod(grid.input), math.prod(grid.output)
        sizes = (x.size, y.size, table_reach(boxes, grid))
        self.index = index_type(*sizes, channels * pixels, grid.input, bins)
        self._types = _types(x.dtype, self.index)
        self.field = self._types["Field"]
        repays_copy = batch * pixels <= _MOST_PIXELS_PER_BIN_TO_COPY[grid.rank] * len(boxes) * bins
        self._vectors = (
            self.index is np.int32
            and not grid.position_sensitive
            and channels % VECTOR == 0
            and channels >= TEAM * VECTOR
            and (has_vectors or (repays_copy and not is_interleaved(x)))
            and takes_vectors
        )
        self.channels_last = self._vectors or is_interleaved(x)
        plane_stride, pixel_stride = (1, channels) if self.channels_last else (pixels, 1)
        self._pooling = Pooling(
            grid.input,
            divisors(grid.output),
            image_stride=channels * pixels,
            channel_stride=channels // y.shape[1] * plane_stride,
            pixel_stride=pixel_stride,
            bin_stride=plane_stride if grid.position_sensitive else 0,
        )

    def laid_out(self, x: Array) -> Array:
        """Give the map as the kernels read it."""
        return to_channels_last(x, x.dtype) if self._vectors else load(stored(x).array)

    def launch(
        self,
        kernel: Kernel,
        pooled: Array,
        inputs: Sequence[Any],
        outputs: Sequence[Array | None],
        *last_inputs: Any,
    ) -> None:
        """Run a kernel for each value of `pooled`, which is its result or its upstream gradient."""
        tiling, neighbours = tiling_of(pooled), 1 if kernel is _AVERAGE_TRANSPOSE else VECTOR
        grid, block = tiling.teams(neighbours) if self._vectors else tiling.lone_threads()
        inputs = (*inputs, self._pooling, tiling, *last_inputs)
        kernel(inputs, outputs, grid=grid, block=block, VECTORS=self._vectors, **self._types)
