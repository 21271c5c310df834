"""The Python side of rounds.cuh: how wide the teams are, and how much each warp takes."""

from typing import NamedTuple

import numpy as np

from cupyops.core.geometry import Shape
from cupyops.cuda.runtime.indexing import FULL_CARD, WARP
from cupyops.cuda.runtime.launch import blocks_for
from cupyops.cuda.sampling.samples import Sampling

WARPS = 4
_SECTOR_BYTES, _LINE_BYTES = 32, 128
# A thread keeps this many channels or vectors when they are split to fill the card, since each
# part finds its geometry or adds up its products again.
_LEAST_SHARE = 4


class Teams(NamedTuple):
    """The struct of that name in rounds.cuh."""

    size_bits: np.int32
    row_bits: np.int32
    warp_queries: np.int32
    band: int

    def grid(self, s: Sampling) -> Shape:
        """Give blocks for all the queries and bands."""
        blocks = blocks_for(s.queries, WARPS * int(self.warp_queries))
        return blocks, max(blocks_for(s.channels, self.band), 1)


def in_bands(s: Sampling, itemsize: int, vector: int = 1) -> Teams:
    """Share out work in which channels do not meet. Bands of them help to fill the card."""
    size = _coalescing_size(s, itemsize, vector)
    teams, sweep = _teams(s, size), size * vector
    bands = blocks_for(FULL_CARD, max(blocks_for(s.queries, int(teams.warp_queries)), 1) * WARP)
    return teams._replace(band=sweep * max(blocks_for(s.channels, sweep * bands), _LEAST_SHARE))


def for_sums_of_samples(s: Sampling, itemsize: int, vector: int) -> Teams:
    """Share out the forward pass. A thread can add up the samples of only one vector at a time."""
    teams = in_bands(s, itemsize, vector)
    return teams._replace(band=vector << int(teams.size_bits)) if s.samples > 1 else teams


def for_sums_of_channels(s: Sampling, itemsize: int, vector: int) -> Teams:
    """Share out work that has one band. Only wider teams can fill the card."""
    size = _coalescing_size(s, itemsize, vector)
    useful = _next_power_of_two(blocks_for(s.channels, vector * _LEAST_SHARE))
    # In C order, wide teams waste sectors. That pays only where there is very little work.
    is_in_planes = s.input.channel > 1 or s.result.channel > 1
    widest = _widest_in_planes(itemsize) if is_in_planes and s.queries * WARP > FULL_CARD else WARP
    while size < min(useful, widest) and s.queries * size < FULL_CARD:
        size *= 2
    return _teams(s, size)


def _coalescing_size(s: Sampling, itemsize: int, vector: int) -> int:
    """Give the team that follows the layouts. With the channels last, it takes a cache line."""
    if s.input.channel > 1 and s.result.channel > 1:
        return 1
    is_mixed = s.input.channel > 1 or s.result.channel > 1
    widest = _widest_in_planes(itemsize) if is_mixed else _LINE_BYTES // (vector * itemsize)
    return min(_next_power_of_two(s.channels // vector), widest, WARP)


def _widest_in_planes(itemsize: int) -> int:
    """Give the team with which a warp still takes a whole sector of each plane."""
    return WARP * itemsize // _SECTOR_BYTES


def _teams(s: Sampling, size: int) -> Teams:
    bits, queries = size.bit_length() - 1, WARP // size
    if s.samples == 1:
        # A team takes more steps, and so more of its threads locate a sample, if work is plentiful.
        while queries < WARP and s.queries * WARP >= queries * FULL_CARD:
            queries *= 2
    row_bits = bits if s.samples > 1 else 0
    return Teams(np.int32(bits), np.int32(row_bits), np.int32(queries), max(s.channels, 1))


def _next_power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()
