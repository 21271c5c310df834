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
    cdef Product call
    call.batch, call.rows, call.depth = left.shape
    call.columns = right.shape[2]
    call.b_transposed = right.strides[1] == right.itemsize and right.strides[2] != right.itemsize
    cdef ndarray a = load(left), b = load(right.swapaxes(1, 2) if call.b_transposed else right)
    cdef ndarray c = stage(result)
    cdef Team team = team_for(PyArray_SIZE(b) * (1 + call.rows / 8.0), a)
    call.a, call.b, call.c = data(a), data(b), data(c)
    call.row_block = even_block(call.rows, ROWS)
    call.steps = team.steps(min(call.depth, DEPTH), 1, COLUMNS)
    call.panels = team.lanes(call.steps.count * COLUMNS, call.columns % COLUMNS)
    if is_double(a):
        _multiply(doubles, &call, team.threads)
    else:
        _multiply(floats, &call, team.threads)
    store(c, result)


cdef void _multiply(const Loops[real]* simd, const Product* call, int threads) noexcept:
    cdef Index task, tasks = call.batch * ceil_div(call.rows, call.row_block)
    tasks *= ceil_div(call.columns, COLUMNS)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="guided"):
        _multiply_block(simd, call, task)


cdef void _multiply_block(const Loops[real]* simd, const Product* call, Index task) noexcept nogil:
    cdef Span columns = take_block(&task, COLUMNS, call.columns)
    cdef Span terms, rows = take_block(&task, call.row_block, call.rows)
    cdef const real* a = <const real*>call.a + (task * call.rows + rows.start) * call.depth
    cdef const real* b = <const real*>call.b + task * call.depth * call.columns
    cdef real* c = <real*>call.c + (task * call.rows + rows.start) * call.columns + columns.start
    cdef real* panel = <real*>mine(call.panels)
    cdef Index i, k
    for i in range(max(ceil_div(call.depth, DEPTH), 1)):
        terms = block_of(i, DEPTH, call.depth)
        if call.b_transposed:
            simd.transpose(columns.count, terms.count, b + columns.start * call.depth + terms.start,
                           call.depth, panel, COLUMNS)
        else:
            for k in range(terms.count):
                memcpy(panel + k * COLUMNS, b + (terms.start + k) * call.columns + columns.start,
                       columns.count * sizeof(real))
        simd.product(rows.count, columns.count, Steps(call.steps.at, terms.count), a + terms.start,
                     call.depth, panel, c, call.columns, NULL, i > 0, NULL)
