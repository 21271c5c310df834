# How a correlation or its weight gradient is dealt into tasks, and each task into blocks.
#
# A forward task owns the results of one tile, and goes through the channels. A task of the weight
# gradient owns some weights in one of several partial sums, and goes through a share of the tiles.

from numpy cimport PyArray_NBYTES, PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.convolution.dimensions cimport Dimensions, Tile, in_weights, tile_at, tile_count
from cupyops.cpu.runtime.boundary cimport bounds_of, data, empty
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, share_of, take_block, take_digit
from cupyops.cpu.runtime.partials cimport chunk_count
from cupyops.cpu.runtime.team cimport Scratch
from cupyops.cpu.simd.loops cimport Bounds, Index, Span


cdef enum:
    # The bytes that are probably in cache already. An image was just written, but weights were not.
    CACHED_IMAGES = 4 << 20
    CACHED_WEIGHTS = 256 << 10


cdef struct BlockSize:
    Index groups, channels, filters  # in a block; several groups only if each is whole
    Index panels  # the blocks of filters in a task


cdef struct Job:
    Dimensions* dims
    BlockSize sizes
    Index tasks
    Index chunks  # the weight gradient's partial sums, or 0 for a correlation
    const void* x
    Bounds bounds
    void* w  # or the partial sums, which then read y
    const void* bias
    void* y
    bint fetches_x, fetches_w, fetches_y  # ahead of their use
    Scratch inputs, weights, outputs, tables


cdef struct Block:
    Tile tile
    Span groups, channels, filters
    Index chunk, panel
    bint first, last  # among the blocks of its task that add to the same sums
    bint ends_task


cdef inline Job forward_job(
    Dimensions* dims, BlockSize sizes, ndarray x, ndarray w, ndarray bias, ndarray y
) noexcept:
    cdef Job job = _job(dims, sizes, x, y)
    job.tasks *= tile_count(dims)
    job.w, job.bias = data(w), data(bias)
    job.fetches_w = PyArray_NBYTES(w) > CACHED_WEIGHTS
    return job


cdef inline ndarray start_weight_grad(
    Job* job, Dimensions* dims, BlockSize sizes, ndarray x, ndarray gy, tuple shape
):
    """Fill in a job, and give the array of its partial sums."""
    job[0] = _job(dims, sizes, x, gy)
    job.tasks *= ceil_div(dims.channels, sizes.channels)
    job.chunks = chunk_count(tile_count(dims), job.tasks, shape[0] * dims.filter_pitch,
                             PyArray_SIZE(x) + PyArray_SIZE(gy))
    cdef ndarray partials = empty((job.chunks,) + shape, PyArray_TYPE(x))
    job.tasks, job.w = job.tasks * job.chunks, data(partials)
    return partials


cdef inline Job _job(Dimensions* dims, BlockSize sizes, ndarray x, ndarray y) noexcept:
    cdef Job job
    job.dims, job.sizes, job.chunks = dims, sizes, 0
    job.tasks = ceil_div(dims.groups, sizes.groups)
    job.tasks *= ceil_div(dims.filters, sizes.panels * sizes.filters)
    job.x, job.bounds, job.bias, job.y = data(x), bounds_of(x), NULL, data(y)
    job.fetches_x, job.fetches_w = PyArray_NBYTES(x) > CACHED_IMAGES, False
    job.fetches_y = PyArray_NBYTES(y) > CACHED_IMAGES
    return job


cdef inline Block block_at(Job* job, Index task, Index number) noexcept nogil:
    """Tasks follow the order of the arrays' memory."""
    cdef Dimensions* dims = job.dims
    cdef BlockSize sizes = job.sizes
    cdef Block block
    cdef Span terms, filters = take_block(&task, sizes.panels * sizes.filters, dims.filters)
    block.panel = take_digit(&number, ceil_div(filters.count, sizes.filters))
    block.filters = block_of(block.panel, sizes.filters, filters.count)
    block.filters.start += filters.start
    cdef Index in_image
    if job.chunks:
        block.channels = take_block(&task, sizes.channels, dims.channels)
        block.groups = take_block(&task, sizes.groups, dims.groups)
        terms = share_of(task, job.chunks, tile_count(dims))
        block.chunk, block.tile = task, tile_at(dims, terms.start + number)
    else:
        in_image = take_digit(&task, dims.tiles_per_image)
        block.groups = take_block(&task, sizes.groups, dims.groups)
        terms = Span(0, ceil_div(dims.channels, sizes.channels))
        block.channels = block_of(number, sizes.channels, dims.channels)
        block.chunk, block.tile = 0, tile_at(dims, task * dims.tiles_per_image + in_image)
    block.first, block.last = number == 0, number == terms.count - 1
    block.ends_task = block.last and (block.panel + 1) * sizes.filters >= filters.count
    return block


cdef inline Span planes_in(Job* job, Block* block) noexcept nogil:
    """A block's input planes, counted across the groups."""
    return Span(block.groups.start * job.dims.channels + block.channels.start,
                block.groups.count * block.channels.count)


cdef inline Span planes_out(Job* job, Block* block) noexcept nogil:
    return Span(block.groups.start * job.dims.filters + block.filters.start,
                block.groups.count * block.filters.count)


cdef inline Index first_weight(Job* job, Block* block) noexcept nogil:
    return in_weights(job.dims, block.chunk * job.dims.groups + block.groups.start,
                      block.filters.start, block.channels.start)
