"""Pooling of small planes, with vectors across the planes: the windows are the bins of one box."""

from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, import_array

from cupyops.cpu.pooling.axes cimport SLIDING, window_at
from cupyops.cpu.runtime.boundary cimport data, is_double
from cupyops.cpu.runtime.channels_last cimport block_width
from cupyops.cpu.runtime.counting cimport block_of, ceil_div
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bins, Index, Loops, Span, doubles, floats, real

import_array()

cdef enum:
    PLANES = 32  # in one task
    LARGEST_PLANE = 2048


cdef struct PlanePooling:
    Bins bins
    Index planes, inputs, outputs
    const Index* pixels  # with `ones`, these make a weighted sum a plain one; NULL for a maximum
    void* ones
    double divisor
    void* x
    void* y
    void* argmax
    Scratch input_block, output_block, index_block


cdef bint suits(Reduction reduction, const Axis* axes, ndarray x) noexcept:
    """Say whether the planes are many and small, and their rows a poor fit for vectors."""
    cdef Index inputs = axes[0].size * axes[1].size * axes[2].size
    cdef Index outputs = axes[0].outputs * axes[1].outputs * axes[2].outputs
    if max(inputs, outputs) > LARGEST_PLANE or PyArray_SIZE(x) < inputs * PLANES // 2:
        return False
    # An empty bin's maximum is zero, and only a dilated window can be empty.
    if max(axes[0].dilation, axes[1].dilation, axes[2].dilation) > 1:
        return False
    if outputs == 1:
        return inputs < (16 if reduction == Reduction.Sum else 128)
    return axes[2].kind != SLIDING or axes[2].outputs < 8


cdef void pool(
    Reduction reduction, const Axis* axes, double divisor, ndarray x, ndarray y, ndarray argmax
) except *:
    """Pool the planes of a dense `x` into `y`, and `argmax` if the reduction has one."""
    cdef Team team = team_for(PyArray_SIZE(x) + PyArray_SIZE(y), x)
    cdef PlanePooling call
    cdef Span* spans
    cdef Index axis, i
    call.inputs, call.outputs, call.bins.origin = 1, 1, 0
    call.bins.ahead[0] = call.bins.ahead[1] = NULL
    for axis in range(2, -1, -1):
        spans = <Span*>team.shared(axes[axis].outputs * sizeof(Span) // team.itemsize)
        for i in range(axes[axis].outputs):
            spans[i] = window_at(axes + axis, i)
        call.bins.count[axis], call.bins.spans[axis] = axes[axis].outputs, spans
        call.bins.pitch[axis] = call.bins.image_pitch[axis] = call.inputs
        call.inputs, call.outputs = call.inputs * axes[axis].size, call.outputs * axes[axis].outputs
    call.divisor = divisor
    call.planes = PyArray_SIZE(x) // call.inputs
    call.x, call.y, call.argmax = data(x), data(y), data(argmax)
    call.input_block = team.scratch(call.inputs * PLANES)
    call.output_block = team.scratch(call.outputs * PLANES)
    call.index_block = team.scratch(call.outputs * PLANES) if call.argmax else call.output_block
    if is_double(x):
        _pool_blocks(doubles, &call, team, reduction == Reduction.Sum)
    else:
        _pool_blocks(floats, &call, team, reduction == Reduction.Sum)


cdef void _pool_blocks(const Loops[real]* simd, PlanePooling* call, Team team, bint sums) except *:
    cdef Index* pixels = NULL
    cdef Index i, blocks = ceil_div(call.planes, PLANES)
    if sums:
        pixels = <Index*>team.shared(call.inputs * sizeof(Index) // sizeof(real))
        call.ones = team.shared(call.inputs)
        for i in range(call.inputs):
            pixels[i], (<real*>call.ones)[i] = i, 1
    call.pixels = pixels
    for i in prange(blocks, nogil=True, num_threads=team.threads, schedule="guided"):
        _pool_block(simd, call, block_of(i, PLANES, call.planes))


cdef void _pool_block(const Loops[real]* simd, PlanePooling* call, Span planes) noexcept nogil:
    cdef real* x = <real*>mine(call.input_block)
    cdef real* y = <real*>mine(call.output_block)
    cdef real* indices = <real*>mine(call.index_block) if call.argmax else NULL
    cdef real divisor = <real>call.divisor
    cdef Index i, width, out
    while planes.count:
        width, out = block_width(planes.count, PLANES), planes.start * call.outputs
        simd.transpose(width, call.inputs, <real*>call.x + planes.start * call.inputs, call.inputs,
                       x, width)
        if call.pixels:
            simd.bin_averages(call.bins, width, call.pixels, <real*>call.ones, x, y)
            for i in range(call.outputs * width if divisor != 1 else 0):
                y[i] /= divisor
        else:
            simd.bin_maxima(call.bins, width, x, y, indices)
        simd.transpose(call.outputs, width, y, width, <real*>call.y + out, call.outputs)
        if indices:
            simd.transpose(call.outputs, width, indices, width, <real*>call.argmax + out,
                           call.outputs)
        planes = Span(planes.start + width, planes.count - width)
