# Groups of any width, as products of a block of channels with a panel of filters.
#
# Packed weights are [group][block][panel][tap][channel][filter], the order in which they are read.

from cython.parallel cimport prange

from cupyops.cpu.convolution.dimensions cimport Dimensions, in_weights
from cupyops.cpu.convolution.images cimport Target, epilogue_at, without_addends
from cupyops.cpu.convolution.indirect.windows cimport PhaseTaps, Tables, all_outputs, list_windows
from cupyops.cpu.convolution.indirect.finishing cimport activate_results
from cupyops.cpu.convolution.loops cimport (
    IDENTITY,
    ConvolutionLoops,
    PanelProduct,
    Upcoming,
    WindowTable,
)
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport (
    block_of,
    ceil_div,
    round_up,
    share_of,
    take_block,
    take_digit,
)
from cupyops.cpu.runtime.team cimport Scratch, mine
from cupyops.cpu.simd.activations cimport Activation
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef struct Forward:
    Tables tables
    PhaseTaps* phases
    Index phase_count
    Index outputs, channels  # in a block
    Index pieces  # the tasks that share the panels of the same outputs
    bint fetches  # whether the weights are too many to stay in cache
    const void* w
    Scratch panel  # where each block packs its own weights, if they are plain
    Target target


cdef struct WeightGrad:
    Tables tables
    PhaseTaps* phase
    Index outputs, groups, channels, filters  # in a block
    Index chunks
    const void* gy
    void* partials
    Scratch panel, sums


cdef inline Index packed_size(Dimensions* dims, Index lanes) noexcept nogil:
    return dims.groups * dims.channels * dims.kernel_size * round_up(dims.filters, lanes)


cdef inline Index _in_packed(
    Dimensions* dims, Index lanes, Index group, Span channels, Index filter
) noexcept nogil:
    cdef Index rows = (group * dims.channels + channels.start) * round_up(dims.filters, lanes)
    return (rows + filter * channels.count) * dims.kernel_size


cdef inline void pack_panels(
    const ConvolutionLoops[real]* simd, Dimensions* dims, Index block, const real* w, real* packed,
    int threads,
) noexcept:
    cdef Index task, tasks = dims.groups * ceil_div(dims.filters, simd.panel)
    for task in prange(tasks * ceil_div(dims.channels, block), nogil=True, num_threads=threads):
        _pack_task(simd, dims, block, w, packed, task)


cdef inline void _pack_task(
    const ConvolutionLoops[real]* simd, Dimensions* dims, Index block, const real* w, real* packed,
    Index task,
) noexcept nogil:
    cdef Span channels = take_block(&task, block, dims.channels)
    cdef Span filters = take_block(&task, simd.panel, dims.filters)
    _pack_panel(simd, dims, w, task, channels, filters,
                packed + _in_packed(dims, simd.lanes, task, channels, filters.start))


cdef inline void _pack_panel(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* w, Index group, Span channels,
    Span filters, real* panel,
) noexcept nogil:
    cdef Index c, taps = dims.kernel_size, width = round_up(filters.count, simd.lanes)
    if width > filters.count:
        clear(panel, taps * channels.count * width)
    w += in_weights(dims, group, filters.start, channels.start)
    if dims.channel_pitch == 1:
        simd.transpose(filters.count, channels.count, w, dims.filter_pitch, panel, width)
    elif taps == 1:
        simd.interleave(channels.count, filters.count, 1, w, dims.channel_pitch, 0, panel, width)
    else:
        for c in range(channels.count):
            simd.transpose(filters.count, taps, w + c * dims.channel_pitch, dims.filter_pitch,
                           panel + c * width, channels.count * width)


cdef inline void correlate(const ConvolutionLoops[real]* simd, Forward* call, int threads) noexcept:
    cdef Index task, tasks = ceil_div(all_outputs(call.tables.dims), call.outputs) * call.pieces
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="static"):
        _correlate_task(simd, call, task)


cdef inline void _correlate_task(
    const ConvolutionLoops[real]* simd, Forward* call, Index task
) noexcept nogil:
    cdef Dimensions* dims = call.tables.dims
    cdef Index i, group, first, last, panels = ceil_div(dims.filters, simd.panel)
    cdef Span outputs = take_block(&task, call.outputs, all_outputs(dims))
    cdef Span share = share_of(task, call.pieces, dims.groups * panels)
    cdef WindowTable windows
    for i in range(call.phase_count):
        windows = list_windows(&call.tables, call.phases + i, outputs)
        for group in range(share.start // panels, ceil_div(share.start + share.count, panels)):
            first = max(share.start - group * panels, 0)
            last = min(share.start + share.count - group * panels, panels)
            _multiply_group(simd, call, &windows, group, Span(first, last - first))
        first = _first_filter(dims, simd.panel, share.start)
        last = _first_filter(dims, simd.panel, share.start + share.count)
        activate_results(simd, &windows, Span(first, last - first), &call.target)


cdef inline Index _first_filter(Dimensions* dims, Index width, Index panel) noexcept nogil:
    """Panels and filters both count across the groups."""
    cdef Index in_group = take_digit(&panel, ceil_div(dims.filters, width))
    return panel * dims.filters + in_group * width


cdef inline void _multiply_group(
    const ConvolutionLoops[real]* simd, Forward* call, WindowTable* windows, Index group,
    Span panels,
) noexcept nogil:
    cdef Dimensions* dims = call.tables.dims
    cdef const real* w = <const real*>call.w
    cdef Index block, panel, first, blocks = ceil_div(dims.channels, call.channels)
    cdef Span channels, filters
    cdef PanelProduct[real] product
    cdef Upcoming upcoming = Upcoming(w, 0)
    for block in range(blocks):
        channels = block_of(block, call.channels, dims.channels)
        product.channels = Span(group * dims.channels + channels.start, channels.count)
        product.accumulate = block > 0
        for panel in range(panels.start, panels.start + panels.count):
            filters = block_of(panel, simd.panel, dims.filters)
            first = group * dims.filters + filters.start
            product.filters, product.y = filters.count, <real*>call.target.y + first
            if block == blocks - 1:
                epilogue_at(&call.target, first, first, &product.last)
            else:
                without_addends(Activation(IDENTITY, 0), &product.last)
            if call.panel.base:
                product.weights = <real*>mine(call.panel)
                _pack_panel(simd, dims, w, group, channels, filters, <real*>mine(call.panel))
            else:
                product.weights = w + _in_packed(dims, simd.lanes, group, channels, filters.start)
            if call.fetches:
                upcoming = _following(simd, call, group, panels, block, panel)
            simd.panel_product(windows[0], product, upcoming)


cdef inline Upcoming _following(
    const ConvolutionLoops[real]* simd, Forward* call, Index group, Span panels, Index block,
    Index panel,
) noexcept nogil:
    """The packed weights that a task reads after these."""
    cdef Dimensions* dims = call.tables.dims
    panel += 1
    if panel == panels.start + panels.count:
        panel, block = panels.start, block + 1
    if block * call.channels >= dims.channels:
        block, group = 0, (group + 1) % dims.groups
    cdef Span channels = block_of(block, call.channels, dims.channels)
    cdef Index first = _in_packed(dims, simd.lanes, group, channels, panel * simd.panel)
    return Upcoming(<const real*>call.w + first,
                    channels.count * dims.kernel_size * simd.panel * sizeof(real))


cdef inline Index weight_owners(Dimensions* dims, WeightGrad* call) noexcept nogil:
    """The tasks that share out the weights of one chunk."""
    cdef Index owners = ceil_div(dims.groups, call.groups) * ceil_div(dims.channels, call.channels)
    return owners * ceil_div(dims.filters, call.filters)


cdef inline void sum_weights(
    const ConvolutionLoops[real]* simd, WeightGrad* call, int threads
) noexcept:
    cdef Index task, tasks = weight_owners(call.tables.dims, call) * call.chunks
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="dynamic"):
        _sum_task(simd, call, task)


cdef inline void _sum_task(
    const ConvolutionLoops[real]* simd, WeightGrad* call, Index task
) noexcept nogil:
    cdef Dimensions* dims = call.tables.dims
    cdef Span share = take_block(&task, call.filters, dims.filters)
    cdef Span channels = take_block(&task, call.channels, dims.channels)
    cdef Span groups = take_block(&task, call.groups, dims.groups)
    cdef Span blocks = share_of(task, call.chunks, ceil_div(all_outputs(dims), call.outputs))
    cdef Index block, group, panel, first, rows = channels.count * dims.kernel_size
    cdef real* sums = <real*>mine(call.sums)
    cdef Span filters
    cdef WindowTable windows
    clear(sums, groups.count * rows * round_up(share.count, simd.lanes))
    for block in range(blocks.start, blocks.start + blocks.count):
        windows = list_windows(&call.tables, call.phase,
                               block_of(block, call.outputs, all_outputs(dims)))
        sums = <real*>mine(call.sums)
        for group in range(groups.start, groups.start + groups.count):
            for panel in range(ceil_div(share.count, simd.panel)):
                filters = block_of(panel, simd.panel, share.count)
                filters.start += share.start
                _add_panel(simd, call, &windows, group, channels, filters, sums)
                if block == blocks.start + blocks.count - 1:
                    first = in_weights(dims, task * dims.groups + group, filters.start,
                                       channels.start)
                    simd.transpose(rows, filters.count, sums, round_up(filters.count, simd.lanes),
                                   <real*>call.partials + first, dims.filter_pitch)
                sums += rows * round_up(filters.count, simd.lanes)


cdef inline void _add_panel(
    const ConvolutionLoops[real]* simd, WeightGrad* call, WindowTable* windows, Index group,
    Span channels, Span filters, real* sums,
) noexcept nogil:
    """Copy the panel's upstream gradients side by side first, since every tap reads them."""
    cdef Dimensions* dims = call.tables.dims
    cdef const real* gy = <const real*>call.gy + windows.targets[0] + group * dims.filters
    cdef real* panel = <real*>mine(call.panel)
    simd.interleave(windows.outputs, filters.count, 1, gy + filters.start,
                    dims.groups * dims.filters, 0, panel, round_up(filters.count, simd.lanes))
    channels.start += group * dims.channels
    simd.panel_dots(windows[0], channels, filters.count, dims.kernel_size, panel, sums)
