# Depthwise layers with the usual windows, a row at a time and with no tables; see sliding.hpp.

from cython.parallel cimport prange

from cupyops.cpu.convolution.dimensions cimport Axis, Dimensions
from cupyops.cpu.convolution.images cimport Target, epilogue_at, without_addends
from cupyops.cpu.convolution.indirect.narrow cimport row_pitch
from cupyops.cpu.convolution.indirect.windows cimport Tap
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, Epilogue, Slide, is_rectifier
from cupyops.cpu.runtime.counting cimport ceil_div, steps_inside, take_block, take_digit
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Index, Span, Step, Steps, real


cdef enum:
    OUTPUTS = 112  # in a task: a multiple of both sizes of register tile


cdef struct Sliding:
    Dimensions* dims
    const Tap* taps  # row by row
    Index rows
    const void* x
    const void* w
    Target target


cdef inline void correlate(const ConvolutionLoops[real]* simd, Sliding* call, Team team) except *:
    cdef const Axis* axes = call.dims.axes
    cdef Scratch steps = team.scratch(call.rows * sizeof(Step) // sizeof(real))
    cdef Index task, rows = call.dims.batch * axes[0].outputs * axes[1].outputs
    for task in prange(rows * ceil_div(axes[2].outputs, OUTPUTS), nogil=True,
                       num_threads=team.threads, schedule="static"):
        _correlate_row(simd, call, <Step*>mine(steps), task)


cdef inline void _correlate_row(
    const ConvolutionLoops[real]* simd, Sliding* call, Step* steps, Index task
) noexcept nogil:
    cdef const Axis* axes = call.dims.axes
    cdef Span outputs = take_block(&task, OUTPUTS, axes[2].outputs)
    cdef Index channels = call.dims.groups, pitch = row_pitch(call.dims)
    cdef Index result = (task * axes[2].outputs + outputs.start) * channels
    cdef Index top = take_digit(&task, axes[1].outputs) * axes[1].stride
    cdef Index front = take_digit(&task, axes[0].outputs) * axes[0].stride
    cdef Index i, z, y, count = 0, x = outputs.start * axes[2].stride + axes[2].shift
    cdef const Tap* tap
    for i in range(call.rows):
        tap = call.taps + i * axes[2].taps
        z, y = front + tap.shift[0], top + tap.shift[1]
        if 0 <= z < axes[0].size and 0 <= y < axes[1].size:
            y += (task * axes[0].size + z) * axes[1].size
            steps[count] = Step((y * axes[2].size + x) * channels, tap.weight * pitch)
            count += 1
    cdef Index reach = (outputs.count - 1) * axes[2].stride + axes[2].taps
    cdef Slide slide = Slide(outputs.count, axes[2].taps, axes[2].stride,
                             steps_inside(x, 1, reach, axes[2].size), Steps(steps, count), channels,
                             (call.taps[1].weight - call.taps[0].weight) * pitch)
    cdef real* results = <real*>call.target.y + result
    cdef Epilogue[real] last
    epilogue_at(&call.target, 0, result, &last)
    simd.sliding_product(slide, <const real*>call.x, <const real*>call.w, last, results)
    if not is_rectifier(last.activation):
        without_addends(last.activation, &last)
        simd.finish(outputs.count, channels, results, channels, last, results, channels)
