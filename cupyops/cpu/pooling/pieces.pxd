# Pooling of very long windows in two stages: their pieces, and then the pieces' results.
#
# This bounds a tile and the length of a float32 sum, and lets the threads share a single window.

from numpy cimport (
    NPY_FLOAT,
    NPY_FLOAT16,
    NPY_INT32,
    NPY_INT64,
    PyArray_SIZE,
    PyArray_TYPE,
    ndarray,
)

from cupyops.cpu.pooling cimport separable
from cupyops.cpu.pooling.axes cimport abutting, in_pieces, most_taps, unpooled
from cupyops.cpu.pooling.divisors cimport divide_by
from cupyops.cpu.pooling.jobs cimport Job, inputs_of, outputs_of
from cupyops.cpu.pooling.tiling cimport is_swept, longest_piece
from cupyops.cpu.runtime.boundary cimport empty
from cupyops.cpu.runtime.counting cimport ceil_div
from cupyops.cpu.simd.loops cimport Index


cdef inline void pool(
    const Job* job, ndarray x, ndarray x_indices, ndarray y, ndarray y_indices
) except *:
    """Do as `separable.pool` does, with windows of any length."""
    cdef Index axis, pieces
    for axis in range(2, -1, -1):
        pieces = ceil_div(most_taps(job.axes + axis), longest_piece(job, axis))
        if pieces > 1 and not is_swept(job, axis):
            _pool_twice(job, axis, pieces, x, x_indices, y, y_indices)
            return
    separable.pool(job, x, x_indices, y, y_indices)


cdef inline void _pool_twice(
    const Job* job, Index axis, Index pieces, ndarray x, ndarray x_indices, ndarray y,
    ndarray y_indices,
) except *:
    """The outer axes wait for the second stage, so that ties still resolve in row-major order."""
    cdef Job first = job[0], second = job[0]
    cdef Index i
    for i in range(axis):
        first.axes[i] = unpooled(job.axes[i].size)
    for i in range(axis + 1, 3):
        second.axes[i] = unpooled(job.axes[i].outputs)
    first.axes[axis] = in_pieces(job.axes[axis], pieces)
    second.axes[axis] = abutting(job.axes[axis].outputs, pieces)
    divide_by(1, &second.divisors if job.divides_inputs else &first.divisors)
    second.divides_inputs = False

    cdef tuple shape = (PyArray_SIZE(x) // inputs_of(job) * outputs_of(&first),)
    cdef int dtype = PyArray_TYPE(x)
    cdef ndarray partial = empty(shape, NPY_FLOAT if dtype == NPY_FLOAT16 else dtype)
    cdef ndarray indices = None
    if y_indices is not None:
        indices = empty(shape, NPY_INT64 if job.index_limit >> 31 else NPY_INT32)
    separable.pool(&first, x, x_indices, partial, indices)
    pool(&second, partial, indices, y, y_indices)
