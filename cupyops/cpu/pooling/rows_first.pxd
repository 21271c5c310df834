# Sums of tall windows begin with whole rows, which take no shuffle and leave little to do.
# A maximum cannot, since its ties resolve in row-major order.

from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.pooling.axes cimport SLIDING, Axis, window_at
from cupyops.cpu.pooling.loops cimport PoolingLoops, Reduction, Windows, doubles, floats
from cupyops.cpu.runtime.boundary cimport data, empty, is_double
from cupyops.cpu.runtime.team cimport Team, team_for
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef enum:
    WIDEST_VECTOR = 16  # a shorter row would be read past its end
    LEAST_SHRINKING = 4
    WIDEST_STRIDE = 4  # of the windows that slide along a row with few shuffles


cdef inline bint suits(const Axis* axes) noexcept:
    cdef bint shrinks = axes[1].size >= LEAST_SHRINKING * axes[1].outputs
    cdef bint slides = axes[2].kind == SLIDING and axes[2].stride <= WIDEST_STRIDE
    return shrinks and not slides and axes[2].size >= WIDEST_VECTOR and axes[2].outputs > 1


cdef inline ndarray sum_rows(const Axis* axes, ndarray x):
    """Give a row of sums for each window along y, in each slice."""
    cdef Team team = team_for(PyArray_SIZE(x), x)
    cdef Index i, slices = PyArray_SIZE(x) // (axes[1].size * axes[2].size)
    cdef Span* spans = <Span*>team.shared(axes[1].outputs * sizeof(Span) // team.itemsize)
    for i in range(axes[1].outputs):
        spans[i] = window_at(axes + 1, i)
    cdef ndarray sums = empty((slices, axes[1].outputs, axes[2].size), PyArray_TYPE(x))
    if is_double(x):
        _sum(doubles, axes, spans, slices, <double*>data(x), <double*>data(sums), team.threads)
    else:
        _sum(floats, axes, spans, slices, <float*>data(x), <float*>data(sums), team.threads)
    return sums


cdef inline void _sum(
    const PoolingLoops[real]* simd, const Axis* axes, const Span* spans, Index slices, real* x,
    real* sums, int threads,
) noexcept:
    cdef Index i, height = axes[1].size, width = axes[2].size, outputs = axes[1].outputs
    for i in prange(slices * outputs, nogil=True, num_threads=threads, schedule="static"):
        simd.pool_rows(Reduction.Sum, Windows(1, spans + i % outputs, 1, 0, 0, 0), width,
                       x + i // outputs * height * width, NULL, width, 1, sums + i * width, NULL, 0)
