"""Deformable convolution. Tiles of samples go straight into products, so no column matrix exists.

The input is copied to channels-last once, in blocks that lie within one group and one offset group.
A tile of samples has a row per output pixel, and in it a block's channels for each tap in turn. The
weights are reordered to match.
"""

import math

import numpy as np

cimport cython
from cython.parallel cimport prange
from libcpp.vector cimport vector
from numpy cimport PyArray_SIZE, PyArray_TYPE, import_array, ndarray

from cupyops.cpu.channels_last cimport block_width, clear
from cupyops.cpu.counting cimport block_of, ceil_div, share_of, skewed, take_block, take_digit, volume
from cupyops.cpu.loops cimport Index, Loops, Span, Steps, Tap, real
from cupyops.cpu.partials cimport chunk_count, total
from cupyops.cpu.runtime cimport (
    Scratch,
    Team,
    advanced,
    data,
    dense,
    doubles,
    empty,
    finished,
    floats,
    is_double,
    mine,
    team_for,
)

import_array()

cdef enum:
    TILE = 48  # output pixels
    WIDEST_BLOCK = 32
    COPY_BLOCK = 4096  # input pixels


cdef struct Block:
    Index channel, width, group, offset_group


cdef struct Tile:
    Index image
    Span pixels
    int position[3][TILE]  # of each pixel's window


def deform_conv(x, offset, mask, w, bias, window, axes):
    cdef ndarray shifts = dense(bias)
    cdef tuple shape = (len(x), len(w)) + window.output[-window.rank :]
    cdef ndarray y = empty(shape, PyArray_TYPE(dense(w[:0])))
    if PyArray_SIZE(y) and w.size == 0:
        y[...] = 0 if bias is None else shifts.reshape((-1,) + (1,) * window.rank)
    elif PyArray_SIZE(y) and is_double(y):
        _forward(doubles, Job(x, offset, mask, w, window, axes, WIDEST_BLOCK), shifts, y)
    elif PyArray_SIZE(y):
        _forward(floats, Job(x, offset, mask, w, window, axes, WIDEST_BLOCK), shifts, y)
    return finished(y, x)


def deform_conv_grads(gy, x, offset, mask, w, window, axes, wanted):
    if gy.size == 0 or w.size == 0:
        pairs = zip((x, offset, mask, w), wanted)
        return tuple([np.zeros(a.shape, x.dtype.type) if asked else None for a, asked in pairs])
    # The scatter's tasks are whole blocks, so with few of those, narrower ones are better.
    width = WIDEST_BLOCK if len(x) * x.shape[1] > WIDEST_BLOCK else WIDEST_BLOCK // 2
    cdef Job job = Job(x, offset, mask, w, window, axes, width)
    cdef ndarray source = dense(gy)
    grads = _backward(doubles, job, source, wanted) if is_double(source) else _backward(floats, job, source, wanted)
    return tuple([finished(grad, x) for grad in grads])


@cython.final
cdef class Job:
    """The operands and geometry that forward and both gradient passes share."""

    cdef ndarray x, offset, mask, w
    cdef const void* offsets
    cdef const void* masks
    cdef Team team
    cdef Index rank, batch, channels, groups, filters, offset_groups, taps, plane, pixels
    cdef Index size[3]
    cdef Index outputs[3]
    cdef Index kernel[3]
    cdef Index stride[3]
    cdef Index dilation[3]
    cdef Index before[3]
    cdef unsigned differentiated
    cdef vector[Block] blocks
    cdef void* images  # the input, channels-last
    cdef Index sample_pitch, filter_pitch, weight_pitch
    cdef Scratch samples, outputs_scratch

    def __init__(self, x, offset, mask, w, window, axes, Index widest):
        self.x, self.offset, self.mask, self.w = dense(x), dense(offset), dense(mask), dense(w)
        self.offsets, self.masks = data(self.offset), data(self.mask)
        self.rank, self.size, self.outputs = window.rank, window.input, window.output
        self.kernel, self.stride = window.kernel, window.stride
        self.dilation, self.before = window.dilation, window.before
        self.taps, self.plane, self.pixels = volume(self.kernel), volume(self.size), volume(self.outputs)
        self.batch, self.channels = x.shape[:2]
        self.groups = self.channels // w.shape[1]
        self.filters = len(w) // self.groups
        self.offset_groups = offset.shape[1] // (self.rank * self.taps)
        self.differentiated = sum([1 << axis for axis in axes])

        cdef Index channel = 0, width, left
        cdef Index per_group = self.channels // self.groups
        cdef Index per_offset = self.channels // self.offset_groups
        while channel < self.channels:
            left = min(per_group - channel % per_group, per_offset - channel % per_offset)
            width = block_width(left, widest)
            self.blocks.push_back(Block(channel, width, channel // per_group, channel // per_offset))
            channel += width

        self.team = team_for(<double>self.batch * self.pixels * self.channels * self.taps, self.x)
        self.sample_pitch = skewed(self.taps * min(widest, per_group))
        self.filter_pitch, self.weight_pitch = skewed(self.filters), skewed(self.channels * self.taps)
        self.samples = self.team.scratch(min(TILE, self.pixels) * self.sample_pitch)
        self.outputs_scratch = self.team.scratch(min(TILE, self.pixels) * self.filter_pitch)

    cdef inline Index tile_count(self) noexcept nogil:
        return ceil_div(self.pixels, TILE)

    cdef void find_tile(self, Index number, Tile* tile) noexcept nogil:
        """Describe a tile, given its number among those of all images."""
        tile.pixels = take_block(&number, TILE, self.pixels)
        tile.image = number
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

    cdef inline Index tap_plane(self, Tile* tile, Block block, Index tap) noexcept nogil:
        """Where a tap's plane starts in the mask. In the offsets it is `rank` times as far."""
        return ((tile.image * self.offset_groups + block.offset_group) * self.taps + tap) * self.pixels

    cdef inline Index in_images(self, Index image, Block block) noexcept nogil:
        return (image * self.channels + block.channel) * (self.plane + 1)

    cdef inline Index in_outputs(self, Tile* tile, Block block) noexcept nogil:
        return (tile.image * self.groups + block.group) * self.filters * self.pixels + tile.pixels.start


cdef void _copy_images(const Loops[real]* simd, Job job) except *:
    job.images = job.team.shared(job.batch * job.channels * (job.plane + 1))
    cdef const real* x = <const real*>data(job.x)
    cdef Index task, tasks = job.batch * job.blocks.size() * ceil_div(job.plane + 1, COPY_BLOCK)
    for task in prange(tasks, nogil=True, num_threads=job.team.threads):
        _copy_block(simd, job, x, task)


cdef void _copy_block(const Loops[real]* simd, Job job, const real* x, Index task) noexcept nogil:
    cdef Span pixels = take_block(&task, COPY_BLOCK, job.plane + 1)
    cdef Block block = job.blocks[take_digit(&task, job.blocks.size())]
    cdef real* image = <real*>job.images + job.in_images(task, block)
    if pixels.start + pixels.count > job.plane:
        clear(image + job.plane * block.width, block.width)
        pixels.count -= 1
    simd.transpose(block.width, pixels.count,
                   x + (task * job.channels + block.channel) * job.plane + pixels.start, job.plane,
                   image + pixels.start * block.width, block.width)


cdef void _reorder_weights(
    const Loops[real]* simd, Job job, real* w, real* reordered, bint back
) noexcept:
    """Copy the weights to rows of `weight_pitch`, one per filter of a group, or back."""
    cdef Index i, m, per_group = job.channels // job.groups, count = job.blocks.size()
    cdef Block block
    cdef real* given
    cdef real* row
    for i in prange(count, nogil=True, num_threads=job.team.threads):
        block = job.blocks[i]
        for m in range(job.filters):
            given = w + ((block.group * job.filters + m) * per_group + block.channel % per_group) * job.taps
            row = reordered + m * job.weight_pitch + block.channel * job.taps
            if back:
                simd.transpose(job.taps, block.width, row, block.width, given, job.taps)
            else:
                simd.transpose(block.width, job.taps, given, job.taps, row, block.width)


cdef real* _reordered_weights(const Loops[real]* simd, Job job) except NULL:
    cdef real* reordered = <real*>job.team.shared(job.filters * job.weight_pitch)
    _reorder_weights(simd, job, <real*>data(job.w), reordered, False)
    return reordered


cdef real* _sample(const Loops[real]* simd, Job job, Tile* tile, Block block) noexcept nogil:
    cdef real* samples = <real*>mine(job.samples)
    cdef Index tap, first
    for tap in range(job.taps):
        first = job.tap_plane(tile, block, tap)
        simd.sample(job.tap_of(tile, tap), block.width,
                    <const real*>job.offsets + first * job.rank + tile.pixels.start,
                    advanced(<real*>job.masks, first + tile.pixels.start),
                    <real*>job.images + job.in_images(tile.image, block),
                    samples + tap * block.width, job.sample_pitch)
    return samples


cdef void _forward(const Loops[real]* simd, Job job, ndarray bias, ndarray y) except *:
    _copy_images(simd, job)
    cdef real* rows = _reordered_weights(simd, job)
    cdef real* weights = <real*>job.team.shared(job.channels * job.taps * job.filter_pitch)
    cdef Index i, first, count = job.blocks.size()
    for i in prange(count, nogil=True, num_threads=job.team.threads):
        first = job.blocks[i].channel * job.taps
        simd.transpose(job.filters, job.blocks[i].width * job.taps, rows + first, job.weight_pitch,
                       weights + first * job.filter_pitch, job.filter_pitch)

    cdef Steps steps = job.team.steps(job.sample_pitch, 1, job.filter_pitch)
    cdef const real* shifts = <const real*>data(bias)
    cdef real* out = <real*>data(y)
    count = job.batch * job.tile_count()
    for i in prange(count, nogil=True, num_threads=job.team.threads, schedule="guided"):
        _forward_tile(simd, job, steps, weights, shifts, out, i)


cdef void _forward_tile(
    const Loops[real]* simd, Job job, Steps steps, const real* weights, const real* bias, real* y,
    Index number,
) noexcept nogil:
    cdef Tile tile
    job.find_tile(number, &tile)
    cdef real* outputs = <real*>mine(job.outputs_scratch)
    cdef Index i, j, m, per_group = job.channels // job.groups
    cdef Block block
    for i in range(<Index>job.blocks.size()):
        block = job.blocks[i]
        simd.product(tile.pixels.count, job.filters, Steps(steps.at, job.taps * block.width),
                     _sample(simd, job, &tile, block), job.sample_pitch,
                     weights + block.channel * job.taps * job.filter_pitch, outputs, job.filter_pitch,
                     NULL, block.channel % per_group > 0)
        if (block.channel + block.width) % per_group:
            continue
        for j in range(tile.pixels.count if bias else 0):
            for m in range(job.filters):
                outputs[j * job.filter_pitch + m] += bias[block.group * job.filters + m]
        simd.transpose(tile.pixels.count, job.filters, outputs, job.filter_pitch,
                       y + job.in_outputs(&tile, block), job.pixels)


cdef tuple _backward(const Loops[real]* simd, Job job, ndarray gy, wanted):
    if any(wanted[1:]):
        _copy_images(simd, job)
    grads = _sample_grads(simd, job, gy, wanted) if any(wanted[:3]) else (None, None, None)
    return grads + (_weight_grad(simd, job, gy) if wanted[3] else None,)


cdef struct Scatter:
    # Each offset group's blocks are dealt into shares, each with its own partial goffset and gmask.
    Index shares
    const Index* first_block  # of each offset group
    Steps steps
    const void* weights
    const void* gy
    void* gx
    void* goffset
    void* gmask
    Scratch pixels


cdef tuple _sample_grads(const Loops[real]* simd, Job job, ndarray gy, wanted):
    """Give the gradients of the input, the offsets and the mask."""
    cdef vector[Index] first_block = vector[Index](job.offset_groups + 1)
    cdef Index i, widest = 0, owners = job.batch * job.offset_groups
    for i in range(<Index>job.blocks.size()):
        first_block[job.blocks[i].offset_group + 1] = i + 1
        widest = max(widest, job.blocks[i].width)

    cdef Scatter scatter
    # The partial sums should be no larger than the input, and the thread count must play no part.
    cdef Index affordable = max(job.channels // job.offset_groups // WIDEST_BLOCK, 2)
    scatter.shares = min(first_block[1], affordable, ceil_div(32, owners))
    dtype, partial = gy.dtype, (scatter.shares,)
    cdef ndarray gx = np.empty_like(job.x) if wanted[0] else None
    cdef ndarray goffset = np.zeros(partial + (<object>job.offset).shape, dtype) if wanted[1] else None
    cdef ndarray gmask = np.zeros(partial + (<object>job.mask).shape, dtype) if wanted[2] else None
    scatter.gy, scatter.gx, scatter.goffset, scatter.gmask = data(gy), data(gx), data(goffset), data(gmask)
    scatter.first_block = first_block.data()
    scatter.steps = job.team.steps(job.filters, 1, job.weight_pitch)
    scatter.weights = _reordered_weights(simd, job)
    scatter.pixels = job.team.scratch((job.plane + 1) * widest if wanted[0] else 0)
    cdef int threads = min(job.team.threads, owners * scatter.shares)
    for i in prange(owners * scatter.shares, nogil=True, num_threads=threads, schedule="dynamic"):
        _scatter_share(simd, job, &scatter, i)
    return gx, total(goffset), total(gmask)


cdef void _scatter_share(
    const Loops[real]* simd, Job job, const Scatter* scatter, Index task
) noexcept nogil:
    cdef Index share = take_digit(&task, scatter.shares)
    cdef const Index* first = scatter.first_block + take_digit(&task, job.offset_groups)
    cdef Span blocks = share_of(share, scatter.shares, first[1] - first[0])
    cdef real* pixels = <real*>mine(scatter.pixels) if scatter.gx else NULL
    cdef Index i, number, image = task
    cdef Block block
    cdef Tile tile
    for i in range(blocks.start, blocks.start + blocks.count):
        block = job.blocks[first[0] + i]
        if pixels:
            clear(pixels, (job.plane + 1) * block.width)
        for number in range(job.tile_count()):
            job.find_tile(image * job.tile_count() + number, &tile)
            _scatter_tile(simd, job, scatter, &tile, block, share, pixels)
        if pixels:
            simd.transpose(job.plane, block.width, pixels, block.width,
                           <real*>scatter.gx + (image * job.channels + block.channel) * job.plane,
                           job.plane)


cdef void _scatter_tile(
    const Loops[real]* simd, Job job, const Scatter* scatter, Tile* tile, Block block, Index share,
    real* pixels,
) noexcept nogil:
    cdef real* gy = <real*>mine(job.outputs_scratch)
    cdef real* gsamples = <real*>mine(job.samples)
    simd.transpose(job.filters, tile.pixels.count,
                   <const real*>scatter.gy + job.in_outputs(tile, block), job.pixels, gy,
                   job.filter_pitch)
    simd.product(tile.pixels.count, job.taps * block.width, scatter.steps, gy, job.filter_pitch,
                 <const real*>scatter.weights + block.channel * job.taps, gsamples, job.sample_pitch,
                 NULL, False)
    cdef Index tap, in_mask, in_offset
    cdef Index partial = share * job.batch * job.offset_groups * job.taps * job.pixels
    for tap in range(job.taps):
        in_mask = job.tap_plane(tile, block, tap) + tile.pixels.start
        in_offset = job.tap_plane(tile, block, tap) * job.rank + tile.pixels.start
        simd.sample_grads(
            job.tap_of(tile, tap), block.width, <const real*>job.offsets + in_offset,
            advanced(<real*>job.masks, in_mask),
            advanced(<real*>job.images, job.in_images(tile.image, block)),
            gsamples + tap * block.width, job.sample_pitch, pixels,
            advanced(<real*>scatter.goffset, partial * job.rank + in_offset),
            advanced(<real*>scatter.gmask, partial + in_mask),
        )


cdef ndarray _weight_grad(const Loops[real]* simd, Job job, ndarray gy):
    cdef Index task, size = job.filters * job.weight_pitch, owners = job.blocks.size()
    cdef Index chunks = chunk_count(job.batch * job.tile_count(), owners, size,
                                    PyArray_SIZE(job.x) + PyArray_SIZE(gy))
    cdef ndarray partials = empty((chunks, size), PyArray_TYPE(gy)), gw = np.empty_like(job.w)
    cdef real* sums = <real*>data(partials)
    cdef const real* source = <const real*>data(gy)
    cdef Steps steps = job.team.steps(TILE, 1, job.sample_pitch)
    for task in prange(chunks * owners, nogil=True, num_threads=job.team.threads, schedule="dynamic"):
        _sum_weight_block(simd, job, steps, source, job.blocks[task % owners],
                          share_of(task // owners, chunks, job.batch * job.tile_count()),
                          sums + task // owners * size)
    partials = total(partials)
    _reorder_weights(simd, job, <real*>data(gw), <real*>data(partials), True)
    return gw


cdef void _sum_weight_block(
    const Loops[real]* simd, Job job, Steps steps, const real* gy, Block block, Span tiles, real* gw
) noexcept nogil:
    cdef Tile tile
    cdef Index number
    for number in range(tiles.start, tiles.start + tiles.count):
        job.find_tile(number, &tile)
        simd.product(job.filters, job.taps * block.width, Steps(steps.at, tile.pixels.count),
                     gy + job.in_outputs(&tile, block), job.pixels, _sample(simd, job, &tile, block),
                     gw + block.channel * job.taps, job.weight_pitch, NULL, number > tiles.start)
