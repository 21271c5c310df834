# Average pooling of 2x2 squares that tile their planes, and its transpose; see squares.hpp.

from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, ndarray

from cupyops.cpu.pooling.axes cimport SLIDING, Axis
from cupyops.cpu.pooling.loops cimport PoolingLoops, doubles, floats
from cupyops.cpu.runtime.boundary cimport data, is_double
from cupyops.cpu.runtime.counting cimport share_of
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef inline bint suits(const Axis* axes, double divisor) noexcept:
    return _is_tiled(axes, 1) and _is_tiled(axes + 1, 2) and _is_tiled(axes + 2, 2) and divisor == 4


cdef inline bint _is_tiled(const Axis* axis, Index side) noexcept:
    cdef bint abutting = axis.kind == SLIDING and axis.kernel == axis.stride == side
    return abutting and axis.before == 0 and axis.size == side * axis.outputs


cdef inline void pool(Index width, ndarray planes, ndarray averages, bint transposes) except *:
    """Fill `averages`, whose rows have this width, or else `planes` by the transpose."""
    cdef Index rows = PyArray_SIZE(averages) // width
    cdef int threads = team_for(PyArray_SIZE(planes), planes).threads
    if is_double(planes):
        _pool(doubles, rows, width, <double*>data(planes), <double*>data(averages), transposes,
              threads)
    else:
        _pool(floats, rows, width, <float*>data(planes), <float*>data(averages), transposes,
              threads)


cdef inline void _pool(
    const PoolingLoops[real]* simd, Index rows, Index width, real* planes, real* averages,
    bint transposes, int threads,
) noexcept:
    cdef Index i, first
    cdef Span share
    for i in prange(threads, nogil=True, num_threads=threads):
        share = share_of(i, threads, rows)
        first = share.start * width
        if transposes:
            simd.spread_squares(share.count, width, averages + first, planes + 4 * first)
        else:
            simd.average_squares(share.count, width, planes + 4 * first, averages + first)
