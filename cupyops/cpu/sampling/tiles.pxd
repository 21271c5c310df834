cimport cython
from libcpp.vector cimport vector
from numpy cimport ndarray

from cupyops.cpu.runtime.counting cimport ceil_div, take_block, take_digit
from cupyops.cpu.runtime.feature_maps cimport Map, moved
from cupyops.cpu.runtime.team cimport Scratch, Team
from cupyops.cpu.sampling.loops cimport Level, Queries, Sampling, SamplingLoops
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, real


cdef struct Tile:
    Index image, head
    Span queries, levels


@cython.final
cdef class Tiles:
    cdef ndarray positions, weights
    cdef vector[Level] levels
    cdef Sampling how
    cdef Team team
    cdef Index batch, queries, heads
    cdef Index channels  # of one head
    cdef Index length  # of a tile
    cdef Index pitch  # of its planes
    cdef Scratch position_planes, weight_planes

    cdef Scratch planes_for(self, ndarray operand) except *

    cdef inline Index count(self) noexcept nogil:
        return self.batch * ceil_div(self.queries, self.length) * self.heads

    cdef inline Tile find(self, Index number) noexcept nogil:
        """Describe one of the `count` tiles, with all its levels."""
        cdef Span queries = take_block(&number, self.length, self.queries)
        cdef Index head = take_digit(&number, self.heads)
        return Tile(number, head, queries, Span(0, self.levels.size()))

    cdef inline Tile following(self, Tile tile) noexcept nogil:
        """The next queries of the same head, of which there may be none."""
        tile.queries.start += tile.queries.count
        tile.queries.count = min(self.length, self.queries - tile.queries.start)
        return tile

    cdef inline Map head_of(self, Map whole, Tile tile, Index pixel) noexcept nogil:
        """The part of a map that has a tile's image and channels, from some pixel on."""
        return moved(whole, tile.image, tile.head * self.channels, pixel)


cdef Queries[real] read_queries(
    const SamplingLoops[real]* simd, Tiles tiles, Tile tile, Ahead* ahead
) noexcept nogil
cdef Map numbers_of(Tiles tiles, Tile tile, real* whole, Index per_point) noexcept nogil
