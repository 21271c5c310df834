"""Max and average pooling, and the choice of a method for each call.

An average is a window's sum with a division after it, and its transpose one with a division before.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libcpp.algorithm cimport fill_n
from numpy cimport PyArray_ITEMSIZE, PyArray_NBYTES, PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.pooling cimport across_planes, pieces, pixelwise, rows_first, squares
from cupyops.cpu.pooling.axes cimport Axis, is_whole, overlap, transposed, unpooled
from cupyops.cpu.pooling.divisors cimport read_divisors
from cupyops.cpu.pooling.jobs cimport (
    Job,
    drop_flat_axes,
    inputs_of,
    join_whole_axes,
    make_pixels_of_short_rows,
    read_job,
)
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.pooling.tiling cimport LARGE_TASK
from cupyops.cpu.runtime.boundary cimport (
    data,
    empty,
    is_double,
    is_loaded,
    load_as,
    stage_as,
    store,
)
from cupyops.cpu.runtime.feature_maps cimport by_pixel, is_channels_last
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index, real

cnp.import_array()

cdef enum:
    FEW_CHANNELS = 4  # these would leave most of a vector idle, and are picked apart by shuffles
    SMALL_ARRAY = 1 << 24  # bytes; a larger one is never copied
    MOST_PIXELWISE_OVERLAP = 8


def max_pool(x, window, y):
    cdef Job job
    read_job(Reduction.Maximum, window, &job)
    _pool(&job, window.rank, x, y, None)


def max_pool_argmax(x, window, y, argmax):
    cdef Job job
    read_job(Reduction.Argmax, window, &job)
    _pool(&job, window.rank, x, y, argmax)


def avg_pool(x, average, y):
    cdef Job job
    read_job(Reduction.Sum, average.window, &job)
    read_divisors(average, job.axes, &job.divisors)
    if squares.suits(job.axes, job.divisors.common) and _are_loaded(x, y):
        squares.pool(job.axes[2].outputs, x, y, False)
    else:
        _pool(&job, average.window.rank, x, y, None)


def avg_pool_transpose(gy, average, gx):
    cdef Job job
    cdef Index i
    read_job(Reduction.Sum, average.window, &job)
    read_divisors(average, job.axes, &job.divisors)
    if squares.suits(job.axes, job.divisors.common) and _are_loaded(gy, gx):
        squares.pool(job.axes[2].outputs, gx, gy, True)
    elif _averages_planes(&job) and is_loaded(gx, False) and inputs_of(&job) < LARGE_TASK:
        _fill_planes(load_as(gy, PyArray_TYPE(gx)), job.divisors.common, gx)
    else:
        job.divides_inputs = True
        for i in range(3):
            job.axes[i] = transposed(job.axes[i])
        _pool(&job, average.window.rank, gy, gx, None)


cdef inline bint _are_loaded(ndarray first, ndarray second) noexcept:
    return is_loaded(first, False) and is_loaded(second, False)


cdef inline bint _averages_planes(const Job* job) noexcept:
    return is_whole(job.axes) and is_whole(job.axes + 1) and is_whole(job.axes + 2)


cdef void _fill_planes(ndarray values, double divisor, ndarray result) except *:
    if is_double(result):
        _fill(<double*>data(values), PyArray_SIZE(values), divisor, result)
    else:
        _fill(<float*>data(values), PyArray_SIZE(values), divisor, result)


cdef void _fill(real* values, Index planes, double divisor, ndarray result) except *:
    cdef Index plane, size = PyArray_SIZE(result) // planes
    cdef real* out = <real*>data(result)
    cdef int threads = team_for(PyArray_SIZE(result), result).threads
    for plane in prange(planes, nogil=True, num_threads=threads):
        fill_n(out + plane * size, size, values[plane] / <real>divisor)


cdef void _pool(Job* job, Index rank, ndarray x, ndarray y, ndarray argmax) except *:
    """Follow the layout of the array that is pooled, or spread over."""
    cdef ndarray pooled = y if job.divides_inputs else x
    cdef Index spare = PyArray_NBYTES(pooled)
    spare = SMALL_ARRAY if spare <= SMALL_ARRAY else spare // 32
    cdef bint by_pixels = is_channels_last(pooled, rank) and _suits_pixels(job, x, y, rank)
    if by_pixels:
        spare *= cnp.PyArray_ISFLOAT(x)  # only `pixelwise` gains by a copy
        x, y, argmax = by_pixel(x), by_pixel(y), by_pixel(argmax)
    cdef ndarray given = load_as(x, PyArray_TYPE(x)) if _is_worth_copying(x, spare) else x
    cdef ndarray results = stage_as(y, PyArray_TYPE(y)) if _is_worth_copying(y, spare) else y
    cdef ndarray indices = argmax
    if _is_worth_copying(argmax, spare):
        indices = stage_as(argmax, PyArray_TYPE(argmax))
    if by_pixels:
        _pool_pixels(job, given, results, indices, spare)
    elif is_channels_last(results if pooled is x else given, rank) and x.shape[1] > FEW_CHANNELS:
        job.channels = x.shape[1]
        pieces.pool(job, by_pixel(given), None, by_pixel(results), by_pixel(indices))
    else:
        _pool_planes(job, given, results, indices)
    store(results, y)
    store(indices, argmax)


cdef bint _suits_pixels(const Job* job, ndarray x, ndarray y, Index rank) noexcept:
    if x.shape[1] > FEW_CHANNELS:
        return True
    return is_channels_last(x, rank) and is_channels_last(y, rank) and job.axes[2].stride == 1


cdef bint _is_worth_copying(ndarray array, Index spare) noexcept:
    """Say whether an array is small, and its rows so scattered that transposing it whole pays."""
    if array is None or PyArray_NBYTES(array) > spare:
        return False
    return abs(array.strides[array.ndim - 1]) > FEW_CHANNELS * PyArray_ITEMSIZE(array)


cdef void _pool_planes(Job* job, ndarray x, ndarray y, ndarray argmax) except *:
    drop_flat_axes(job)
    join_whole_axes(job)
    if rows_first.suits(job):
        rows_first.pool(job, x, y)
    elif across_planes.suits(job, x):
        across_planes.pool(job, x, y, argmax)
    else:
        make_pixels_of_short_rows(job)
        pieces.pool(job, x, None, y, argmax)


cdef void _pool_pixels(Job* job, ndarray x, ndarray y, ndarray argmax, Index spare) except *:
    """Pool arrays shaped (N, *spatial, C)."""
    cdef Axis each[3]
    cdef Index i
    cdef ndarray shares
    job.channels = x.shape[x.ndim - 1]
    if not _suits_pixelwise(job, x, y, argmax) or job.divides_inputs and PyArray_NBYTES(x) > spare:
        pieces.pool(job, x, None, y, argmax)
    elif job.divides_inputs:
        for i in range(3):
            each[i] = unpooled(job.axes[i].size)
        shares = empty((<object>x).shape, cnp.NPY_DOUBLE if is_double(x) else cnp.NPY_FLOAT)
        pixelwise.pool(Reduction.Sum, each, &job.divisors, x, None, shares, None)
        pixelwise.pool(Reduction.Sum, job.axes, NULL, shares, None, y, None)
    elif job.reduction == Reduction.Sum:
        pixelwise.pool(Reduction.Sum, job.axes, &job.divisors, x, None, y, None)
    else:
        pixelwise.pool(job.reduction, job.axes, NULL, x, None, y, argmax)


cdef bint _suits_pixelwise(const Job* job, ndarray x, ndarray y, ndarray argmax) noexcept:
    cdef const Axis* axes = &job.axes[0]
    if not (cnp.PyArray_ISFLOAT(x) and cnp.PyArray_ISCARRAY_RO(x) and cnp.PyArray_ISCARRAY(y)):
        return False
    if argmax is not None:
        if not cnp.PyArray_ISCARRAY(argmax) or PyArray_ITEMSIZE(argmax) != 4 + 4 * is_double(x):
            return False
    if max(overlap(axes), overlap(axes + 1), overlap(axes + 2)) > MOST_PIXELWISE_OVERLAP:
        return False
    if pixelwise.window_size(axes) > LARGE_TASK // 16:  # the threads could not share such a window
        return False
    return job.channels > FEW_CHANNELS and pixelwise.suits(axes)
