cimport cython
from libc.stdint cimport uint64_t
from numpy cimport ndarray

from cupyops.cpu.pooling.indices cimport Indices, Reach
from cupyops.cpu.pooling.stacks cimport Chunk, Stack, columns_of, fetch, rows_of
from cupyops.cpu.runtime.counting cimport take_block
from cupyops.cpu.runtime.image_order cimport ImageOrder
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Index


cdef enum:
    SHORT_CHUNK = 512  # for a survey; and where runs are summed, so that no block moves their ends


@cython.final
cdef class Picks:
    cdef ndarray array
    cdef object window
    cdef Stack indices
    cdef bint by_pixel, repeats
    cdef Index fewest_lanes
    cdef Index rank, batch, size
    cdef Index block, chunk, band  # lanes, indices and cells at a time
    cdef Index blocks, chunks, bands
    cdef ImageOrder images  # None without boxes, when each item is an image
    cdef Team team
    cdef Scratch index_room
    cdef Reach* reaches  # NULL if there is one band
    cdef int stripe_shift

    cdef void cut_lanes(self, Index block) noexcept
    cdef void cut_chunks(self) except *
    cdef void cut_for_reading(self) except *
    cdef void cut_bands(self, Index sum_size, Index itemsize) except *
    cdef Scratch scratch_for(self, const Stack* stack) except *

    cdef inline Index count_chunks(self) noexcept nogil:
        return self.indices.items.elements * self.blocks * self.chunks

    cdef inline Chunk chunk_at(self, Index number) noexcept nogil:
        cdef Chunk chunk
        chunk.cells = take_block(&number, self.chunk, self.indices.cells.elements)
        chunk.lanes = take_block(&number, self.block, self.indices.lanes)
        chunk.item = number
        return chunk

    cdef inline Indices indices_of(self, Chunk chunk) noexcept nogil:
        return Indices(fetch(&self.indices, chunk, mine(self.index_room)),
                       rows_of(chunk, self.by_pixel), columns_of(chunk, self.by_pixel),
                       self.by_pixel, self.repeats, 0)

    cdef inline Index count_bands(self) noexcept nogil:
        return self.batch * self.blocks * self.bands


cdef struct Walk:
    # The way through the chunks that may point into one band.
    Chunk band, chunk
    Index block
    Index next_item  # or the present one, if it is the last
    Index position, stop, chunks_done
    uint64_t stripes
    bint backwards


cdef Walk walk_for(Picks picks, Index task, bint backwards) noexcept nogil
cdef bint advance(Picks picks, Walk* walk) noexcept nogil
