"""Maxima and averages over the bins of boxes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, working_dtype
from cupyops.core.geometry import BoxGrid, Triple
from cupyops.cuda.boxes.bins import bin_spans, bin_taps, table_reach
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
from cupyops.cuda.runtime.launch import BASICS, Kernel, blocks_for, index_type, variants
from cupyops.cuda.runtime.ordering import element_types
from cupyops.cuda.runtime.planes import channels_moved, is_interleaved, stage_beside, stored
from cupyops.cuda.runtime.plans import planned

_DEPTH = 8  # channels per thread, as in roi.cu
_BLOCK = 128
# A channels-last copy costs a pass over the map, which a few small boxes do not repay.
_MOST_PIXELS_PER_BIN_TO_COPY = 4

_FILES = (
    *BASICS,
    "runtime/accumulator.cuh",
    "runtime/channels_last.cuh",
    "runtime/ordering.cuh",
    "boxes/roi.cu",
)
_VARIANTS = [
    layout | element_types(dtype)
    for layout in variants(VECTORS=[False]) + variants(VECTORS=[True], Index=[np.int32])
    for dtype in FLOATS
]
_POOL = Kernel("roi_pool", _FILES, _VARIANTS)
_AVERAGE = Kernel("roi_average", _FILES, _VARIANTS)
_AVERAGE_TRANSPOSE = Kernel("roi_average_transpose", _FILES, _VARIANTS)


class Pooling(NamedTuple):
    """The struct of that name in roi.cu."""

    input: Triple
    channels: int
    output: tuple[Divisor, Divisor, Divisor]
    image_stride: int
    channel_stride: int
    pixel_stride: int
    bin_stride: int
    result_channel_stride: int
    result_bin_stride: int


@planned
def roi_pool(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """Take each bin's maximum."""
    roi_pool_argmax(x, boxes, grid, y, None)


@fills(2, channels_last=True)
def roi_pool_argmax(x: Array, boxes: Array, grid: BoxGrid, y: Array, argmax: Array | None) -> None:
    """Take each bin's maximum and its flat index."""
    plan = _Plan(x, y, boxes, grid, holds_vectors(x))
    indices = stage_beside(argmax, y, plan.index)
    outputs = (stored(y).array, stored(indices).array)
    plan.launch(_POOL, plan.laid_out(x), bin_spans(boxes, grid, plan.index), outputs)
    store(indices, argmax)


@fills(1, channels_last=True)
def roi_average(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """Average each bin."""
    plan = _Plan(x, y, boxes, grid, holds_vectors(x))
    pixels = plan.laid_out(x)
    for rows, tables in bin_taps(boxes, grid, plan.index, working_dtype(x.dtype)):
        plan.launch(_AVERAGE, pixels, tables, (stored(y).array[rows],))


@fills(1, channels_last=True)
def roi_average_transpose(gy: Array, boxes: Array, grid: BoxGrid, gx: Array) -> None:
    """Spread each bin over its pixels."""
    plan, terms = _Plan(gx, gy, boxes, grid, has_vectors=is_interleaved(gx)), stored(gy).array
    shape = (channels_moved(gx) if plan.channels_last else gx).shape
    sums = Accumulator(gy, shape, terms=boxes.shape[0] * math.prod(grid.output))
    for digit_bits in sums.passes:
        for rows, tables in bin_taps(boxes, grid, plan.index, working_dtype(gy.dtype)):
            plan.launch(_AVERAGE_TRANSPOSE, terms[rows], tables, sums.arrays, digit_bits)
    if plan.channels_last and not is_interleaved(gx):
        store_channels_last(sums.total(), gx)
    else:
        sums.store(stored(gx).array)


class _Plan:
    """The layout of the map and the width of the indices, and the launches that follow."""

    def __init__(self, x: Array, y: Array, boxes: Array, grid: BoxGrid, has_vectors: bool) -> None:
        batch, channels = x.shape[:2]
        pixels, self._bins = math.prod(grid.input), math.prod(grid.output)
        sizes = (x.size, y.size, table_reach(boxes, grid))
        self.index = index_type(*sizes, channels * pixels, grid.input, self._bins)
        repays_copy = batch * pixels <= _MOST_PIXELS_PER_BIN_TO_COPY * boxes.shape[0] * self._bins
        self._vectors = (
            self.index is np.int32
            and not grid.position_sensitive
            and channels % VECTOR == 0
            and channels >= TEAM * VECTOR
            and (has_vectors or (repays_copy and not is_interleaved(x)))
        )
        self.channels_last = self._vectors or is_interleaved(x)
        plane_stride, pixel_stride = (1, channels) if self.channels_last else (pixels, 1)
        result_strides = (1, y.shape[1]) if is_interleaved(y) else (self._bins, 1)
        self._dtype = x.dtype
        self._pooling = Pooling(
            grid.input,
            y.shape[1],
            divisors(grid.output),
            image_stride=channels * pixels,
            channel_stride=channels // y.shape[1] * plane_stride,
            pixel_stride=pixel_stride,
            bin_stride=plane_stride if grid.position_sensitive else 0,
            result_channel_stride=result_strides[0],
            result_bin_stride=result_strides[1],
        )

    def laid_out(self, x: Array) -> Array:
        """Give the map as the kernels read it."""
        return to_channels_last(x, x.dtype) if self._vectors else load(stored(x).array)

    def launch(
        self,
        kernel: Kernel,
        source: Array,
        tables: Sequence[Array],
        outputs: Sequence[Array | None],
        *last_inputs: Any,
    ) -> None:
        """Run a team for each bin of the tables' boxes and each block of channels."""
        boxes = tables[0].shape[0]
        items, team = boxes * self._bins, TEAM if self._vectors else 1
        kernel(
            (source, *tables, self._pooling, boxes, *last_inputs),
            outputs,
            grid=(
                blocks_for(items, _BLOCK // team),
                blocks_for(self._pooling.channels, team * _DEPTH),
            ),
            block=(team, _BLOCK // team),
            VECTORS=self._vectors,
            Index=self.index,
            **element_types(self._dtype),
        )
