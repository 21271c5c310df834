"""Box geometry, found once per box and axis and written to tables for the kernels in roi.cu."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import BoxGrid, Triple
from cupyops.cuda.runtime.boundary import empty, load_boxes
from cupyops.cuda.runtime.findings import start_search
from cupyops.cuda.runtime.launch import BASICS, Kernel, blocks_for, variants
from cupyops.cuda.runtime.plans import planned

MAX_TABLE_BYTES = 64 * 2**20
_WHOLE_PIXELS = -1
# There are few slots and each is slow, so small blocks spread them over more multiprocessors.
_BLOCK = 64

_FILES = (*BASICS, "boxes/exact.cuh", "boxes/bins.cu")
_REALS = (np.float32, np.float64)
_SPANS = Kernel("bin_spans", _FILES, variants(Box=_REALS, Real=[np.float32]))
_TAPS = Kernel("bin_taps", _FILES, variants(Box=_REALS, Real=_REALS))
_FIRST_BAD_BOX = Kernel("first_bad_box", _FILES, variants(Box=_REALS, Real=[np.float32]))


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
    _FIRST_BAD_BOX(inputs, (from_end,), grid=blocks, Box=boxes.dtype, Real=np.float32)


def bin_spans(boxes: Array, grid: BoxGrid, index: Any) -> tuple[Array, Array]:
    """Give each box's image, and where each of its slots begins and ends."""
    slots = boxes.shape[0] * sum(grid.output)
    tables = (empty(boxes, boxes.shape[:1], index), empty(boxes, (slots, 2), index))
    _launch(_SPANS, boxes, _bins(grid), tables, index, np.float32)
    return tables


def bin_taps(
    boxes: Array, grid: BoxGrid, index: Any, dtype: Any
) -> Iterator[tuple[slice, tuple[Array, ...]]]:
    """Give runs of boxes, each with its images and its slots' tap counts, pixels and weights."""
    taps = _most_taps(grid)
    tap_bytes = np.dtype(index).itemsize + np.dtype(dtype).itemsize
    step = max(MAX_TABLE_BYTES // (taps * sum(grid.output) * tap_bytes), 1)
    for first in range(0, boxes.shape[0], step):
        rows = slice(first, first + step)
        run = boxes[rows]
        slots = run.shape[0] * sum(grid.output)
        tables = (
            empty(boxes, run.shape[:1], index),
            empty(boxes, (slots,), index),
            empty(boxes, (taps, slots), index),
            empty(boxes, (taps, slots), dtype),
        )
        _launch(_TAPS, run, _bins(grid), tables, index, dtype)
        yield rows, tables


def table_reach(boxes: Array, grid: BoxGrid) -> int:
    """Bound the positions in the tables. Several boxes' taps are fewer than MAX_TABLE_BYTES."""
    return int(sum(grid.output) * max(2 * boxes.shape[0], _most_taps(grid)))


def _most_taps(grid: BoxGrid) -> int:
    longest_axis = max(*grid.input, 1)
    return min(2 * grid.sampling_ratio, longest_axis) if grid.sampling_ratio else longest_axis


def _bins(grid: BoxGrid) -> Bins:
    ratio = _WHOLE_PIXELS if grid.sampling_ratio is None else grid.sampling_ratio
    sizes = (grid.rank, grid.input, grid.output, grid.scale)
    return Bins(*sizes, grid.batch, ratio, grid.aligned, includes_end=not grid.position_sensitive)


def _launch(
    kernel: Kernel, boxes: Array, bins: Bins, tables: tuple[Array, ...], index: Any, dtype: Any
) -> None:
    boxes, slots = load_boxes(boxes), boxes.shape[0] * sum(bins.output)
    variant = {"Box": boxes.dtype, "Real": dtype, "Index": index}
    kernel((boxes, bins, slots), tables, grid=blocks_for(slots, _BLOCK), block=_BLOCK, **variant)
