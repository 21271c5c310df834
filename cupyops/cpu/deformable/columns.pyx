"""Deformable convolution through a column matrix, where the samples are few.

The tiled method first lays out all of the input and all of the weights anew, which a large stride
or a tiny image never repays. Here both are read where they lie, one sample at a time. A row of the
matrix is an output pixel, with each channel's taps in turn, as in the weights.
"""

import math

import numpy as np

from cupyops.cpu.runtime.matmul import matmul

from cython.parallel cimport prange
from libc.math cimport floor, isnan
from libc.stdint cimport uint16_t
from libc.string cimport memset
from numpy cimport PyArray_TYPE, import_array, ndarray

from cupyops.cpu.deformable.sampler cimport Sampler
from cupyops.cpu.runtime.boundary cimport data, empty, is_double, load, store
from cupyops.cpu.runtime.copying cimport copy
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, take_block, take_digit
from cupyops.cpu.runtime.feature_maps cimport Map, is_half, map_of, moved
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Half, Index, Span, floats, real

import_array()

cdef enum:
    RUN = 64  # samples that are located together, and then taken from one channel after another
    CHANNEL_BLOCK = 64
    MOST_CORNERS = 8
    FARTHEST = 1 << 30
    OUTSIDE = -1


cdef struct Sample:
    Index column  # its place in the matrix, for the first channel
    Index in_mask, in_offset
    double mask
    double weight[3][2]
    double slope[3][2]  # unless the axis is differentiated already


cdef struct Run:
    Index image, count
    Sample samples[RUN]
    # For the corners of each sample in turn.
    Index pixels[RUN * MOST_CORNERS]
    double weights[RUN * MOST_CORNERS]


cdef struct Job:
    Map x, gx
    const void* offsets
    const void* masks
    void* columns  # or their gradient
    void* goffset
    void* gmask


def pays(x, offset, w, window):
    """Compare the nanoseconds that the two methods spend outside their products."""
    cdef double samples = offset.size / window.rank
    cdef double sharing = x.shape[1] * window.rank * math.prod(window.kernel) / offset.shape[1]
    cdef double sampling = samples * (25 + 2.5 * 2**window.rank * sharing)
    return 20_000 + sampling < 0.35 * x.size + 1.2 * w.size


def convolve(Sampler sampler, bias, y):
    """Fill `y`."""
    sums = empty(_by_group(sampler, y).shape, PyArray_TYPE(sampler.w))
    matmul(_split(sampler, _sampled(sampler)), _filters(sampler, sampler.w).swapaxes(1, 2), None,
           sums.reshape(sampler.groups, -1, sampler.filters))
    if bias is not None:
        with np.errstate(all="ignore"):
            sums += load(bias).reshape(sampler.groups, *[1] * (y.ndim - 1), -1)
    store(sums, _by_group(sampler, y))


def grads(Sampler sampler, gy, gx, goffset, gmask, gw):
    """Fill the staged gradients that are not None."""
    upstream = load(_by_group(sampler, gy)).reshape(sampler.groups, -1, sampler.filters)
    if gw is not None:
        matmul(upstream.swapaxes(1, 2), _split(sampler, _sampled(sampler)), None,
               _filters(sampler, gw))
    if gx is None and goffset is None and gmask is None:
        return
    cdef ndarray gcolumns = _new_columns(sampler)
    matmul(upstream, _filters(sampler, sampler.w), None, _split(sampler, gcolumns))
    if gx is not None:
        sums = np.empty_like(gx, np.float32) if gx.dtype == np.float16 else gx
        copy(np.broadcast_to(sums.dtype.type(0), sums.shape), sums)
        _visit(SCATTER, sampler, gcolumns, sums, None, None)
        store(sums, gx)
    if goffset is not None or gmask is not None:
        _visit(DIFFERENTIATE, sampler, gcolumns, None, goffset, gmask)


cdef ndarray _new_columns(Sampler sampler):
    shape = (sampler.batch * sampler.pixels, sampler.channels * sampler.taps)
    return empty(shape, PyArray_TYPE(sampler.w))


cdef ndarray _sampled(Sampler sampler):
    cdef ndarray columns = _new_columns(sampler)
    _visit(GATHER, sampler, columns, None, None, None)
    return columns


cdef _split(Sampler sampler, columns):
    return columns.reshape(len(columns), sampler.groups, -1).swapaxes(0, 1)


cdef _filters(Sampler sampler, w):
    return w.reshape(sampler.groups, sampler.filters, -1)


cdef _by_group(Sampler sampler, y):
    """View (N, M, *spatial) as (group, N, *spatial, filter)."""
    split = y.reshape(sampler.batch, sampler.groups, sampler.filters, *y.shape[2:])
    return split.transpose(1, 0, *range(3, split.ndim), 2)


cdef enum Pass:
    GATHER
    SCATTER
    DIFFERENTIATE


cdef void _visit(
    Pass kind, Sampler sampler, ndarray columns, ndarray gx, ndarray goffset, ndarray gmask
) except *:
    """Go over all samples. A task owns whole channels of gx, or whole samples of goffset."""
    cdef ndarray offset = load(sampler.offset), mask = load(sampler.mask)
    cdef Job job = Job(map_of(sampler.x), map_of(gx), data(offset), data(mask), data(columns),
                       data(goffset), data(gmask))
    cdef Index samples = sampler.pixels * sampler.taps
    cdef Index channels = sampler.channels // sampler.offset_groups
    cdef int threads = team_for(4.0 * sampler.batch * sampler.channels * samples, columns).threads
    cdef Index sample_block = samples if kind == SCATTER else RUN
    cdef Index channel_block = channels if kind == DIFFERENTIATE else CHANNEL_BLOCK
    if kind == SCATTER:
        channel_block = min(channel_block, ceil_div(channels, threads))
    cdef Index task, tasks = sampler.batch * sampler.offset_groups
    tasks *= ceil_div(samples, sample_block) * ceil_div(channels, channel_block)
    cdef bint wide = is_double(columns)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="guided"):
        if wide:
            _run_task(kind, sampler, &job, <double*>job.columns, sample_block, channel_block, task)
        else:
            _run_task(kind, sampler, &job, <float*>job.columns, sample_block, channel_block, task)


cdef void _run_task(
    Pass kind, Sampler sampler, const Job* job, real* columns, Index sample_block,
    Index channel_block, Index task,
) noexcept nogil:
    cdef Index i, sharing = sampler.channels // sampler.offset_groups
    cdef Span samples = take_block(&task, sample_block, sampler.pixels * sampler.taps)
    cdef Span part, channels = take_block(&task, channel_block, sharing)
    cdef Index offset_group = take_digit(&task, sampler.offset_groups)
    channels.start += offset_group * sharing
    cdef Run run
    for i in range(ceil_div(samples.count, RUN)):
        part = block_of(i, RUN, samples.count)
        run.image, run.count = task, part.count
        _locate(sampler, <real*>job.offsets, <real*>job.masks, offset_group,
                samples.start + part.start, &run)
        if kind == GATHER:
            _gather(sampler, job, &run, channels, columns)
        elif kind == SCATTER:
            _scatter(sampler, job, &run, channels, columns)
        else:
            _differentiate(sampler, job, &run, channels, columns)


cdef void _locate(
    Sampler sampler, const real* offsets, const real* masks, Index offset_group, Index first,
    Run* run,
) noexcept nogil:
    """Fill in a run. An image's samples are numbered by pixel, and then by tap."""
    cdef Index i, axis, tap, pixel, rank = sampler.rank
    cdef Index cell[3]
    cdef Sample* sample
    for i in range(run.count):
        sample, pixel = &run.samples[i], first + i
        tap = take_digit(&pixel, sampler.taps)
        sample.column = (run.image * sampler.pixels + pixel) * sampler.channels * sampler.taps + tap
        sample.in_mask = (run.image * sampler.offset_groups + offset_group) * sampler.taps + tap
        sample.in_offset = sample.in_mask * rank * sampler.pixels + pixel
        sample.in_mask = sample.in_mask * sampler.pixels + pixel
        sample.mask = masks[sample.in_mask] if masks else 1
        for axis in range(2, 2 - rank, -1):
            cell[axis + rank - 3] = (
                take_digit(&pixel, sampler.outputs[axis]) * sampler.stride[axis]
                + take_digit(&tap, sampler.kernel[axis]) * sampler.dilation[axis]
                - sampler.before[axis]
            )
        for axis in range(rank):
            cell[axis] += _weigh(sample, axis, offsets[sample.in_offset + axis * sampler.pixels],
                                 sampler.differentiated >> axis & 1)
        _list_corners(sample, rank, cell, &sampler.size[3 - rank], &run.pixels[i << rank],
                      &run.weights[i << rank])


cdef inline Index _weigh(
    Sample* sample, Index axis, double shift, bint differentiated
) noexcept nogil:
    """Set one axis's weights, and give the shift's whole part. A NaN stays in the weights."""
    shift = FARTHEST if shift > FARTHEST else -FARTHEST if shift < -FARTHEST else shift
    cdef double whole = FARTHEST if isnan(shift) else floor(shift)
    cdef double fraction = shift - whole, zero = 0 * fraction
    sample.weight[axis][0] = zero - 1 if differentiated else 1 - fraction
    sample.weight[axis][1] = zero + 1 if differentiated else fraction
    sample.slope[axis][0], sample.slope[axis][1] = zero - 1, zero + 1
    return <Index>whole


cdef inline void _list_corners(
    const Sample* sample, Index rank, const Index* cell, const Index* size, Index* pixels,
    double* weights,
) noexcept nogil:
    cdef Index corner, axis, place, pixel
    for corner in range(1 << rank):
        pixel = 0
        for axis in range(rank):
            place = cell[axis] + _side(corner, axis, rank)
            if not 0 <= place < size[axis]:
                pixel = OUTSIDE
                break
            pixel = pixel * size[axis] + place
        pixels[corner], weights[corner] = pixel, _weight(sample, rank, corner, -1) * sample.mask


cdef inline Index _side(Index corner, Index axis, Index rank) noexcept nogil:
    return corner >> (rank - 1 - axis) & 1


cdef inline double _weight(
    const Sample* sample, Index rank, Index corner, Index along
) noexcept nogil:
    """A corner's weight, or its slope along an axis that is not -1."""
    cdef double weight = 1
    cdef Index axis, side
    for axis in range(rank):
        side = _side(corner, axis, rank)
        weight *= sample.slope[axis][side] if axis == along else sample.weight[axis][side]
    return weight


cdef inline void _read_corners(
    Map plane, const Index* pixels, Index count, real* values
) noexcept nogil:
    cdef const uint16_t* bits = <uint16_t*>plane.first
    cdef uint16_t halves[RUN * MOST_CORNERS]
    cdef Index i
    if real is float:
        if is_half(plane):
            for i in range(count):
                halves[i] = 0 if pixels[i] == OUTSIDE else bits[pixels[i] * plane.pixel]
            floats.widen(count, <Half*>halves, values)
            return
    for i in range(count):
        values[i] = 0 if pixels[i] == OUTSIDE else (<real*>plane.first)[pixels[i] * plane.pixel]


cdef void _gather(
    Sampler sampler, const Job* job, const Run* run, Span channels, real* columns
) noexcept nogil:
    cdef real values[RUN * MOST_CORNERS]
    cdef Index channel, i, j, rank = sampler.rank, count = run.count << rank
    cdef double value
    for channel in range(channels.start, channels.start + channels.count):
        _read_corners(moved(job.x, run.image, channel, 0), run.pixels, count, &values[0])
        for i in range(run.count):
            value = 0
            for j in range(i << rank, (i + 1) << rank):
                value += run.weights[j] * values[j]
            columns[run.samples[i].column + channel * sampler.taps] = <real>value


cdef void _scatter(
    Sampler sampler, const Job* job, const Run* run, Span channels, real* gcolumns
) noexcept nogil:
    cdef Index channel, i, j, rank = sampler.rank, pitch = job.gx.pixel
    cdef real* plane
    cdef double g
    for channel in range(channels.start, channels.start + channels.count):
        plane = <real*>moved(job.gx, run.image, channel, 0).first
        for i in range(run.count):
            g = gcolumns[run.samples[i].column + channel * sampler.taps]
            for j in range(i << rank, (i + 1) << rank):
                if run.pixels[j] != OUTSIDE:
                    plane[run.pixels[j] * pitch] += <real>(run.weights[j] * g)


cdef void _differentiate(
    Sampler sampler, const Job* job, const Run* run, Span channels, real* gcolumns
) noexcept nogil:
    """Find the gradients of a run's offsets and mask."""
    cdef real values[RUN * MOST_CORNERS]
    cdef double dots[RUN * MOST_CORNERS]
    cdef Index channel, i, j, axis, rank = sampler.rank, count = run.count << rank
    cdef const Sample* sample
    cdef double g
    memset(dots, 0, sizeof(dots))
    for channel in range(channels.start, channels.start + channels.count):
        _read_corners(moved(job.x, run.image, channel, 0), run.pixels, count, &values[0])
        for i in range(run.count):
            g = gcolumns[run.samples[i].column + channel * sampler.taps]
            for j in range(i << rank, (i + 1) << rank):
                dots[j] += g * values[j]
    for i in range(run.count):
        sample = &run.samples[i]
        if job.gmask:
            (<real*>job.gmask)[sample.in_mask] = <real>_blend(sample, rank, &dots[i << rank], -1)
        for axis in range(rank if job.goffset else 0):
            g = _blend(sample, rank, &dots[i << rank], axis) * sample.mask
            (<real*>job.goffset)[sample.in_offset + axis * sampler.pixels] = (
                0 if sampler.differentiated >> axis & 1 else <real>g
            )


cdef inline double _blend(
    const Sample* sample, Index rank, const double* dots, Index along
) noexcept nogil:
    cdef double total = 0
    cdef Index corner
    for corner in range(1 << rank):
        total += _weight(sample, rank, corner, along) * dots[corner]
    return total
