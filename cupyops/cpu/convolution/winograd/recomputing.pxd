# Winograd's unfit outputs, computed directly: the weights, where they lie, are multiplied by a
# column of inputs for each.

from cython.parallel cimport prange
from libcpp.vector cimport vector

from cupyops.cpu.convolution.dimensions cimport Axis, Dimensions, in_source, in_target, in_weights
from cupyops.cpu.convolution.images cimport scatter_results
from cupyops.cpu.convolution.loops cimport ConvolutionLoops
from cupyops.cpu.convolution.winograd.operands cimport (
    Marks,
    Operands,
    Place,
    all_tiles,
    first_output,
    in_outputs,
)
from cupyops.cpu.runtime.boundary cimport advanced
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, even_block, round_up, share_of
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Index, Span, Step, Steps, real


cdef extern from * nogil:
    int count_bits "__builtin_popcount"(unsigned)
    int lowest_bit "__builtin_ctz"(unsigned)

cdef enum:
    COLUMNS = 48  # outputs that are computed together
    TERMS = 288  # of their sums that are gathered at once
    FEWEST_FILTERS = 32  # in a task, since each task gathers the columns anew


cdef struct Recomputation:
    Operands* operands
    Marks* marks
    Index channel_block, pieces
    const Step* steps
    Scratch sources, columns, results


cdef inline void recompute_marked(
    const ConvolutionLoops[real]* simd, Operands* operands, Marks* marks, Team team
) except *:
    cdef Dimensions* dims = operands.dims
    cdef Index tiles = all_tiles(operands)
    cdef vector[Span] batches = _batches(marks, tiles, tiles // dims.groups)
    if batches.empty():
        return
    cdef Recomputation call
    call.operands, call.marks = operands, marks
    cdef Index k, tap, taps = dims.kernel_size
    call.channel_block = even_block(dims.channels, TERMS // taps)
    cdef Index terms = call.channel_block * taps
    cdef Step* steps = <Step*>team.shared(terms * sizeof(Step) // sizeof(real))
    for k in range(terms):
        tap = operands.taps.first + k % taps // 9 * operands.taps.in_depth
        tap += k % 9 * operands.taps.in_row
        steps[k] = Step(k // taps * dims.channel_pitch + tap, k * COLUMNS)
    call.steps = steps
    call.pieces = team.pieces(batches.size(), dims.filters // FEWEST_FILTERS)
    call.sources = team.scratch(taps * COLUMNS * sizeof(Index) // sizeof(real))
    call.columns = team.scratch(terms * COLUMNS)
    call.results = team.scratch(ceil_div(dims.filters, call.pieces) * COLUMNS)
    cdef Index task, tasks = batches.size() * call.pieces
    for task in prange(tasks, nogil=True, num_threads=team.threads, schedule="dynamic"):
        _compute_batch(simd, &call, batches[task // call.pieces],
                       share_of(task % call.pieces, call.pieces, dims.filters))


cdef inline vector[Span] _batches(Marks* marks, Index tiles, Index group_tiles) except *:
    """Cut the tiles into spans that lie in one group, and whose marks nearly fill the columns."""
    cdef vector[Span] batches
    cdef Index tile, room = 0, group_end = 0
    for tile in range(tiles):
        if not marks[tile]:
            continue
        if count_bits(marks[tile]) > room or tile >= group_end:
            batches.push_back(Span(tile, 0))
            room, group_end = COLUMNS, round_up(tile + 1, group_tiles)
        batches.back().count = tile + 1 - batches.back().start
        room -= count_bits(marks[tile])
    return batches


cdef inline void _compute_batch(
    const ConvolutionLoops[real]* simd, Recomputation* call, Span tiles, Span filters
) noexcept nogil:
    cdef Dimensions* dims = call.operands.dims
    cdef Place outputs[COLUMNS]
    cdef Index targets[COLUMNS]
    cdef Index* sources = <Index*>mine(call.sources)
    cdef Index i, j, count = _list_marked(call, tiles, outputs)
    cdef Index group = first_output(call.operands,
                                    tiles.start).group, width = round_up(count, simd.lanes)
    for j in range(width):  # idle lanes repeat the last output
        _locate_window(dims, outputs[min(j, count - 1)], sources + j)
    for j in range(count):
        targets[j] = in_outputs(dims, outputs[j]) + in_target(dims, 0, filters.start)

    cdef real* bias = advanced(<real*>call.operands.target.bias,
                               group * dims.filters + filters.start)
    cdef real* columns = <real*>mine(call.columns)
    cdef real* results = <real*>mine(call.results)
    cdef Index blocks = ceil_div(dims.channels, call.channel_block)
    cdef Span channels
    for i in range(blocks):
        channels = block_of(i, call.channel_block, dims.channels)
        _gather(dims, <real*>call.operands.x, channels, sources, width, columns)
        simd.product(
            filters.count, count, Steps(call.steps, channels.count * dims.kernel_size),
            <real*>call.operands.w + in_weights(dims, group, filters.start, channels.start),
            dims.filter_pitch, columns, results, COLUMNS, bias if i == blocks - 1 else NULL,
            i > 0, NULL,
        )
    scatter_results(simd, &call.operands.target, results, filters.count, COLUMNS,
                    dims.target.channel, targets, count)


cdef inline Index _list_marked(Recomputation* call, Span tiles, Place* outputs) noexcept nogil:
    cdef Index tile, count = 0
    cdef Marks marks
    for tile in range(tiles.start, tiles.start + tiles.count):
        marks = call.marks[tile]
        while marks:
            outputs[count] = first_output(call.operands, tile)
            outputs[count].y += lowest_bit(marks) // 4
            outputs[count].x += lowest_bit(marks) % 4
            marks &= marks - 1
            count += 1
    return count


cdef inline void _locate_window(Dimensions* dims, Place output, Index* sources) noexcept nogil:
    """Write a column of where each tap reads its group's first channel, or -1 for the padding."""
    cdef const Axis* axes = dims.axes
    cdef Index first = in_source(dims, output.image, output.group * dims.channels)
    cdef Index tap, z, y, x, pixel
    for tap in range(dims.kernel_size):
        z = output.z * axes[0].stride + tap // 9 * axes[0].dilation + axes[0].shift
        y, x = output.y + tap // 3 % 3 + axes[1].shift, output.x + tap % 3 + axes[2].shift
        if 0 <= z < axes[0].size and 0 <= y < axes[1].size and 0 <= x < axes[2].size:
            pixel = (z * axes[1].size + y) * axes[2].size + x
            sources[tap * COLUMNS] = first + pixel * dims.source.pixel
        else:
            sources[tap * COLUMNS] = -1


cdef inline void _gather(
    Dimensions* dims, real* x, Span channels, const Index* sources, Index width, real* columns
) noexcept nogil:
    cdef Index c, tap, j, at
    cdef real* plane
    for c in range(channels.start, channels.start + channels.count):
        plane = x + in_source(dims, 0, c)
        for tap in range(dims.kernel_size):
            for j in range(width):
                at = sources[tap * COLUMNS + j]
                columns[j] = plane[at] if at >= 0 else 0
            columns += COLUMNS
