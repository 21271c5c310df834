"""IoU and non-maximum suppression, and the check of their values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import geometry_dtype
from cupyops.cuda.runtime.boundary import copied, empty, fills, load, load_boxes, zeros
from cupyops.cuda.runtime.findings import start_search
from cupyops.cuda.runtime.indexing import FULL_CARD, WARP
from cupyops.cuda.runtime.launch import BASICS, BLOCK, Kernel, blocks_for, is_aligned, variants
from cupyops.cuda.runtime.plans import planned

# The boxes settled by one pair of launches, a multiple of WARP. Their pairs take 2 MB.
SLAB = 4096
SETTLING_BLOCK = 1024
_IOU_ROWS_PER_THREAD = 4

_FILES = (*BASICS, "boxes/exact.cuh", "boxes/overlap.cu")
_VARIANTS = variants(T=[np.float32, np.float64], RANK=[2, 3], Index=[np.int64])
_BOX_IOU = Kernel("box_iou", _FILES, _VARIANTS)
_COMPARE = Kernel("nms_compare", _FILES, _VARIANTS)
_SETTLE = Kernel("nms_settle", _FILES, _VARIANTS)
_MARK_BEYOND = Kernel("mark_beyond", _FILES, [each for each in _VARIANTS if each["RANK"] == 2])


class Slab(NamedTuple):
    """The struct of that name in overlap.cu."""

    first: int
    size: int


def find_beyond(*bounded: tuple[Array, float]) -> Callable[[], int | None]:
    """See `Backend.find_beyond`."""

    def search(from_end: Array) -> None:
        for position, (array, limit) in enumerate(bounded):
            _mark_beyond(array, limit, len(bounded) - position, from_end)

    return start_search(search, len(bounded), bounded[0][0])


@planned
def _mark_beyond(values: Array, limit: float, mark: int, found: Array) -> None:
    values = load_boxes(values)
    inputs, grid = (values, values.size, values.dtype.type(limit), mark), blocks_for(values.size)
    _MARK_BEYOND(inputs, (found,), grid=grid, T=values.dtype, RANK=2, Index=np.int64)


@fills(1)
def box_iou(boxes1: Array, boxes2: Array, options: None, iou: Array) -> None:
    """Compare every pair of boxes."""
    boxes1, boxes2 = _load_corners(boxes1, iou.dtype), _load_corners(boxes2, iou.dtype)
    rows, columns = iou.shape
    # Blocks grow tall where there are few columns, as for many anchors against a few targets.
    width = min(columns, BLOCK)
    height = BLOCK // width
    grid = (blocks_for(columns, width), blocks_for(rows, height * _IOU_ROWS_PER_THREAD))
    inputs = (boxes1, boxes2, rows, columns)
    _BOX_IOU(inputs, (iou,), grid=grid, block=(width, height), **_variant(boxes1))


@fills(1)
def nms(boxes: Array, classes: Array | None, threshold: float, keep: Array) -> None:
    """Settle the boxes a slab at a time."""
    boxes, classes = _load_corners(boxes, geometry_dtype(boxes.dtype)), load(classes, np.int64)
    count, variant = boxes.shape[0], _variant(boxes)
    kept = empty(boxes, (blocks_for(count, WARP),), np.uint32)
    suppressed = zeros(boxes, (count,), np.uint32)
    for first in range(0, count, SLAB):
        slab = Slab(first, min(SLAB, count - first))
        tiles = blocks_for(slab.size, WARP)
        rivals = empty(boxes, (tiles, slab.size), np.uint32)
        threads_per_box = min(first // WARP + tiles, 2 * FULL_CARD // slab.size)
        _COMPARE(
            (boxes, classes, kept, float(threshold), slab),
            (suppressed, rivals),
            grid=(blocks_for(slab.size), threads_per_box),
            **variant,
        )
        block = min(tiles * WARP, SETTLING_BLOCK)
        _SETTLE((suppressed, rivals, slab), (kept, keep), grid=1, block=block, **variant)


def _load_corners(boxes: Array, dtype: Any) -> Array:
    """Load boxes so that each row is aligned as ``Corners`` is in overlap.cu."""
    alignment = 16 if boxes.shape[1] == 4 else 2 * dtype.itemsize
    return (load if is_aligned(alignment, boxes) else copied)(boxes, dtype)


def _variant(boxes: Array) -> dict[str, Any]:
    return {"T": boxes.dtype, "RANK": boxes.shape[1] // 2, "Index": np.int64}
