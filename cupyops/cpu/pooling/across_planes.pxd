from numpy cimport ndarray

from cupyops.cpu.pooling.axes cimport Axis
from cupyops.cpu.pooling.loops cimport Reduction


cdef bint suits(Reduction reduction, const Axis* axes, ndarray x) noexcept
cdef void pool(
    Reduction reduction, const Axis* axes, double divisor, ndarray x, ndarray y, ndarray argmax
) except *
