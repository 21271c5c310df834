"""The queries of a call, cut into tiles. A grid's have one head, one level and one point.

The loops take a tile's positions and weights transposed, as planes with a lane for each query.
"""

import math

cimport cython
from numpy cimport PyArray_DATA, PyArray_SIZE, import_array

from cupyops.cpu.runtime.boundary cimport load
from cupyops.cpu.runtime.counting cimport round_up, skewed
from cupyops.cpu.runtime.feature_maps cimport add_block, read_planes
from cupyops.cpu.runtime.team cimport mine, team_for
from cupyops.cpu.sampling.loops cimport LONGEST_TILE, Edge, Ruler

import_array()

cdef enum:
    SHORTEST_TILE = 16  # the most lanes in a vector
    TILE_ELEMENTS = 16384


@cython.final
cdef class Tiles:
    def __init__(self, positions, weights, how, Index channels):
        """Take the operands and options of `Sample`, and the number of channels in all heads."""
        self.positions, self.weights = load(positions), load(weights)
        cdef Index axis, points = 1
        if how.attention:
            self.batch, self.queries, self.heads, _, points, _ = positions.shape
        else:
            self.batch, self.heads = len(positions), 1
            self.queries = math.prod(positions.shape[1:-1])
        self.channels = channels // self.heads

        cdef Level level
        level.pixels = Span(0, 0)
        for rulers in how.levels:
            level.pixels = Span(level.pixels.start + level.pixels.count, 1)
            for axis, (size, scale, shift) in enumerate(rulers):
                level.rulers[axis] = Ruler(size, scale, shift)
                level.pixels.count *= level.rulers[axis].size
            self.levels.push_back(level)
        self.how.levels, self.how.points = self.levels.data(), points
        self.how.rank, self.how.taps, self.how.corners = how.rank, how.taps, how.taps**how.rank
        self.how.edge = <Edge><int>how.edge
        for axis, order in enumerate(how.orders):
            self.how.orders[axis] = order

        cdef Index terms = self.levels.size() * points, rows = self.batch * self.heads
        self.team = team_for(<double>rows * self.queries * terms * self.how.corners * self.channels,
                             self.positions)
        cdef Index length = min(TILE_ELEMENTS // max(self.channels, terms * self.how.rank),
                                ceil_div(rows * self.queries, self.team.threads), self.queries)
        self.length = min(round_up(max(length, 1), SHORTEST_TILE), LONGEST_TILE)
        self.pitch = skewed(self.length)
        self.position_planes = self.planes_for(self.positions)
        self.weight_planes = self.planes_for(self.weights)

    cdef Scratch planes_for(self, ndarray operand) except *:
        """Make room for a tile of the positions, the weights, or the gradient of either."""
        if operand is None:
            return Scratch(NULL, 0, False)
        cdef Index planes = PyArray_SIZE(operand) // (self.batch * self.queries * self.heads)
        return self.team.scratch(planes * self.pitch)


cdef Queries[real] read_queries(
    const SamplingLoops[real]* simd, Tiles tiles, Tile tile, Ahead* ahead
) noexcept nogil:
    """Transpose a tile's positions and weights, and start `ahead` on those of the next."""
    cdef Queries[real] queries
    queries.count, queries.pitch, queries.levels = tile.queries.count, tiles.pitch, tile.levels
    queries.ahead = ahead
    queries.weights = NULL
    ahead.restart(tile.levels.count * tiles.how.points * ceil_div(tile.queries.count, simd.lanes))
    queries.positions = _read(simd, tiles, tile, <real*>PyArray_DATA(tiles.positions),
                              tiles.how.rank, tiles.position_planes, ahead)
    if tiles.weights is not None:
        queries.weights = _read(simd, tiles, tile, <real*>PyArray_DATA(tiles.weights), 1,
                                tiles.weight_planes, ahead)
    return queries


cdef real* _read(
    const SamplingLoops[real]* simd, Tiles tiles, Tile tile, real* whole, Index per_point,
    Scratch planes, Ahead* ahead,
) noexcept nogil:
    cdef Index count = tile.levels.count * tiles.how.points * per_point
    cdef Tile following = tiles.following(tile)
    read_planes(simd, numbers_of(tiles, tile, whole, per_point), count, tile.queries.count,
                <real*>mine(planes), tiles.pitch)
    if following.queries.count:
        add_block(ahead, numbers_of(tiles, following, whole, per_point), count,
                  following.queries.count)
    return <real*>mine(planes)


cdef Map numbers_of(Tiles tiles, Tile tile, real* whole, Index per_point) noexcept nogil:
    """A tile's part of a plain array of positions or weights, as a map whose pixels are queries."""
    cdef Index in_level = tiles.how.points * per_point, in_head = tiles.levels.size() * in_level
    cdef Index pitch = tiles.heads * in_head
    return moved(Map(<char*>whole, sizeof(real), tiles.queries * pitch, 1, pitch), tile.image,
                 tile.head * in_head + tile.levels.start * in_level, tile.queries.start)
