"""The Python side of places.cuh: how threads share an array of boxes, channels and bins."""

import math
from typing import NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.geometry import Shape
from cupyops.cuda.runtime.channels_last import TEAM
from cupyops.cuda.runtime.indexing import WARP, Divisor, divisor
from cupyops.cuda.runtime.launch import blocks_for
from cupyops.cuda.runtime.planes import is_interleaved

# As in places.cuh.
_TILE_CHANNELS = 64
_MOST_TEAMS = 64
# The work for each value is long and uneven, so small blocks spread it better.
_LONE_BLOCK = 128


class Tiling(NamedTuple):
    """The struct of that name in places.cuh."""

    outer: int
    channels: Divisor
    inner: Divisor
    stack: int
    run: Divisor
    runs: Divisor

    def lone_threads(self) -> tuple[Shape, Shape]:
        """Give the grid and the block that have a thread for each value."""
        size = self.outer * self.channels.value * self.inner.value
        return (blocks_for(size, _LONE_BLOCK),), (_LONE_BLOCK,)

    def teams(self, neighbours: int) -> tuple[Shape, Shape]:
        """Give the grid and the block that seat a team for each item.

        Blocks hold whole warps, and whole sets of the teams whose seats ``seat`` exchanges.
        """
        tiles = blocks_for(self.outer, self.stack) * self.runs.value
        together = WARP if neighbours == 1 else WARP // TEAM
        teams = blocks_for(self.stack * self.run.value, together) * together
        return (tiles, blocks_for(self.channels.value, _TILE_CHANNELS)), (TEAM, teams)


def tiling_of(array: Array) -> Tiling:
    """Cut (K, C, *bins) into tiles. One that holds all of a box's bins is one run of memory."""
    (boxes, channels), bins = array.shape[:2], math.prod(array.shape[2:])
    outer, inner = (boxes * bins, 1) if is_interleaved(array) else (boxes, bins)
    run = inner if inner < _MOST_TEAMS else WARP
    stack, runs = max(WARP // run, 1), blocks_for(inner, run)
    return Tiling(outer, divisor(channels), divisor(inner), stack, divisor(run), divisor(runs))
