"""The Python side of places.cuh: how threads share an array of boxes, channels and bins."""

import math
from typing import NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.geometry import BoxGrid, Shape, Triple
from cupyops.cuda.runtime.channels_last import TEAM
from cupyops.cuda.runtime.indexing import FULL_CARD, WARP, Divisor, divisor
from cupyops.cuda.runtime.launch import blocks_for
from cupyops.cuda.runtime.planes import is_interleaved

# As in places.cuh.
_TILE_CHANNELS = 64
_MOST_TEAMS = 64
# The work for each value is long and uneven, so small blocks spread it better.
_LONE_BLOCK = 128
# Fewer pixels than this to a thread would not pay for the launch that merges their shares.
_FEWEST_PIXELS_PER_SHARER = 32
# One warp merges the shares of a value.
_MOST_SHARERS = 2**14


class Tiling(NamedTuple):
    """The struct of that name in places.cuh."""

    outer: int
    channels: Divisor
    inner: Divisor
    stack: int
    run: Divisor
    runs: Divisor
    sharer_bits: Triple

    @property
    def sharers(self) -> int:
        """The threads that share a value."""
        return 1 << sum(self.sharer_bits)

    def lone_threads(self) -> tuple[Shape, Shape]:
        """Give the grid and the block that have a thread for each share of each value."""
        size = self.outer * self.channels.value * self.inner.value * self.sharers
        return (blocks_for(size, _LONE_BLOCK),), (_LONE_BLOCK,)

    def teams(self, neighbours: int) -> tuple[Shape, Shape]:
        """Give the grid and the block that seat a team for each item.

        Blocks hold whole warps, and whole sets of the teams whose seats ``seat`` exchanges.
        """
        tiles = blocks_for(self.outer, self.stack) * self.runs.value
        together = WARP if neighbours == 1 else WARP // TEAM
        teams = blocks_for(self.stack * self.run.value, together) * together
        return (tiles, blocks_for(self.channels.value, _TILE_CHANNELS)), (TEAM, teams)


def share_bins(values: int, grid: BoxGrid) -> Triple:
    """Give the `sharer_bits` that fill the card, if a warp or more can share each value.

    The boxes are data, so this plans for one that covers the map.
    """
    pixels = list(map(blocks_for, grid.input, grid.output))
    if grid.sampling_ratio:
        pixels = [min(2 * grid.sampling_ratio, size) for size in grid.input]
    useful = math.prod(pixels) // _FEWEST_PIXELS_PER_SHARER
    sharers = min(FULL_CARD // max(values, 1), useful, _MOST_SHARERS)
    if sharers < WARP:
        return 0, 0, 0
    bits = [0, 0, (min(pixels[2], WARP) - 1).bit_length()]  # A warp reads along a row.
    while 2 << sum(bits) <= sharers:
        bits[max(range(3), key=lambda axis: pixels[axis] >> bits[axis])] += 1
    return bits[0], bits[1], bits[2]


def tiling_of(array: Array, sharer_bits: Triple) -> Tiling:
    """Cut (K, C, *bins) into tiles. One that holds all of a box's bins is one run of memory."""
    (boxes, channels), bins = array.shape[:2], math.prod(array.shape[2:])
    outer, inner = (boxes * bins, 1) if is_interleaved(array) else (boxes, bins)
    run = inner if inner < _MOST_TEAMS else WARP
    stack, runs = max(WARP // run, 1), blocks_for(inner, run)
    sizes = (outer, divisor(channels), divisor(inner))
    return Tiling(*sizes, stack, divisor(run), divisor(runs), sharer_bits)
