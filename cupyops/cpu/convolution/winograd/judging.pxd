# Which of Winograd's outputs may break the error bound.
#
# A verdict rests only on the filters' limits and on the survey of the output's own tile, so no
# image can change a bit of another.

from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN

from cupyops.cpu.convolution.dimensions cimport Axis, Dimensions, taps_inside
from cupyops.cpu.convolution.images cimport scatter_results
from cupyops.cpu.convolution.loops cimport ConvolutionLoops
from cupyops.cpu.convolution.winograd.limits cimport Limits
from cupyops.cpu.convolution.winograd.operands cimport (
    Marks,
    Operands,
    Place,
    all_slices,
    first_output,
    in_outputs,
)
from cupyops.cpu.convolution.winograd.survey cimport survey_pitch
from cupyops.cpu.runtime.boundary cimport advanced
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport ceil_div, steps_inside, take_block
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef enum:
    BAND = 8  # rows of tiles in a task


cdef struct Judge:
    Operands* operands
    Limits limits
    Marks* marks
    Scratch band, sums


cdef inline Index judge_outputs(
    const ConvolutionLoops[real]* simd, Operands* operands, Limits limits, real* magnitudes,
    Marks* marks, Team team,
) except -1:
    """Mark the outputs that are left to compute, and count the tiles that had an unfit one."""
    cdef Scratch band = team.scratch((4 * BAND + 3) * _band_width(operands))
    cdef Judge judge = Judge(operands, limits, marks, band, team.scratch(operands.dims.filters))
    cdef Index task, tasks = all_slices(operands) * ceil_div(operands.tiles_y, BAND), unfit = 0
    for task in prange(tasks, nogil=True, num_threads=team.threads, schedule="guided"):
        unfit += _judge_band(simd, &judge, magnitudes, task)
    return unfit


cdef inline Index _judge_band(
    const ConvolutionLoops[real]* simd, Judge* judge, real* magnitudes, Index task
) noexcept nogil:
    """Mark some rows of tiles, and count those with an output that is unfit."""
    cdef Operands* operands = judge.operands
    cdef Span rows = take_block(&task, BAND, operands.tiles_y)
    cdef Index i, count = 0, first = (task * operands.tiles_y + rows.start) * operands.tiles_x
    cdef Place tile = first_output(operands, first)
    cdef real* tallest = <real*>mine(judge.band)
    cdef real* pixels = tallest + _band_width(operands)
    _read_band(operands, magnitudes, tile, 4 * rows.count + 2, pixels)
    for i in range(rows.count):
        count += _judge_row(simd, judge, tile, pixels + 4 * i * _band_width(operands), tallest,
                            judge.marks + first + i * operands.tiles_x)
        tile.y += 4
    return count


cdef inline Index _judge_row(
    const ConvolutionLoops[real]* simd, Judge* judge, Place tile, real* pixels, real* tallest,
    Marks* marks,
) noexcept nogil:
    cdef Index i, j, count = 0, pitch = _band_width(judge.operands)
    cdef real* middle = pixels + 2 * pitch + 2
    cdef real largest, faintest
    for j in range(pitch):
        tallest[j] = max(pixels[j], pixels[pitch + j], pixels[2 * pitch + j],
                         pixels[3 * pitch + j], pixels[4 * pitch + j], pixels[5 * pitch + j])
    for i in range(judge.operands.tiles_x):
        j, marks[i] = 4 * i, 0
        largest = max(tallest[j], tallest[j + 1], tallest[j + 2],
                      tallest[j + 3], tallest[j + 4], tallest[j + 5])
        # Every window holds one of the tile's four middle pixels.
        faintest = min(middle[j], middle[j + 1], middle[pitch + j], middle[pitch + j + 1])
        if not _is_fit(&judge.limits, largest, faintest):
            tile.x = j
            count += _judge_tile(simd, judge, tile, pixels + j, largest, marks + i)
    return count


cdef inline Index _band_width(Operands* operands) noexcept nogil:
    return 4 * operands.tiles_x + 4


cdef inline bint _is_fit(Limits* limits, double tile, double window) noexcept nogil:
    """Judge an output by the largest magnitudes in its tile and in its window."""
    if window < limits.lowest:
        return tile == 0
    return tile <= limits.highest and tile <= limits.spread * window


cdef inline void _read_band(
    Operands* operands, real* plane, Place first, Index height, real* pixels
) noexcept nogil:
    """Find the largest magnitude, over the slices, in the padded rows that a band's tiles read."""
    cdef Dimensions* dims = operands.dims
    cdef const Axis* axes = dims.axes
    cdef Index tap, i, j, z, pitch = _band_width(operands)
    cdef Span slices = taps_inside(axes, first.z)
    cdef Span rows = steps_inside(first.y + axes[1].shift, 1, height, axes[1].size)
    cdef Span columns = steps_inside(axes[2].shift, 1, pitch, axes[2].size)
    cdef real* source
    cdef real* target
    plane += (first.image * dims.groups + first.group) * survey_pitch(dims)
    clear(pixels, height * pitch)
    for tap in range(slices.start, slices.start + slices.count if columns.count else 0):
        z = first.z * axes[0].stride + tap * axes[0].dilation + axes[0].shift
        for i in range(rows.start, rows.start + rows.count):
            source = plane + (z * axes[1].size + first.y + axes[1].shift + i) * axes[2].size
            source += axes[2].shift + columns.start
            target = pixels + i * pitch + columns.start
            for j in range(columns.count):
                target[j] = max(target[j], source[j])


cdef inline bint _judge_tile(
    const ConvolutionLoops[real]* simd, Judge* judge, Place tile, real* pixels, real largest,
    Marks* marks,
) noexcept nogil:
    """Mark a tile's unfit outputs, or fill those that need no arithmetic. Say if there was one."""
    cdef Dimensions* dims = judge.operands.dims
    cdef Index first = in_outputs(dims, tile)
    cdef real window
    cdef real tallest[6]
    cdef Index i, j, pitch = _band_width(judge.operands)
    cdef bint unfit = False
    for i in range(min(4, dims.axes[1].outputs - tile.y)):
        for j in range(6):
            tallest[j] = max(pixels[j], pixels[pitch + j], pixels[2 * pitch + j])
        pixels += pitch
        for j in range(min(4, dims.axes[2].outputs - tile.x)):
            window = max(tallest[j], tallest[j + 1], tallest[j + 2])
            if _is_fit(&judge.limits, largest, window):
                continue
            unfit = True
            if window == 0 or window == INFINITY:  # all zeros, or a NaN
                _fill_output(simd, judge, tile.group, <real>(NAN if window else 0),
                             first + (i * dims.target_size[2] + j) * dims.target.pixel)
            else:
                marks[0] |= 1 << (4 * i + j)
    return unfit


cdef inline void _fill_output(
    const ConvolutionLoops[real]* simd, Judge* judge, Index group, real total, Index place
) noexcept nogil:
    cdef Dimensions* dims = judge.operands.dims
    cdef real* bias = advanced(<real*>judge.operands.target.bias, group * dims.filters)
    cdef real* sums = <real*>mine(judge.sums)
    cdef Index m
    for m in range(dims.filters):
        sums[m] = total + bias[m] if bias else total
    scatter_results(simd, &judge.operands.target, sums, dims.filters, 1, dims.target.channel,
                    &place, 1)
