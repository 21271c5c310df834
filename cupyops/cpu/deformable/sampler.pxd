cimport cython
from libcpp.vector cimport vector
from numpy cimport ndarray

from cupyops.cpu.deformable.loops cimport DeformableLoops, Tap
from cupyops.cpu.runtime.counting cimport ceil_div
from cupyops.cpu.runtime.feature_maps cimport Map, moved
from cupyops.cpu.runtime.team cimport Scratch, Team
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef enum:
    TILE = 48  # output pixels
    WIDEST_BLOCK = 32  # channels


cdef struct Block:
    Index channel, width, group, offset_group


cdef struct Tile:
    Index image
    Span pixels
    Index offset_group  # whose offsets and mask `sample_tile` last read, or -1
    int position[3][TILE]  # of each pixel's window


@cython.final
cdef class Sampler:
    cdef ndarray x, offset, mask, w
    cdef Map offsets, masks
    cdef void* images  # the input, channels-last, once `copy_images` has run
    cdef Map output  # y or gy, which the caller sets
    cdef Team team
    cdef Index rank, batch, channels, groups, offset_groups
    cdef Index group_channels, filters  # in one group
    cdef Index taps, plane, pixels  # in a filter, an input channel and an output channel
    cdef Index size[3]
    cdef Index outputs[3]
    cdef Index kernel[3]
    cdef Index stride[3]
    cdef Index dilation[3]
    cdef Index before[3]
    cdef unsigned differentiated
    cdef vector[Block] blocks
    cdef Index sample_pitch, filter_pitch, weight_pitch
    cdef Scratch samples, tile_outputs, tile_offsets, tile_masks

    cdef void find_tile(self, Index number, Tile* tile) noexcept nogil
    cdef Tap tap_of(self, Tile* tile, Index number) noexcept nogil

    cdef inline Index tiles_per_image(self) noexcept nogil:
        return ceil_div(self.pixels, TILE)

    cdef inline Index in_offsets(
        self, Tile* tile, Block block, Index tap, Index planes
    ) noexcept nogil:
        """Where a tile starts in a C-ordered array with `planes` per tap: offsets or mask."""
        tap += (tile.image * self.offset_groups + block.offset_group) * self.taps
        return tap * planes * self.pixels + tile.pixels.start

    cdef inline Index in_images(self, Index image, Block block) noexcept nogil:
        return (image * self.channels + block.channel) * (self.plane + 1)

    cdef inline Map in_output(self, Tile* tile, Block block) noexcept nogil:
        return moved(self.output, tile.image, block.group * self.filters, tile.pixels.start)


cdef void copy_images(const DeformableLoops[real]* simd, Sampler sampler) except *
cdef real* weight_rows(const DeformableLoops[real]* simd, Sampler sampler) except NULL
cdef void move_weights(
    const DeformableLoops[real]* simd, Sampler sampler, real* w, real* rows, bint back
) noexcept
cdef real* sample_tile(
    const DeformableLoops[real]* simd, Sampler sampler, Tile* tile, Block block
) noexcept nogil
