"""The kernels of the ROI operators, which take the boxes a table at a time."""

from collections.abc import Iterator

from cupyops.core.arrays import Array
from cupyops.core.geometry import BoxGrid
from cupyops.cpu.boxes import gathering, planewise, spreading
from cupyops.cpu.boxes.bins import BinTable
from cupyops.cpu.runtime.boundary import stage_dense, store

LEAST_TABLE_BYTES = 4 << 20
TABLE_SHARE = 64  # beyond that, a table takes one part in this many of the larger array
MOST_ROUNDINGS = 128  # of a float32 gradient, to which each table adds


def roi_pool(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """See `RoiPool`."""
    roi_pool_argmax(x, boxes, grid, y, None)


def roi_pool_argmax(x: Array, boxes: Array, grid: BoxGrid, y: Array, argmax: Array | None) -> None:
    """See `RoiPoolArgmax`."""
    for rows, table in _tables(boxes, grid, x, y):
        gathering.pool(table, x, y[rows], None if argmax is None else argmax[rows])


def roi_average(x: Array, boxes: Array, grid: BoxGrid, y: Array) -> None:
    """See `RoiAverage`."""
    for rows, table in _tables(boxes, grid, x, y):
        if grid.position_sensitive:
            planewise.average(table, x, y[rows])
        else:
            gathering.pool(table, x, y[rows], None)


def roi_average_transpose(gy: Array, boxes: Array, grid: BoxGrid, gx: Array) -> None:
    """See `RoiAverageTranspose`."""
    spread = planewise.spread if grid.position_sensitive else spreading.spread
    sums = stage_dense(gx, grid.rank)
    most_tables = MOST_ROUNDINGS if gx.itemsize > 2 else 1  # float16 has no digits to spare
    for rows, table in _tables(boxes, grid, gx, gy, len(boxes) // most_tables + 1):
        spread(table, gy[rows], sums, rows.start > 0)
    store(sums, gx)


def _tables(
    boxes: Array, grid: BoxGrid, images: Array, bins: Array, fewest: int = 1
) -> Iterator[tuple[slice, BinTable]]:
    """Give one table or more, each with its run of boxes. No layout or thread count moves a cut."""
    room = max(max(images.nbytes, bins.nbytes) // TABLE_SHARE, LEAST_TABLE_BYTES)
    first = 0
    while True:
        table = BinTable(boxes[first:], grid, room, fewest)
        yield slice(first, first + len(table)), table
        first += len(table)
        if first == len(boxes):
            return
