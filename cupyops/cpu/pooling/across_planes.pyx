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
    Reduction reduction, const Axis* axes, ndarray x, ndarray y, ndarray argmax
) except *:
    """Pool the planes of a dense `x` into `y`, and `argmax` if the reduction has one."""
    cdef Team team = team_for(PyArray_SIZE(x) + PyArray_SIZE(y), x)
    cdef PlanePooling job
    cdef Span* spans
    cdef Index axis, i
    job.inputs, job.outputs, job.bins.origin = 1, 1, 0
    job.bins.ahead[0] = job.bins.ahead[1] = NULL
    for axis in range(2, -1, -1):
        spans = <Span*>team.shared(axes[axis].outputs * sizeof(Span) // team.itemsize)
        for i in range(axes[axis].outputs):
            spans[i] = window_at(axes + axis, i)
        job.bins.count[axis], job.bins.spans[axis] = axes[axis].outputs, spans
        job.bins.pitch[axis] = job.bins.image_pitch[axis] = job.inputs
        job.inputs, job.outputs = job.inputs * axes[axis].size, job.outputs * axes[axis].outputs
    job.planes = PyArray_SIZE(x) // job.inputs
    job.x, job.y, job.argmax = data(x), data(y), data(argmax)
    job.input_block = team.scratch(job.inputs * PLANES)
    job.output_block = team.scratch(job.outputs * PLANES)
    job.index_block = team.scratch(job.outputs * PLANES) if job.argmax else job.output_block
    if is_double(x):
        _pool_blocks(doubles, &job, team, reduction == Reduction.Sum)
    else:
        _pool_blocks(floats, &job, team, reduction == Reduction.Sum)


cdef void _pool_blocks(const Loops[real]* simd, PlanePooling* job, Team team, bint sums) except *:
    cdef Index* pixels = NULL
    cdef Index i, blocks = ceil_div(job.planes, PLANES)
    if sums:
        pixels = <Index*>team.shared(job.inputs * sizeof(Index) // sizeof(real))
        job.ones = team.shared(job.inputs)
        for i in range(job.inputs):
            pixels[i], (<real*>job.ones)[i] = i, 1
    job.pixels = pixels
    for i in prange(blocks, nogil=True, num_threads=team.threads, schedule="guided"):
        _pool_block(simd, job, block_of(i, PLANES, job.planes))


cdef void _pool_block(const Loops[real]* simd, PlanePooling* job, Span planes) noexcept nogil:
    cdef real* x = <real*>mine(job.input_block)
    cdef real* y = <real*>mine(job.output_block)
    cdef real* indices = <real*>mine(job.index_block) if job.argmax else NULL
    cdef Index width, out
    while planes.count:
        width, out = block_width(planes.count, PLANES), planes.start * job.outputs
        simd.transpose(width, job.inputs, <real*>job.x + planes.start * job.inputs, job.inputs,
                       x, width)
        if job.pixels:
            simd.bin_averages(job.bins, width, job.pixels, <real*>job.ones, x, y)
        else:
            simd.bin_maxima(job.bins, width, x, y, indices)
        simd.transpose(job.outputs, width, y, width, <real*>job.y + out, job.outputs)
        if indices:
            simd.transpose(job.outputs, width, indices, width, <real*>job.argmax + out, job.outputs)
        planes = Span(planes.start + width, planes.count - width)
