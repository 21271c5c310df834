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
from cupyops.cuda.runtime.boundary import fills, load, stage, store
from cupyops.cuda.runtime.channels_last import (
    TEAM,
    VECTOR,
    is_channels_last,
    store_channels_last,
    to_channels_last,
)
from cupyops.cuda.runtime.indexing import Divisor, divisors
from cupyops.cuda.runtime.launch import BASICS, Kernel, blocks_for, index_type, variants
from cupyops.cuda.runtime.ordering import element_types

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
    for layout in variants(CHANNELS_LAST=[False]) + variants(CHANNELS_LAST=[True], Index=[np.int32])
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
    bin_stride: int


def roi_pool(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """Take each bin's maximum."""
    roi_pool_argmax(x, boxes, grid, y, None)


@fills(2)
def roi_pool_argmax(x: Array, boxes: Array, grid: BoxGrid, y: Array, argmax: Array | None) -> None:
    """Take each bin's maximum and its flat index."""
    plan = _Plan(x, y, boxes, grid, is_channels_last(x))
    indices = stage(argmax, plan.index)
    plan.launch(_POOL, plan.laid_out(x), bin_spans(boxes, grid, plan.index), (y, indices))
    store(indices, argmax)


@fills(1)
def roi_average(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """Average each bin."""
    plan = _Plan(x, y, boxes, grid, is_channels_last(x))
    pixels = plan.laid_out(x)
    for rows, tables in bin_taps(boxes, grid, plan.index, working_dtype(x.dtype)):
        plan.launch(_AVERAGE, pixels, tables, (y[rows],))


@fills(1)
def roi_average_transpose(gy: Array, boxes: Array, grid: BoxGrid, gx: Array) -> None:
    """Spread each bin over its pixels."""
    plan = _Plan(gx, gy, boxes, grid, already_last=False)
    batch, channels, *sizes = gx.shape
    shape = (batch, *sizes, channels) if plan.channels_last else gx.shape
    sums = Accumulator(gy, shape, terms=boxes.shape[0] * math.prod(grid.output))
    for digit_bits in sums.passes:
        for rows, tables in bin_taps(boxes, grid, plan.index, working_dtype(gy.dtype)):
            plan.launch(_AVERAGE_TRANSPOSE, gy[rows], tables, sums.arrays, digit_bits)
    if plan.channels_last:
        store_channels_last(sums.total(), gx)
    else:
        sums.store(gx)


class _Plan:
    """The layout of the map and the width of the indices, and the launches that follow."""

    def __init__(self, x: Array, y: Array, boxes: Array, grid: BoxGrid, already_last: bool) -> None:
        batch, channels = x.shape[:2]
        pixels, self._bins = math.prod(grid.input), math.prod(grid.output)
        sizes = (x.size, y.size, table_reach(boxes, grid))
        self.index = index_type(*sizes, channels * pixels, grid.input, self._bins)
        repays_copy = batch * pixels <= _MOST_PIXELS_PER_BIN_TO_COPY * boxes.shape[0] * self._bins
        self.channels_last = (
            self.index is np.int32
            and not grid.position_sensitive
            and channels % VECTOR == 0
            and channels >= TEAM * VECTOR
            and (already_last or repays_copy)
        )
        self._dtype = x.dtype
        self._pooling = Pooling(
            grid.input,
            y.shape[1],
            divisors(grid.output),
            image_stride=channels * pixels,
            channel_stride=channels // y.shape[1] * pixels,
            bin_stride=pixels if grid.position_sensitive else 0,
        )

    def laid_out(self, x: Array) -> Array:
        """Give the map as the kernels read it."""
        return to_channels_last(x, x.dtype) if self.channels_last else load(x)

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
        items, team = boxes * self._bins, TEAM if self.channels_last else 1
        kernel(
            (source, *tables, self._pooling, boxes, *last_inputs),
            outputs,
            grid=(
                blocks_for(items, _BLOCK // team),
                blocks_for(self._pooling.channels, team * _DEPTH),
            ),
            block=(team, _BLOCK // team),
            CHANNELS_LAST=self.channels_last,
            Index=self.index,
            **element_types(self._dtype),
        )
