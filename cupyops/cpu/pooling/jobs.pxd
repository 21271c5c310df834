# What one call of pooling computes, whichever method does it.

from cupyops.cpu.pooling.axes cimport Axis, abutting, is_unpooled, is_whole, read_axes, unpooled
from cupyops.cpu.pooling.divisors cimport Divisors, Factors, divide_by
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.simd.loops cimport Index


cdef enum:
    SHORT_ROW = 64


cdef struct Job:
    Reduction reduction
    Axis axes[3]
    Index channels  # side by side in each pixel; a plane has one
    Index index_limit  # every index is below this
    Divisors divisors
    bint divides_inputs  # as the transpose of an average does, and not the results


cdef inline void read_job(Reduction reduction, window, Job* job) except *:
    """Describe the pooling of planes, with no division."""
    read_axes(window, job.axes)
    job.reduction, job.channels, job.divides_inputs = reduction, 1, False
    job.index_limit = job.axes[0].size * job.axes[1].size * job.axes[2].size
    divide_by(1, &job.divisors)


cdef inline Index inputs_of(const Job* job) noexcept nogil:
    """Count the elements in one plane of the input, or in one image if its pixels have channels."""
    return job.axes[0].size * job.axes[1].size * job.axes[2].size * job.channels


cdef inline Index outputs_of(const Job* job) noexcept nogil:
    return job.axes[0].outputs * job.axes[1].outputs * job.axes[2].outputs * job.channels


cdef inline void join_whole_axes(Job* job) noexcept:
    """Make one long row of the last axes, where a single window covers each of them."""
    cdef Axis* axes = job.axes
    cdef Index _
    for _ in range(2):
        if job.divisors.common and is_whole(axes + 1) and is_whole(axes + 2):
            axes[2] = abutting(1, axes[1].size * axes[2].size)
            axes[1] = axes[0]
            axes[0] = unpooled(1)


cdef inline void drop_flat_axes(Job* job) noexcept:
    """Move axes of one element to the front, so that the vectors lie along another."""
    cdef Index axis
    for axis in range(1, 3):
        if job.axes[axis].size == 1 and is_whole(job.axes + axis):
            _drop(job, axis)


cdef inline void make_pixels_of_short_rows(Job* job) noexcept:
    """Take the last axes as channels, while they are short and no window joins their elements."""
    cdef Index _
    for _ in range(0 if job.reduction == Reduction.Argmax else 2):
        if is_unpooled(job.axes + 2) and job.channels * job.axes[2].size < SHORT_ROW:
            job.channels *= job.axes[2].size
            _drop(job, 2)


cdef inline void _drop(Job* job, Index axis) noexcept:
    cdef Factors factors = job.divisors.along[axis]
    cdef Index i
    for i in range(axis, 0, -1):
        job.axes[i], job.divisors.along[i] = job.axes[i - 1], job.divisors.along[i - 1]
    job.axes[0], job.divisors.along[0] = unpooled(1), factors
