# Holds each of Winograd's outputs to the accuracy of its own window.
#
# The transforms mix a tile's 6x6 pixels, so an output's rounding error follows the largest of them,
# even if its own 3x3 window is all zeros. Such outputs are found from each pixel's largest
# magnitude over the channels, and computed again directly. A verdict rests only on the filters and
# on the output's own tile, so no image can change a bit of another.

from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint16_t
from libcpp.vector cimport vector

from cupyops.cpu.convolution.dimensions cimport (
    Axis,
    Dimensions,
    in_source,
    in_target,
    in_weights,
    taps_inside,
)
from cupyops.cpu.convolution.loops cimport ConvolutionLoops
from cupyops.cpu.convolution.winograd.limits cimport Limits
from cupyops.cpu.convolution.winograd.operands cimport Operands
from cupyops.cpu.runtime.boundary cimport advanced
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport (
    block_of,
    ceil_div,
    even_block,
    round_up,
    share_of,
    steps_inside,
    take_block,
    take_digit,
    volume,
)
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Index, Span, Step, Steps, real


cdef extern from * nogil:
    int count_bits "__builtin_popcount"(unsigned)
    int lowest_bit "__builtin_ctz"(unsigned)

cdef enum:
    PIXEL_BLOCK = 1024  # in a task of the survey
    WIDEST_VECTOR = 16  # the survey writes whole vectors
    BAND = 8  # rows of tiles in a task of the judging
    COLUMNS = 48  # outputs that are computed together
    TERMS = 288  # of their sums that are gathered at once
    FEWEST_FILTERS = 32  # in a task, since each task gathers the columns anew

ctypedef uint16_t Marks  # bit 4 * i + j stands for a tile's output in row i and column j


cdef struct Place:
    Index group, image, z, y, x


cdef struct Mending:
    Operands* operands
    Limits limits
    void* magnitudes
    Marks* marks  # of the outputs that are left to compute, for each tile
    Index channel_block, pieces
    const Step* steps
    Scratch band, sources, columns, results


cdef inline real* survey_pixels(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* x, Team team
) except NULL:
    """Give each pixel's largest magnitude, in one plane for each image and group."""
    cdef Index planes = dims.batch * dims.groups
    cdef real* magnitudes = <real*>team.shared(planes * _survey_pitch(dims))
    cdef Index task, tasks = planes * ceil_div(volume(dims.size), PIXEL_BLOCK)
    for task in prange(tasks, nogil=True, num_threads=team.threads):
        _survey_block(simd, dims, x, magnitudes, task)
    return magnitudes


cdef inline Index _survey_pitch(Dimensions* dims) noexcept nogil:
    return round_up(volume(dims.size), WIDEST_VECTOR)


cdef inline void _survey_block(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* x, real* magnitudes,
    Index task,
) noexcept nogil:
    cdef Span pixels = take_block(&task, PIXEL_BLOCK, volume(dims.size))
    x += in_source(dims, 0, task * dims.channels) + pixels.start
    simd.largest_magnitudes(dims.channels, pixels.count, x, volume(dims.size),
                            magnitudes + task * _survey_pitch(dims) + pixels.start)


cdef inline double mend_outputs(
    const ConvolutionLoops[real]* simd, Operands* operands, Limits limits, real* magnitudes,
    Team team,
) except -1:
    """Replace the outputs that break the limits, and give the share of the tiles that had one."""
    cdef Dimensions* dims = operands.dims
    cdef Index slices = dims.groups * dims.batch * dims.axes[0].outputs
    cdef Index tiles = slices * operands.tiles_y * operands.tiles_x, mended = 0
    cdef Index task, tasks = slices * ceil_div(operands.tiles_y, BAND)
    cdef Mending job
    job.operands, job.limits, job.magnitudes = operands, limits, magnitudes
    job.marks = <Marks*>team.shared(ceil_div(tiles * sizeof(Marks), sizeof(real)))
    job.band = team.scratch((4 * BAND + 3) * _band_width(operands))
    for task in prange(tasks, nogil=True, num_threads=team.threads, schedule="guided"):
        mended += _judge_band(simd, &job, task)
    if mended:
        _compute_marked(simd, &job, tiles, team)
    return <double>mended / tiles


cdef inline Place _tile_at(Operands* operands, Index number) noexcept nogil:
    """Where a tile's first output lies. A group's tiles are consecutive."""
    cdef Place tile
    tile.x = 4 * take_digit(&number, operands.tiles_x)
    tile.y = 4 * take_digit(&number, operands.tiles_y)
    tile.z = take_digit(&number, operands.dims.axes[0].outputs)
    tile.image = take_digit(&number, operands.dims.batch)
    tile.group = number
    return tile


cdef inline Index _in_outputs(Dimensions* dims, Place output) noexcept nogil:
    """Where the result of a group's first filter lies."""
    cdef const Index* size = dims.target_size
    cdef Index plane = in_target(dims, output.image, output.group * dims.filters)
    return plane + (output.z * size[1] + output.y) * size[2] + output.x


cdef inline Index _judge_band(
    const ConvolutionLoops[real]* simd, Mending* job, Index task
) noexcept nogil:
    """Mark some rows of tiles, and count those with an output that is unfit."""
    cdef Operands* operands = job.operands
    cdef Span rows = take_block(&task, BAND, operands.tiles_y)
    cdef Index i, count = 0, first = (task * operands.tiles_y + rows.start) * operands.tiles_x
    cdef Place tile = _tile_at(operands, first)
    cdef real* tallest = <real*>mine(job.band)
    cdef real* pixels = tallest + _band_width(operands)
    _read_band(job, tile, 4 * rows.count + 2, pixels)
    for i in range(rows.count):
        count += _judge_row(job, tile, pixels + 4 * i * _band_width(operands), tallest,
                            job.marks + first + i * operands.tiles_x)
        tile.y += 4
    return count


cdef inline Index _judge_row(
    Mending* job, Place tile, real* pixels, real* tallest, Marks* marks
) noexcept nogil:
    cdef Index i, j, count = 0, pitch = _band_width(job.operands)
    cdef real* middle = pixels + 2 * pitch + 2
    cdef real largest, faintest
    for j in range(pitch):
        tallest[j] = max(pixels[j], pixels[pitch + j], pixels[2 * pitch + j],
                         pixels[3 * pitch + j], pixels[4 * pitch + j], pixels[5 * pitch + j])
    for i in range(job.operands.tiles_x):
        j, marks[i] = 4 * i, 0
        largest = max(tallest[j], tallest[j + 1], tallest[j + 2],
                      tallest[j + 3], tallest[j + 4], tallest[j + 5])
        # Every window holds one of the tile's four middle pixels.
        faintest = min(middle[j], middle[j + 1], middle[pitch + j], middle[pitch + j + 1])
        if not _is_fit(&job.limits, largest, faintest):
            tile.x = j
            count += _judge_outputs(job, tile, pixels + j, largest, marks + i)
    return count


cdef inline Index _band_width(Operands* operands) noexcept nogil:
    return 4 * operands.tiles_x + 4


cdef inline bint _is_fit(Limits* limits, double tile, double window) noexcept nogil:
    """Judge an output by the largest magnitudes in its tile and in its window."""
    if window < limits.lowest:
        return tile == 0
    return tile <= limits.highest and tile <= limits.spread * window


cdef inline void _read_band(Mending* job, Place first, Index height, real* pixels) noexcept nogil:
    """Find the largest magnitude, over the slices, in the padded rows that a band's tiles read."""
    cdef Dimensions* dims = job.operands.dims
    cdef const Axis* axes = dims.axes
    cdef Index tap, i, j, z, pitch = _band_width(job.operands)
    cdef Span slices = taps_inside(axes, first.z)
    cdef Span rows = steps_inside(first.y + axes[1].shift, 1, height, axes[1].size)
    cdef Span columns = steps_inside(axes[2].shift, 1, pitch, axes[2].size)
    cdef real* plane = <real*>job.magnitudes
    cdef real* source
    cdef real* target
    plane += (first.image * dims.groups + first.group) * _survey_pitch(dims)
    clear(pixels, height * pitch)
    for tap in range(slices.start, slices.start + slices.count if columns.count else 0):
        z = first.z * axes[0].stride + tap * axes[0].dilation + axes[0].shift
        for i in range(rows.start, rows.start + rows.count):
            source = plane + (z * axes[1].size + first.y + axes[1].shift + i) * axes[2].size
            source += axes[2].shift + columns.start
            target = pixels + i * pitch + columns.start
            for j in range(columns.count):
                target[j] = max(target[j], source[j])


cdef inline bint _judge_outputs(
    Mending* job, Place tile, real* pixels, real largest, Marks* marks
) noexcept nogil:
    """Mark a tile's unfit outputs, or fill those that need no arithmetic. Say if there was one."""
    cdef Dimensions* dims = job.operands.dims
    cdef real* y = <real*>job.operands.y + _in_outputs(dims, tile)
    cdef real* bias = advanced(<real*>job.operands.bias, tile.group * dims.filters)
    cdef real window
    cdef real tallest[6]
    cdef Index i, j, pitch = _band_width(job.operands)
    cdef bint unfit = False
    for i in range(min(4, dims.axes[1].outputs - tile.y)):
        for j in range(6):
            tallest[j] = max(pixels[j], pixels[pitch + j], pixels[2 * pitch + j])
        pixels += pitch
        for j in range(min(4, dims.axes[2].outputs - tile.x)):
            window = max(tallest[j], tallest[j + 1], tallest[j + 2])
            if _is_fit(&job.limits, largest, window):
                continue
            unfit = True
            if window == 0 or window == INFINITY:  # all zeros, or a NaN
                _fill_output(dims, bias, <real>(NAN if window else 0),
                             y + i * dims.target_size[2] + j)
            else:
                marks[0] |= 1 << (4 * i + j)
    return unfit


cdef inline void _fill_output(Dimensions* dims, real* bias, real total, real* y) noexcept nogil:
    cdef Index m, pitch = volume(dims.target_size)
    for m in range(dims.filters):
        y[m * pitch] = total + bias[m] if bias else total


cdef inline void _compute_marked(
    const ConvolutionLoops[real]* simd, Mending* job, Index tiles, Team team
) except *:
    """Multiply the weights, where they lie, by a column of inputs for each marked output."""
    cdef Dimensions* dims = job.operands.dims
    cdef vector[Span] batches = _batches(job.marks, tiles, tiles // dims.groups)
    if batches.empty():
        return
    cdef Index k, tap, taps = dims.kernel_size
    job.channel_block = even_block(dims.channels, TERMS // taps)
    cdef Index terms = job.channel_block * taps
    cdef Step* steps = <Step*>team.shared(terms * sizeof(Step) // sizeof(real))
    for k in range(terms):
        tap = job.operands.taps.first + k % taps // 9 * job.operands.taps.in_depth
        tap += k % 9 * job.operands.taps.in_row
        steps[k] = Step(k // taps * dims.channel_pitch + tap, k * COLUMNS)
    job.steps = steps
    job.pieces = team.pieces(batches.size(), dims.filters // FEWEST_FILTERS)
    job.sources = team.scratch(taps * COLUMNS * sizeof(Index) // sizeof(real))
    job.columns = team.scratch(terms * COLUMNS)
    job.results = team.scratch(ceil_div(dims.filters, job.pieces) * COLUMNS)
    cdef Index task, tasks = batches.size() * job.pieces
    for task in prange(tasks, nogil=True, num_threads=team.threads, schedule="dynamic"):
        _compute_batch(simd, job, batches[task // job.pieces],
                       share_of(task % job.pieces, job.pieces, dims.filters))


cdef inline vector[Span] _batches(Marks* marks, Index tiles, Index group_tiles) except *:
    """Cut the tiles into runs that lie in one group, and whose marks nearly fill the columns."""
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
    const ConvolutionLoops[real]* simd, Mending* job, Span tiles, Span filters
) noexcept nogil:
    cdef Dimensions* dims = job.operands.dims
    cdef Place outputs[COLUMNS]
    cdef Index targets[COLUMNS]
    cdef Index* sources = <Index*>mine(job.sources)
    cdef Index i, j, count = _list_marked(job, tiles, outputs)
    cdef Index group = outputs[0].group, width = round_up(count, simd.lanes)
    for j in range(width):  # idle lanes repeat the last output
        _locate_window(dims, outputs[min(j, count - 1)], sources + j)
    for j in range(count):
        targets[j] = _in_outputs(dims, outputs[j])

    cdef real* bias = advanced(<real*>job.operands.bias, group * dims.filters + filters.start)
    cdef real* columns = <real*>mine(job.columns)
    cdef real* results = <real*>mine(job.results)
    cdef Index blocks = ceil_div(dims.channels, job.channel_block)
    cdef Span channels
    for i in range(blocks):
        channels = block_of(i, job.channel_block, dims.channels)
        _gather(dims, <real*>job.operands.x, channels, sources, width, columns)
        simd.product(
            filters.count, count, Steps(job.steps, channels.count * dims.kernel_size),
            <real*>job.operands.w + in_weights(dims, group, filters.start, channels.start),
            dims.filter_pitch, columns, results, COLUMNS, bias if i == blocks - 1 else NULL,
            i > 0, NULL,
        )
    cdef real* y = <real*>job.operands.y + in_target(dims, 0, filters.start)
    for i in range(filters.count):
        for j in range(count):
            y[i * volume(dims.target_size) + targets[j]] = results[i * COLUMNS + j]


cdef inline Index _list_marked(Mending* job, Span tiles, Place* outputs) noexcept nogil:
    cdef Index tile, count = 0
    cdef Marks marks
    for tile in range(tiles.start, tiles.start + tiles.count):
        marks = job.marks[tile]
        while marks:
            outputs[count] = _tile_at(job.operands, tile)
            outputs[count].y += lowest_bit(marks) // 4
            outputs[count].x += lowest_bit(marks) % 4
            marks &= marks - 1
            count += 1
    return count


cdef inline void _locate_window(Dimensions* dims, Place output, Index* sources) noexcept nogil:
    """Write a column of where each tap reads its group's first channel, or -1 for the padding."""
    cdef const Axis* axes = dims.axes
    cdef Index first = in_source(dims, output.image, output.group * dims.channels)
    cdef Index tap, z, y, x
    for tap in range(dims.kernel_size):
        z = output.z * axes[0].stride + tap // 9 * axes[0].dilation + axes[0].shift
        y, x = output.y + tap // 3 % 3 + axes[1].shift, output.x + tap % 3 + axes[2].shift
        if 0 <= z < axes[0].size and 0 <= y < axes[1].size and 0 <= x < axes[2].size:
            sources[tap * COLUMNS] = first + (z * axes[1].size + y) * axes[2].size + x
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
