from numpy cimport NPY_FLOAT16, PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.pooling.axes cimport Axis
from cupyops.cpu.pooling.loops cimport Reduction


cdef enum:
    LONGEST_TILE = 512  # outputs along one axis
    # Positions within a window must fit a lane, with room to spare.
    LONGEST_FLOAT32_WINDOW = 1 << 29
    LARGEST_CONVERTED = 1 << 18  # elements; no smaller array is worth cutting into slabs


cdef inline bint is_large_float16(ndarray array) noexcept:
    return PyArray_TYPE(array) == NPY_FLOAT16 and PyArray_SIZE(array) > LARGEST_CONVERTED


cdef void join_whole_axes(Axis* axes) noexcept
cdef void pool(
    Reduction reduction, const Axis* axes, double divisor, ndarray x, ndarray y, ndarray argmax
) except *
