"""The Python side of maximum_strips.cu."""

from typing import NamedTuple

from cupyops.core.geometry import Window
from cupyops.cuda.pooling.views import View
from cupyops.cuda.runtime.indexing import WARP, Divisor, divisor
from cupyops.cuda.runtime.launch import blocks_for
from cupyops.cuda.runtime.window_axes import Tiles


class Strips(NamedTuple):
    """How the lanes of warps share rows."""

    tiles: Tiles
    lanes: Divisor
    cells: Divisor
    per_warp: int
    width: int
    left: int
    threads: int


def has_cells(window: Window, x: View) -> bool:
    """Say whether the input's rows are aligned cells, of which each window holds its own."""
    width, stride = window.input[2], window.stride[2]
    return (
        (x.has_pairs if stride == 2 else x.is_even and x.step == 1)
        and not x.is_interleaved
        and width % stride == 0
        and window.before[2] <= window.kernel[2] - stride
        and window.output[2] * stride <= width
    )


def cut_strips(window: Window, tiles: Tiles, *, transposed: bool) -> Strips:
    """Cut the rows of `tiles` into as few strips as fit in warps."""
    cells, outer = window.input[2] // window.stride[2], window.kernel[2] - window.stride[2]
    if cells <= WARP:
        count, width, lanes, left = 1, cells, cells, 0
    else:
        count = blocks_for(cells, WARP - outer)
        width = blocks_for(cells, count)
        lanes, left = width + outer, outer - window.before[2] if transposed else window.before[2]
    tiles = tiles._replace(x=divisor(count), total=tiles.total // max(tiles.x.value, 1) * count)
    per_warp = WARP // lanes
    threads = WARP * blocks_for(tiles.total, per_warp)
    return Strips(tiles, divisor(lanes), divisor(cells), per_warp, width, left, threads)
