from numpy cimport ndarray

from cupyops.cpu.pooling.axes cimport Axis
from cupyops.cpu.pooling.divisors cimport Divisors
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.simd.loops cimport Index


cdef Index window_size(const Axis* axes) noexcept
cdef bint suits(const Axis* axes) noexcept
cdef void pool(
    Reduction reduction, const Axis* axes, const Divisors* divisors, ndarray x, ndarray x_indices,
    ndarray y, ndarray y_indices,
) except *
