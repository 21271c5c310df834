# The three forms in which Winograd's filters may wait, and the way from each to the products.
#
# Transformed filters are four times as large, so they are kept only if they stay in cache. Larger
# ones are read from memory sooner as they are, or in panels, which save transposing them.

from cython.parallel cimport prange

from cupyops.cpu.convolution.dimensions cimport Dimensions, in_weights
from cupyops.cpu.convolution.loops cimport ConvolutionLoops
from cupyops.cpu.convolution.winograd.blocking cimport POINTS, Blocking
from cupyops.cpu.convolution.winograd.operands cimport TapOrder
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, take_block, take_digit
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, real


cdef enum Form:
    PLAIN
    PANELS  # each block is [channel][tap][filter]
    TRANSFORMED  # each block is [point][channel][filter]


cdef struct Filters:
    Dimensions* dims
    Blocking* size
    TapOrder taps
    Form form
    const void* values  # unless plain, blocks in the order [group][panel][tap in depth][channels]


cdef struct FilterBlock:
    Index group, tap
    Span filters, channels


cdef inline Index block_count(Filters* filters) noexcept nogil:
    cdef Dimensions* dims = filters.dims
    cdef Index panels = dims.groups * ceil_div(dims.filters, filters.size.panel)
    return panels * dims.axes[0].taps * ceil_div(dims.channels, filters.size.channels)


cdef inline Index block_size(Blocking* size, Form form) noexcept nogil:
    return POINTS * size.filter_pitch if form == TRANSFORMED else 9 * size.channels * size.panel


cdef inline Index _number_of(Filters* filters, FilterBlock block) noexcept nogil:
    cdef Dimensions* dims = filters.dims
    cdef Blocking* size = filters.size
    cdef Index number = block.group * ceil_div(dims.filters, size.panel)
    number = (number + block.filters.start // size.panel) * dims.axes[0].taps + block.tap
    return number * ceil_div(dims.channels, size.channels) + block.channels.start // size.channels


cdef inline const real* transformed(
    const ConvolutionLoops[real]* simd, Filters* filters, FilterBlock block, real* taps, real* room
) noexcept nogil:
    """Give a block of transformed filters, which are made in `room` if need be."""
    cdef Blocking* size = filters.size
    cdef const real* packed = <const real*>filters.values
    cdef Index i
    cdef Span part
    if filters.form != PLAIN:
        packed += _number_of(filters, block) * block_size(size, filters.form)
    if filters.form == TRANSFORMED:
        return packed
    if filters.form == PANELS:
        _transform(simd, filters, block, Span(0, block.channels.count), packed, room)
        return room
    for i in range(ceil_div(block.channels.count, size.transposed)):
        part = block_of(i, size.transposed, block.channels.count)
        _transpose(simd, filters, block, part, taps)
        _transform(simd, filters, block, part, taps, room)
    return room


cdef inline Ahead* fetch_following(
    Ahead* ahead, Filters* filters, FilterBlock block, Index tiles, Index itemsize
) noexcept nogil:
    """Have the products of one block of panels fetch the next, which usually lies after it."""
    if filters.form != PANELS:
        return NULL
    cdef Index size = block_size(filters.size, PANELS) * itemsize
    ahead.restart(0.8 * POINTS * tiles * block.channels.count * block.filters.count)
    ahead.add(<const char*>filters.values + (_number_of(filters, block) + 1) * size, size, 1, 0)
    return ahead


cdef inline void _transpose(
    const ConvolutionLoops[real]* simd, Filters* filters, FilterBlock block, Span part, real* taps
) noexcept nogil:
    """Give each of the nine taps of some of a block's channels a row of filters."""
    cdef Dimensions* dims = filters.dims
    cdef TapOrder order = filters.taps
    cdef const real* w = <const real*>filters.values
    w += in_weights(dims, block.group, block.filters.start, block.channels.start + part.start)
    w += order.first - order.first % 9 + block.tap * order.in_depth
    cdef Index c, panel = filters.size.panel
    cdef Index together = part.count if dims.channel_pitch == 9 else 1
    for c in range(part.count // together):
        simd.transpose(block.filters.count, 9 * together, w + c * dims.channel_pitch,
                       dims.filter_pitch, taps + 9 * c * panel, panel)


cdef inline void _transform(
    const ConvolutionLoops[real]* simd, Filters* filters, FilterBlock block, Span part,
    const real* taps, real* points,
) noexcept nogil:
    cdef Index c, panel = filters.size.panel
    for c in range(part.count):
        simd.transform_filters(block.filters.count, taps + (9 * c + filters.taps.first % 9) * panel,
                               filters.taps.in_row * panel, points + (part.start + c) * panel,
                               filters.size.filter_pitch)


cdef inline void pack_filters(
    const ConvolutionLoops[real]* simd, Filters* plain, Form form, real* packed, Team team
) except *:
    """Write the plain filters in another form, into zeros."""
    cdef Scratch taps = team.lanes(9 * plain.size.transposed * plain.size.panel, True)
    cdef Index number, pitch = block_size(plain.size, form)
    for number in prange(block_count(plain), nogil=True, num_threads=team.threads):
        _pack_block(simd, plain, form, number, <real*>mine(taps), packed + number * pitch)


cdef inline void _pack_block(
    const ConvolutionLoops[real]* simd, Filters* plain, Form form, Index number, real* taps,
    real* packed,
) noexcept nogil:
    cdef FilterBlock block
    block.channels = take_block(&number, plain.size.channels, plain.dims.channels)
    block.tap = take_digit(&number, plain.dims.axes[0].taps)
    block.filters = take_block(&number, plain.size.panel, plain.dims.filters)
    block.group = number
    if form == TRANSFORMED:
        transformed(simd, plain, block, taps, packed)
    else:
        _transpose(simd, plain, block, Span(0, block.channels.count), packed)
