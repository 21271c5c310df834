from numpy cimport ndarray

from cupyops.cpu.pooling.axes cimport Axis
from cupyops.cpu.pooling.loops cimport Reduction


cdef enum:
    LONGEST_TILE = 512  # outputs along one axis
    # Positions within a window must fit a lane, with room to spare.
    LONGEST_FLOAT32_WINDOW = 1 << 29


cdef void join_whole_axes(Axis* axes) noexcept
cdef void pool(Reduction reduction, const Axis* axes, ndarray x, ndarray y, ndarray argmax) except *
