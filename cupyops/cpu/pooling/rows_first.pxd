# Sums of tall windows begin with whole rows, which take no shuffle and leave little to do.
# A maximum cannot, since its ties resolve in row-major order.

from numpy cimport NPY_DOUBLE, NPY_FLOAT, PyArray_SIZE, ndarray

from cupyops.cpu.pooling cimport across_planes, pieces
from cupyops.cpu.pooling.axes cimport Axis, most_taps, unpooled
from cupyops.cpu.pooling.divisors cimport divide_by
from cupyops.cpu.pooling.jobs cimport Job, inputs_of
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.pooling.tiling cimport WIDEST_VECTOR, slides
from cupyops.cpu.runtime.boundary cimport empty, is_double
from cupyops.cpu.runtime.counting cimport even_block
from cupyops.cpu.simd.loops cimport Index


cdef enum:
    LEAST_SHRINKING = 4
    GREAT_SHRINKING = 24  # the sums are then small beside even a float16 input
    MOST_SUMS = 1 << 18  # that are held at once, otherwise
    WIDEST_STRIDE = 4  # of the windows that slide along a row with few shuffles
    LONGEST_SHUFFLED = 64  # a longer window fills vectors by itself


cdef inline bint suits(const Job* job) noexcept:
    cdef const Axis* axes = &job.axes[0]
    cdef Index shrinking = axes[1].size // axes[1].outputs
    if job.reduction != Reduction.Sum or job.divides_inputs or shrinking < LEAST_SHRINKING:
        return False
    if shrinking < GREAT_SHRINKING and inputs_of(job) // shrinking > MOST_SUMS:
        return False
    if slides(axes + 2, WIDEST_STRIDE) or most_taps(axes + 2) >= LONGEST_SHUFFLED:
        return False
    return axes[2].size >= WIDEST_VECTOR and axes[2].outputs > 1


cdef inline void pool(const Job* job, ndarray x, ndarray y) except *:
    """Take a few planes at a time."""
    cdef Index first, step, count = PyArray_SIZE(x) // job.axes[1].size * job.axes[1].outputs
    if count <= MOST_SUMS or PyArray_SIZE(x) == inputs_of(job):
        _pool_slab(job, x, empty((count,), NPY_DOUBLE if is_double(x) else NPY_FLOAT), y)
        return
    step = even_block(x.shape[0], MOST_SUMS * x.shape[0] // count)
    for first in range(0, x.shape[0], step):
        index = slice(first, first + step) if step > 1 else first
        pool(job, x[index], y[index])


cdef inline void _pool_slab(const Job* job, ndarray x, ndarray sums, ndarray y) except *:
    cdef Job rows = job[0], rest = job[0]
    rows.axes[0], rows.axes[2] = unpooled(1), unpooled(job.axes[2].size)
    divide_by(1, &rows.divisors)
    pieces.pool(&rows, x, None, sums, None)
    rest.axes[1] = unpooled(job.axes[1].outputs)
    if across_planes.suits(&rest, sums):
        across_planes.pool(&rest, sums, y, None)
    else:
        pieces.pool(&rest, sums, None, y, None)
