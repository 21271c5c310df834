"""Batched matrix products on our own loops. BLAS's threads and OpenMP's would fight for cores."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.string cimport memcpy
from numpy cimport PyArray_SIZE, ndarray

from cupyops.cpu.runtime.boundary cimport data, is_double, load, stage, store
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, even_block, take_block
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Index, Loops, Span, Steps, doubles, floats, real

cnp.import_array()

# The part of the product that one task does at a time.
cdef enum:
    ROWS = 192
    COLUMNS = 48
    DEPTH = 256


cdef struct Product:
    Index batch, rows, depth, columns, row_block
    bint b_transposed
    Steps steps
    const void* a
    const void* b
    void* c
    Scratch panels


def matmul(left, right, options, result):
    cdef Product job
    job.batch, job.rows, job.depth = left.shape
    job.columns = right.shape[2]
    job.b_transposed = right.strides[1] == right.itemsize and right.strides[2] != right.itemsize
    cdef ndarray a = load(left), b = load(right.swapaxes(1, 2) if job.b_transposed else right)
    cdef ndarray c = stage(result)
    cdef Team team = team_for(PyArray_SIZE(b) * (1 + job.rows / 8.0), a)
    job.a, job.b, job.c = data(a), data(b), data(c)
    job.row_block = even_block(job.rows, ROWS)
    job.steps = team.steps(min(job.depth, DEPTH), 1, COLUMNS)
    job.panels = team.lanes(job.steps.count * COLUMNS, job.columns % COLUMNS)
    if is_double(a):
        _multiply(doubles, &job, team.threads)
    else:
        _multiply(floats, &job, team.threads)
    store(c, result)


cdef void _multiply(const Loops[real]* simd, const Product* job, int threads) noexcept:
    cdef Index task, tasks = job.batch * ceil_div(job.rows, job.row_block)
    tasks *= ceil_div(job.columns, COLUMNS)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="guided"):
        _multiply_block(simd, job, task)


cdef void _multiply_block(const Loops[real]* simd, const Product* job, Index task) noexcept nogil:
    cdef Span columns = take_block(&task, COLUMNS, job.columns)
    cdef Span terms, rows = take_block(&task, job.row_block, job.rows)
    cdef const real* a = <const real*>job.a + (task * job.rows + rows.start) * job.depth
    cdef const real* b = <const real*>job.b + task * job.depth * job.columns
    cdef real* c = <real*>job.c + (task * job.rows + rows.start) * job.columns + columns.start
    cdef real* panel = <real*>mine(job.panels)
    cdef Index i, k
    for i in range(max(ceil_div(job.depth, DEPTH), 1)):
        terms = block_of(i, DEPTH, job.depth)
        if job.b_transposed:
            simd.transpose(columns.count, terms.count, b + columns.start * job.depth + terms.start,
                           job.depth, panel, COLUMNS)
        else:
            for k in range(terms.count):
                memcpy(panel + k * COLUMNS, b + (terms.start + k) * job.columns + columns.start,
                       columns.count * sizeof(real))
        simd.product(rows.count, columns.count, Steps(job.steps.at, terms.count), a + terms.start,
                     job.depth, panel, c, job.columns, NULL, i > 0, NULL)
