# How a correlation or its weight gradient is dealt into tasks, and each task into blocks.
#
# A forward task owns the results of one tile, and goes through the channels. A task of the weight
# gradient owns some weights in one of several partial sums, and goes through a share of the tiles.
# Either way, tasks follow the order of the arrays' memory.

from cupyops.cpu.convolution.dimensions cimport Dimensions, Tile, in_weights, tile_at, tile_count
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, share_of, take_block, take_digit
from cupyops.cpu.runtime.partials cimport chunk_count
from cupyops.cpu.simd.loops cimport Index, Span


cdef struct BlockSize:
    Index groups, channels, filters  # several groups only if each is whole
    Index panels  # in a task: blocks that differ only in their filters, and so share a patch


cdef struct Schedule:
    Dimensions* dims
    BlockSize size
    Index tasks
    Index chunks  # the partial sums of each result


cdef struct Block:
    Tile tile
    Span groups, channels, filters
    Index chunk, panel
    bint first, last  # among the blocks of its task that add to the same sums
    bint ends_task


cdef inline Schedule forward_schedule(Dimensions* dims, BlockSize size) noexcept:
    return Schedule(dims, size, _filter_shares(dims, size) * tile_count(dims), 1)


cdef inline Schedule weight_grad_schedule(
    Dimensions* dims, BlockSize size, Index result_size, Index operand_size
) noexcept:
    cdef Index owners = _filter_shares(dims, size) * ceil_div(dims.channels, size.channels)
    cdef Index chunks = chunk_count(tile_count(dims), owners, result_size, operand_size)
    return Schedule(dims, size, owners * chunks, chunks)


cdef inline Index _filter_shares(Dimensions* dims, BlockSize size) noexcept:
    return ceil_div(dims.groups, size.groups) * ceil_div(dims.filters, size.panels * size.filters)


cdef inline Block forward_block(Schedule* schedule, Index task, Index number) noexcept nogil:
    cdef Dimensions* dims = schedule.dims
    cdef Block block
    cdef Index blocks = ceil_div(dims.channels, schedule.size.channels)
    _take_filters(schedule, &task, &number, &block)
    cdef Index in_image = take_digit(&task, dims.tiles_per_image)
    block.groups = take_block(&task, schedule.size.groups, dims.groups)
    block.channels = block_of(number, schedule.size.channels, dims.channels)
    block.chunk, block.tile = 0, tile_at(dims, task * dims.tiles_per_image + in_image)
    _place_in_sum(&block, number, blocks)
    return block


cdef inline Block weight_grad_block(Schedule* schedule, Index task, Index number) noexcept nogil:
    cdef Dimensions* dims = schedule.dims
    cdef Block block
    _take_filters(schedule, &task, &number, &block)
    block.channels = take_block(&task, schedule.size.channels, dims.channels)
    block.groups = take_block(&task, schedule.size.groups, dims.groups)
    cdef Span tiles = share_of(task, schedule.chunks, tile_count(dims))
    block.chunk, block.tile = task, tile_at(dims, tiles.start + number)
    _place_in_sum(&block, number, tiles.count)
    return block


cdef inline void _take_filters(
    Schedule* schedule, Index* task, Index* number, Block* block
) noexcept nogil:
    """Remove the last digit of a task's number and of a block's, which choose the filters."""
    cdef BlockSize size = schedule.size
    cdef Span filters = take_block(task, size.panels * size.filters, schedule.dims.filters)
    cdef Index panels = ceil_div(filters.count, size.filters)
    block.panel = take_digit(number, panels)
    block.filters = block_of(block.panel, size.filters, filters.count)
    block.filters.start += filters.start
    block.ends_task = block.panel == panels - 1


cdef inline void _place_in_sum(Block* block, Index number, Index count) noexcept nogil:
    block.first, block.last = number == 0, number == count - 1
    block.ends_task &= block.last


cdef inline Span planes_in(Dimensions* dims, Block* block) noexcept nogil:
    """A block's input planes, counted across the groups."""
    return Span(block.groups.start * dims.channels + block.channels.start,
                block.groups.count * block.channels.count)


cdef inline Span planes_out(Dimensions* dims, Block* block) noexcept nogil:
    return Span(block.groups.start * dims.filters + block.filters.start,
                block.groups.count * block.filters.count)


cdef inline Index first_weight(Dimensions* dims, Block* block) noexcept nogil:
    """Where a block's weights start in a plain array, or their gradient in the partial sums."""
    return in_weights(dims, block.chunk * dims.groups + block.groups.start, block.filters.start,
                      block.channels.start)
