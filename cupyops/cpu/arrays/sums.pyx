"""Sums along any axes, in float64.

The loops take the innermost run of summed axes, in chunks that depend on the shape alone. That
leaves a much smaller array, which NumPy finishes.
"""

import functools
import math

from cupyops.core.layouts import memory_order

cimport numpy as cnp
from cython.parallel cimport prange
from libc.string cimport memset
from numpy cimport ndarray

from cupyops.cpu.arrays.loops cimport simd
from cupyops.cpu.runtime.boundary cimport empty, load, load_as
from cupyops.cpu.runtime.counting cimport ceil_div, even_block, take_block
from cupyops.cpu.runtime.nests cimport ROW_TILE, whole_vectors
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Index, Span, real

cnp.import_array()

cdef enum:
    MOST_COLUMNS = 1024  # whose totals stay in the first cache
    ROWS_PER_CHUNK = 128
    # Rows of fewer columns are added FOLD at a time, as one row that fills whole vectors.
    NARROW = 64
    FOLD = 16
    WIDEST_VECTOR = 16
    SMALLEST_MATRIX = 32  # below this, vectors cost more to set up than they save


cdef struct Job:
    # x is (outer, length, columns), and partials is (outer, columns, chunks): NumPy adds pairwise
    # only along the last axis.
    const char* x
    double* partials
    Index itemsize, outer, length, columns
    Index outer_block, chunk, column_block, chunks, fold
    bint is_small
    Scratch totals


def sum_in_double(ndarray x, tuple axes):
    """Sum a float array that is not empty, and keep the axes. With nothing to add, give `x`."""
    order = memory_order(x) or tuple(range(x.ndim))
    plan = _plan((<object>x).shape, order, axes)
    if plan is None:
        return x
    cdef Job job
    (job.outer, job.length, job.columns), shape, rest, inverse = plan
    job.is_small = job.length * job.columns < SMALLEST_MATRIX
    x = x.transpose(order)
    x = load(x) if job.is_small else load_as(x, cnp.PyArray_TYPE(x))
    job.x, job.itemsize = x.data, cnp.PyArray_ITEMSIZE(x)
    _cut_into_tasks(&job)
    cdef ndarray partials = empty((job.outer * job.columns, job.chunks), cnp.NPY_DOUBLE)
    job.partials = <double*>partials.data
    _run(&job, team_for(cnp.PyArray_SIZE(x), partials))
    sums = (partials.sum(axis=1) if job.chunks > 1 else partials).reshape(shape)
    return (sums.sum(axis=rest, keepdims=True) if rest else sums).transpose(inverse)


@functools.lru_cache(1024)
def _plan(shape, order, axes):
    """Find the innermost run of summed axes, or give None if each is of one element.

    Positions here count the axes in their order in memory.
    """
    sizes = [shape[axis] for axis in order]
    summed = [i for i, axis in enumerate(order) if axis in axes and sizes[i] > 1]
    if not summed:
        return None
    start = stop = summed[len(summed) - 1] + 1
    while start - 1 in summed or (start > 0 and sizes[start - 1] == 1):
        start -= 1
    matrices = [math.prod(part) for part in (sizes[:start], sizes[start:stop], sizes[stop:])]
    sizes[start:stop] = [1] * (stop - start)
    rest = tuple([i for i in summed if i < start])
    return matrices, sizes, rest, tuple(map(order.index, range(len(order))))


cdef void _cut_into_tasks(Job* job) noexcept:
    job.column_block = whole_vectors(job.columns, MOST_COLUMNS)
    job.fold = FOLD if job.columns < NARROW and job.length >= 4 * FOLD else 1
    if job.is_small:
        job.chunk, job.outer_block = job.length, ROW_TILE // (job.length * job.columns)
    elif job.columns == 1:
        job.chunk = whole_vectors(job.length, ROW_TILE)
        job.outer_block = even_block(job.outer, ROW_TILE // job.chunk)
    else:
        job.chunk, job.outer_block = whole_vectors(job.length, ROWS_PER_CHUNK * job.fold), 1
    job.chunks = ceil_div(job.length, job.chunk)


cdef _run(Job* job, Team team):
    cdef Index task, tasks = (
        ceil_div(job.outer, job.outer_block) * job.chunks * ceil_div(job.columns, job.column_block)
    )
    cdef int threads = team.threads
    if job.columns > 1:
        job.totals = team.scratch(job.column_block * job.fold + WIDEST_VECTOR)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="static"):
        _sum_task(job, task)


cdef void _sum_task(const Job* job, Index task) noexcept nogil:
    cdef Span columns = take_block(&task, job.column_block, job.columns)
    cdef Span terms = take_block(&task, job.chunk, job.length)
    cdef Span outer = take_block(&task, job.outer_block, job.outer)
    cdef const char* x = job.x + job.itemsize * (
        (outer.start * job.length + terms.start) * job.columns + columns.start
    )
    cdef double* sums = job.partials + (
        (outer.start * job.columns + columns.start) * job.chunks + terms.start // job.chunk
    )
    if job.is_small and job.itemsize == sizeof(double):
        _sum_small_matrices(job, outer.count, <double*>x, sums)
    elif job.is_small:
        _sum_small_matrices(job, outer.count, <float*>x, sums)
    elif job.columns == 1:
        simd.sum_rows(job.itemsize, outer.count, terms.count, x, job.length, sums, job.chunks)
    else:
        _sum_columns(job, terms.count, columns.count, x, sums)


cdef void _sum_small_matrices(const Job* job, Index count, real* x, double* sums) noexcept nogil:
    cdef Index i, j, k, columns = job.columns, size = job.length * columns
    for j in range(columns):
        for i in range(count):
            sums[i * columns + j] = 0
        for k in range(job.length):
            for i in range(count):
                sums[i * columns + j] += x[i * size + k * columns + j]


cdef void _sum_columns(
    const Job* job, Index rows, Index columns, const char* x, double* sums
) noexcept nogil:
    cdef double* totals = <double*>mine(job.totals)
    cdef Index folded = rows // job.fold, pitch = job.columns * job.fold, i, j
    memset(totals, 0, (columns * job.fold + WIDEST_VECTOR) * sizeof(double))
    simd.add_rows(job.itemsize, folded, columns * job.fold, x, pitch, totals)
    if rows % job.fold:
        x += folded * pitch * job.itemsize
        simd.add_rows(job.itemsize, 1, columns * (rows % job.fold), x, 0, totals)
    for i in range(1, job.fold):
        for j in range(columns):
            totals[j] += totals[i * columns + j]
    for j in range(columns):
        sums[j * job.chunks] = totals[j]
