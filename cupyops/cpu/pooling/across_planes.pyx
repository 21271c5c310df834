"""Pooling of small planes, with vectors across the planes: the windows are the bins of one box."""

from cython.parallel cimport prange
from numpy cimport PyArray_ISFLOAT, PyArray_ITEMSIZE, PyArray_SIZE, import_array

from cupyops.cpu.pooling.axes cimport SLIDING, Axis, most_taps, overlap, window_at
from cupyops.cpu.pooling.divisors cimport factor_of
from cupyops.cpu.pooling.jobs cimport inputs_of, outputs_of
from cupyops.cpu.pooling.loops cimport PoolingLoops, Reduction, TileLoops, doubles, floats
from cupyops.cpu.pooling.tiling cimport LONGEST_RUN
from cupyops.cpu.pooling.views cimport Area, View, describe, is_lanes, read, write
from cupyops.cpu.runtime.boundary cimport is_double
from cupyops.cpu.runtime.channels_last cimport block_width
from cupyops.cpu.runtime.counting cimport block_of, ceil_div
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bins, Index, Span, real

import_array()

cdef enum:
    PLANES = 32  # in one task
    LARGEST_PLANE = 2048
    MOST_OVERLAP = 32  # over all the axes, since each window is visited whole


cdef struct PlanePooling:
    const Job* job
    Bins bins
    Index planes, inputs, outputs
    const Index* pixels  # with `ones`, these make a weighted sum a plain one; NULL for a maximum
    void* ones
    void* divisors  # of each input or each result; NULL if they are all 1
    View x, y, argmax
    Scratch input_block, output_block, index_block, stage


cdef bint suits(const Job* job, ndarray x) noexcept:
    """Say whether the planes are many and small, and their rows a poor fit for vectors."""
    cdef const Axis* axes = &job.axes[0]
    cdef Index inputs = inputs_of(job), outputs = outputs_of(job)
    if max(inputs, outputs) > LARGEST_PLANE or PyArray_SIZE(x) < inputs * PLANES // 2:
        return False
    if not PyArray_ISFLOAT(x) and PyArray_ITEMSIZE(x) > 2:  # no float32 could stand for it
        return False
    # An empty bin's maximum is zero, and only a dilated window can be empty.
    if max(axes[0].dilation, axes[1].dilation, axes[2].dilation) > 1:
        return False
    if outputs == 1:
        return inputs < (16 if job.reduction == Reduction.Sum else 128)
    if max(most_taps(axes), most_taps(axes + 1), most_taps(axes + 2)) > LONGEST_RUN:
        return False
    if overlap(axes) * overlap(axes + 1) * overlap(axes + 2) > MOST_OVERLAP:
        return False
    return axes[2].kind != SLIDING or axes[2].outputs < 8


cdef void pool(const Job* job, ndarray x, ndarray y, ndarray argmax) except *:
    """Pool the planes of `x` into `y`, and `argmax` if the reduction has one."""
    cdef Team team = team_for(PyArray_SIZE(x) + PyArray_SIZE(y), x)
    cdef PlanePooling call
    cdef const Axis* axes = &job.axes[0]
    cdef Span* spans
    cdef Index axis, i
    team.itemsize = sizeof(double) if is_double(x) else sizeof(float)
    call.job, call.inputs, call.outputs, call.bins.origin = job, 1, 1, 0
    call.bins.ahead[0] = call.bins.ahead[1] = NULL
    for axis in range(2, -1, -1):
        spans = <Span*>team.shared(axes[axis].outputs * sizeof(Span) // team.itemsize)
        for i in range(axes[axis].outputs):
            spans[i] = window_at(axes + axis, i)
        call.bins.count[axis], call.bins.spans[axis] = axes[axis].outputs, spans
        call.bins.pitch[axis] = call.bins.image_pitch[axis] = call.inputs
        call.inputs, call.outputs = call.inputs * axes[axis].size, call.outputs * axes[axis].outputs
    call.planes = PyArray_SIZE(x) // call.inputs
    describe(x, &call.x)
    describe(y, &call.y)
    call.input_block = team.scratch(call.inputs * PLANES)
    call.output_block = team.scratch(call.outputs * PLANES)
    call.stage = team.scratch(max(call.inputs, call.outputs) * PLANES)
    if argmax is not None:
        describe(argmax, &call.argmax)
        call.index_block = team.scratch(call.outputs * PLANES)
    if is_double(x):
        _pool_blocks(doubles, &call, team)
    else:
        _pool_blocks(floats, &call, team)


cdef void _pool_blocks(const PoolingLoops[real]* simd, PlanePooling* call, Team team) except *:
    cdef Index* pixels = NULL
    cdef Index i, blocks = ceil_div(call.planes, PLANES)
    call.divisors = NULL
    if call.job.reduction == Reduction.Sum:
        pixels = <Index*>team.shared(call.inputs * sizeof(Index) // sizeof(real))
        call.ones = team.shared(call.inputs)
        for i in range(call.inputs):
            pixels[i], (<real*>call.ones)[i] = i, 1
    if call.job.divisors.common != 1:
        call.divisors = team.shared(max(call.inputs, call.outputs))
        _list_divisors(call.job, <real*>call.divisors)
    call.pixels = pixels
    for i in prange(blocks, nogil=True, num_threads=team.threads, schedule="guided"):
        _pool_block(simd, call, block_of(i, PLANES, call.planes))


cdef void _list_divisors(const Job* job, real* out) noexcept:
    cdef Index i, z, y, x
    cdef Index counts[3]
    for i in range(3):
        counts[i] = job.axes[i].size if job.divides_inputs else job.axes[i].outputs
    for z in range(counts[0]):
        for y in range(counts[1]):
            for x in range(counts[2]):
                out[(z * counts[1] + y) * counts[2] + x] = <real>(
                    factor_of(job.divisors.along, z) * factor_of(job.divisors.along + 1, y)
                    * factor_of(job.divisors.along + 2, x)
                )


cdef void _pool_block(
    const PoolingLoops[real]* simd, PlanePooling* call, Span planes
) noexcept nogil:
    cdef real* x = <real*>mine(call.input_block)
    cdef real* y = <real*>mine(call.output_block)
    cdef real* indices = NULL
    if call.job.reduction == Reduction.Argmax:
        indices = <real*>mine(call.index_block)
    cdef Span block
    while planes.count:
        block = Span(planes.start, block_width(planes.count, PLANES))
        _load(simd, call, block, x)
        if call.divisors and call.job.divides_inputs:
            _divide(call.inputs, block.count, <real*>call.divisors, x)
        if call.pixels:
            simd.bin_averages(call.bins, block.count, call.pixels, <real*>call.ones, x, y)
        else:
            simd.bin_maxima(call.bins, block.count, x, y, indices)
        if call.divisors and not call.job.divides_inputs:
            _divide(call.outputs, block.count, <real*>call.divisors, y)
        _store(simd, &simd.real_tiles, call, block, y, &call.y)
        if indices:
            _store(simd, &simd.integer_tiles, call, block, indices, &call.argmax)
        planes = Span(planes.start + block.count, planes.count - block.count)


cdef inline void _divide(Index pixels, Index width, real* divisors, real* block) noexcept nogil:
    cdef Index i, j
    cdef real divisor
    for i in range(pixels):
        divisor = divisors[i]
        for j in range(i * width, (i + 1) * width):
            block[j] /= divisor


cdef inline void _load(
    const PoolingLoops[real]* simd, PlanePooling* call, Span planes, real* block
) noexcept nogil:
    cdef Area area = Area(planes.start * call.inputs, planes.count, call.inputs, call.inputs)
    cdef real* rows = <real*>mine(call.stage)
    if is_lanes(&call.x, &simd.real_tiles):
        rows = <real*>call.x.origin.first + area.first
    else:
        read(&simd.real_tiles, &call.x, area, <char*>rows, area.pitch)
    simd.transpose(area.rows, area.columns, rows, area.pitch, block, area.rows)


cdef inline void _store(
    const PoolingLoops[real]* simd, const TileLoops* lanes, PlanePooling* call, Span planes,
    real* block, const View* result,
) noexcept nogil:
    cdef Area area = Area(planes.start * call.outputs, planes.count, call.outputs, call.outputs)
    cdef bint in_place = is_lanes(result, lanes)
    cdef real* rows = <real*>mine(call.stage)
    if in_place:
        rows = <real*>result.origin.first + area.first
    simd.transpose(area.columns, area.rows, block, area.rows, rows, area.pitch)
    if not in_place:
        write(lanes, result, area, <char*>rows, area.pitch)
