"""Box geometry, found once per box and axis and written to tables for the kernels in roi.cu."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import BoxGrid, Shape, Triple
from cupyops.core.packing import forms_of
from cupyops.cuda.runtime.boundary import empty, load_boxes
from cupyops.cuda.runtime.findings import start_search
from cupyops.cuda.runtime.launch import BASICS, Kernel, blocks_for, variants
from cupyops.cuda.runtime.plans import planned, queue

# This also bounds what a forward pass keeps for its backward pass.
MAX_TABLE_BYTES = 64 * 2**20
_WHOLE_PIXELS = -1
# There are few slots and each is slow, so small blocks spread them over more multiprocessors.
_BLOCK = 64

_FILES = (*BASICS, "boxes/exact.cuh", "boxes/taps.cuh", "boxes/bins.cu")
_VARIANTS = variants(Box=[np.float32, np.float64])
_SPANS = Kernel("bin_spans", _FILES, _VARIANTS)
_TAPS = Kernel("bin_taps", _FILES, _VARIANTS)
_FIRST_BAD_BOX = Kernel("first_bad_box", _FILES, _VARIANTS)


class Bins(NamedTuple):
    """The struct of that name in bins.cu."""

    rank: int
    input: Triple
    output: Triple
    scale: tuple[float, float, float]
    batch: int
    sampling_ratio: int
    aligned: bool
    includes_end: bool


def find_bad_box(boxes: Array, grid: BoxGrid) -> Callable[[], int | None]:
    """See `Backend.find_bad_box`."""
    return start_search(functools.partial(_find_bad_box, boxes, grid), len(boxes), boxes)


@planned
def _find_bad_box(boxes: Array, grid: BoxGrid, from_end: Array) -> None:
    inputs, blocks = (boxes, _bins(grid), len(boxes)), blocks_for(len(boxes))
    _FIRST_BAD_BOX(inputs, (from_end,), grid=blocks, Box=boxes.dtype)


def bin_spans(boxes: Array, grid: BoxGrid, index: Any) -> tuple[Array, Array]:
    """Give each box's image, and where each of its slots begins and ends."""
    slots = boxes.shape[0] * sum(grid.output)
    tables = (empty(boxes, boxes.shape[:1], index), empty(boxes, (slots, 2), index))
    _launch(_SPANS, boxes, grid, tables)
    return tables


class TapTables:
    """The tables of taps.cuh, each with the run of boxes that it serves.

    If one serves them all, it is built at most once, however often it is gone through. Otherwise
    each is built when it is reached, so that only one need be in memory.
    """

    def __init__(self, boxes: Array, grid: BoxGrid, field: Any, kept: Array | None) -> None:
        self._boxes, self._grid, self._field = boxes, grid, np.dtype(field)
        box_bytes = math.prod(self._shape(1)) * self._field.itemsize
        self._step = max(MAX_TABLE_BYTES // box_bytes, 1)
        self._whole = kept if kept is not None and kept.dtype == field else None
        self._is_new = self._whole is None and 0 < len(boxes) * box_bytes <= MAX_TABLE_BYTES
        if self._is_new:
            self._whole = self._build(boxes)

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        if self._whole is not None:
            yield slice(None), self._whole
            return
        for first in range(0, len(self._boxes), self._step):
            rows = slice(first, first + self._step)
            yield rows, self._build(self._boxes[rows])

    def keep(self) -> None:
        """Leave a table that serves all the boxes for `kept_taps`, if they are constant."""
        if self._is_new:
            queue(_keep_taps, self._boxes, self._grid, self._whole)

    def _shape(self, boxes: int) -> Shape:
        return 1 + _most_taps(self._grid), boxes * sum(self._grid.output), 2

    def _build(self, boxes: Array) -> Array:
        table = empty(boxes, self._shape(len(boxes)), self._field)
        _launch(_TAPS, boxes, self._grid, (table,))
        return table


def kept_taps(boxes: Array, grid: BoxGrid) -> Array | None:
    """Give the table that the first call left with constant boxes, or None.

    It serves only the stream that built it, since that stream reuses its memory once it is freed.
    """
    forms = forms_of(boxes)
    return None if forms is None else forms.find((grid, cupy.cuda.get_current_stream()))


def _keep_taps(boxes: Array, grid: BoxGrid, table: Array) -> None:
    forms = forms_of(boxes)
    if forms is not None and len(forms) == 0:
        forms.keep((grid, cupy.cuda.get_current_stream()), table)


def table_reach(boxes: Array, grid: BoxGrid) -> int:
    """Bound the positions in the tables. Several boxes' taps are fewer than MAX_TABLE_BYTES."""
    return int(sum(grid.output) * 2 * max(boxes.shape[0], 1 + _most_taps(grid)))


def _most_taps(grid: BoxGrid) -> int:
    longest_axis = max(*grid.input, 1)
    return min(2 * grid.sampling_ratio, longest_axis) if grid.sampling_ratio else longest_axis


def _bins(grid: BoxGrid) -> Bins:
    ratio = _WHOLE_PIXELS if grid.sampling_ratio is None else grid.sampling_ratio
    sizes = (grid.rank, grid.input, grid.output, grid.scale)
    return Bins(*sizes, grid.batch, ratio, grid.aligned, includes_end=not grid.position_sensitive)


def _launch(kernel: Kernel, boxes: Array, grid: BoxGrid, tables: tuple[Array, ...]) -> None:
    boxes, slots = load_boxes(boxes), len(boxes) * sum(grid.output)
    inputs, blocks = (boxes, _bins(grid), slots), blocks_for(slots, _BLOCK)
    kernel(inputs, tables, grid=blocks, block=_BLOCK, Box=boxes.dtype, Index=tables[0].dtype.type)
