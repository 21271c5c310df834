"""The kernels of the ROI operators, which each choose one of three modules."""

from cupyops.core.arrays import Array
from cupyops.core.geometry import BoxGrid
from cupyops.cpu.boxes import gathering, planewise, spreading
from cupyops.cpu.boxes.bins import BinTable
from cupyops.cpu.runtime.boundary import stage_dense, store


def roi_pool(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """See `RoiPool`."""
    gathering.pool(BinTable(boxes, grid), x, y, None)


def roi_pool_argmax(x: Array, boxes: Array, grid: BoxGrid, y: Array, argmax: Array | None) -> None:
    """See `RoiPoolArgmax`."""
    gathering.pool(BinTable(boxes, grid), x, y, argmax)


def roi_average(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """See `RoiAverage`."""
    if grid.position_sensitive:
        planewise.average(BinTable(boxes, grid), x, y)
    else:
        gathering.pool(BinTable(boxes, grid), x, y, None)


def roi_average_transpose(gy: Array, boxes: Array, grid: BoxGrid, gx: Array) -> None:
    """See `RoiAverageTranspose`."""
    spread = planewise.spread if grid.position_sensitive else spreading.spread
    sums = stage_dense(gx, grid.rank)
    spread(BinTable(boxes, grid), gy, sums)
    store(sums, gx)
