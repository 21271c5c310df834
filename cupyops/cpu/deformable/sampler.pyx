"""The operands, geometry and layouts that forward and backward share.

Channels go in blocks, each within one group and one offset group. The input, in either layout,
is copied to channels-last blocks. A tile of samples has a row per output pixel, and in it a block's
channels for each tap in turn. The weights are reordered to match.
"""

cimport cython
from cython.parallel cimport prange
from numpy cimport import_array

from cupyops.cpu.runtime.boundary cimport advanced, data, load
from cupyops.cpu.runtime.channels_last cimport block_width, clear
from cupyops.cpu.runtime.counting cimport skewed, take_block, take_digit, volume
from cupyops.cpu.runtime.feature_maps cimport (
    has_plain_planes,
    load_map,
    map_of,
    read_block,
    read_planes,
)
from cupyops.cpu.runtime.team cimport mine, team_for

import_array()

cdef enum:
    COPY_BLOCK = 4096  # input pixels


cdef struct Planes:
    void* first
    Index pitch


@cython.final
cdef class Sampler:
    def __init__(self, x, offset, mask, w, deformation, Index widest):
        window = deformation.window
        self.x, self.w = load_map(x), load(w)
        self.offset, self.mask = load_map(offset), load_map(mask)
        self.offsets, self.masks = map_of(self.offset), map_of(self.mask)
        self.rank, self.size, self.outputs = window.rank, window.input, window.output
        self.kernel, self.stride = window.kernel, window.stride
        self.dilation, self.before = window.dilation, window.before
        self.taps, self.plane = volume(self.kernel), volume(self.size)
        self.pixels = volume(self.outputs)
        self.batch, self.channels, self.group_channels = len(x), x.shape[1], w.shape[1]
        self.groups = self.channels // self.group_channels
        self.filters = len(w) // self.groups
        self.offset_groups = offset.shape[1] // (self.rank * self.taps)
        self.differentiated = sum([1 << axis for axis in deformation.axes])

        cdef Index c = 0, width, per_group = self.group_channels
        cdef Index per_offset = self.channels // self.offset_groups
        while c < self.channels:
            width = block_width(min(per_group - c % per_group, per_offset - c % per_offset), widest)
            self.blocks.push_back(Block(c, width, c // per_group, c // per_offset))
            c += width

        self.sample_pitch = skewed(self.taps * min(widest, per_group))
        self.filter_pitch = skewed(self.filters)
        self.weight_pitch = skewed(self.channels * self.taps)
        self.team = team_for(<double>self.batch * self.pixels * self.channels * self.taps, self.w)
        self.samples = self.team.lanes(min(TILE, self.pixels) * self.sample_pitch, True)
        self.tile_outputs = self.team.scratch(min(TILE, self.pixels) * self.filter_pitch)
        if not has_plain_planes(self.offsets):
            self.tile_offsets = self.team.scratch(self.taps * self.rank * TILE)
        if not has_plain_planes(self.masks):
            self.tile_masks = self.team.scratch(self.taps * TILE)

    cdef void find_tile(self, Index number, Tile* tile) noexcept nogil:
        """Describe a tile, given its number among those of all images."""
        tile.pixels = take_block(&number, TILE, self.pixels)
        tile.image, tile.offset_group = number, -1
        cdef Index j, axis, rest = tile.pixels.start
        cdef Index at[3]
        for axis in range(2, -1, -1):
            at[axis] = take_digit(&rest, self.outputs[axis])
        for j in range(TILE):
            for axis in range(3):
                tile.position[axis][j] = <int>(at[axis] * self.stride[axis] - self.before[axis])
            for axis in range(2, -1, -1):
                at[axis] += 1
                if at[axis] < self.outputs[axis]:
                    break
                at[axis] = 0

    cdef Tap tap_of(self, Tile* tile, Index number) noexcept nogil:
        cdef Tap tap
        cdef Index i, axis
        tap.rank, tap.pixels = self.rank, tile.pixels.count
        tap.offset_pitch, tap.differentiated = self.pixels, self.differentiated
        for i in range(self.rank - 1, -1, -1):
            axis = i + 3 - self.rank
            tap.size[i], tap.position[i] = self.size[axis], tile.position[axis]
            tap.shift[i] = take_digit(&number, self.kernel[axis]) * self.dilation[axis]
        return tap


cdef void copy_images(const DeformableLoops[real]* simd, Sampler sampler) except *:
    sampler.images = sampler.team.shared(sampler.batch * sampler.channels * (sampler.plane + 1))
    cdef Map x = map_of(sampler.x)
    cdef Index task, tasks = sampler.batch * sampler.blocks.size()
    tasks *= ceil_div(sampler.plane + 1, COPY_BLOCK)
    for task in prange(tasks, nogil=True, num_threads=sampler.team.threads):
        _copy_block(simd, sampler, x, task)


cdef void _copy_block(
    const DeformableLoops[real]* simd, Sampler sampler, Map x, Index task
) noexcept nogil:
    cdef Span pixels = take_block(&task, COPY_BLOCK, sampler.plane + 1)
    cdef Block block = sampler.blocks[take_digit(&task, sampler.blocks.size())]
    cdef real* image = <real*>sampler.images + sampler.in_images(task, block)
    if pixels.start + pixels.count > sampler.plane:
        clear(image + sampler.plane * block.width, block.width)
        pixels.count -= 1
    read_block(simd, moved(x, task, block.channel, pixels.start), block.width, pixels.count,
               image + pixels.start * block.width, block.width)


cdef real* weight_rows(const DeformableLoops[real]* simd, Sampler sampler) except NULL:
    """Copy the weights to one row per filter of a group, in which the groups lie side by side."""
    cdef real* rows = <real*>sampler.team.shared(sampler.filters * sampler.weight_pitch)
    cdef Index m, length = sampler.channels * sampler.taps
    for m in range(sampler.filters):  # a product multiplies the rest of a row's last vector too
        clear(rows + m * sampler.weight_pitch + length, sampler.weight_pitch - length)
    clear(rows + sampler.filters * sampler.weight_pitch, simd.lanes)
    move_weights(simd, sampler, <real*>data(sampler.w), rows, False)
    return rows


cdef void move_weights(
    const DeformableLoops[real]* simd, Sampler sampler, real* w, real* rows, bint back
) noexcept:
    cdef Index i, m, first, taps = sampler.taps, filters = sampler.filters
    cdef Block block
    cdef real* row
    for i in prange(<Index>sampler.blocks.size(), nogil=True, num_threads=sampler.team.threads):
        block = sampler.blocks[i]
        for m in range(filters):
            first = (block.group * (filters - 1) + m) * sampler.group_channels + block.channel
            row = rows + m * sampler.weight_pitch + block.channel * taps
            if back:
                simd.transpose(taps, block.width, row, block.width, w + first * taps, taps)
            else:
                simd.transpose(block.width, taps, w + first * taps, taps, row, block.width)


cdef real* sample_tile(
    const DeformableLoops[real]* simd, Sampler sampler, Tile* tile, Block block
) noexcept nogil:
    cdef real* samples = <real*>mine(sampler.samples)
    cdef Planes offsets = _tile_planes(simd, sampler.offsets, sampler.taps * sampler.rank, tile,
                                       block, sampler.tile_offsets)
    cdef Planes masks = _tile_planes(simd, sampler.masks, sampler.taps, tile, block,
                                     sampler.tile_masks)
    tile.offset_group = block.offset_group
    cdef Index i
    cdef Tap tap
    for i in range(sampler.taps):
        tap = sampler.tap_of(tile, i)
        tap.offset_pitch = offsets.pitch
        simd.sample(tap, block.width, <real*>offsets.first + i * sampler.rank * offsets.pitch,
                    advanced(<real*>masks.first, i * masks.pitch),
                    <real*>sampler.images + sampler.in_images(tile.image, block),
                    samples + i * block.width, sampler.sample_pitch)
    return samples


cdef inline Planes _tile_planes(
    const DeformableLoops[real]* simd, Map whole, Index count, Tile* tile, Block block, Scratch copy
) noexcept nogil:
    """Give a tile of the `count` planes of offsets, or of the mask, that serve a block."""
    cdef Map part = moved(whole, tile.image, block.offset_group * count, tile.pixels.start)
    if has_plain_planes(part):
        return Planes(part.first, part.channel)
    if tile.offset_group != block.offset_group:
        read_planes(simd, part, count, tile.pixels.count, <real*>mine(copy), TILE)
    return Planes(mine(copy), TILE)
