"""Max pooling."""

import numpy as np

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport (
    INT32_MAX,
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from numpy cimport PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.pooling.axes cimport Axis, reach, read_axes, window_at
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.pooling.separable cimport (
    LONGEST_FLOAT32_WINDOW,
    LONGEST_TILE,
    join_whole_axes,
    pool,
)
from cupyops.cpu.runtime.boundary cimport data, empty, finished, is_double, load, load_as
from cupyops.cpu.runtime.counting cimport ceil_div, take_block, take_digit, volume
from cupyops.cpu.runtime.search cimport argmax_in, number
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index, Span

cnp.import_array()

cdef enum:
    SEARCH_BLOCK = 4096


def max_pool(x, window):
    return _max_pool(x, window, False)[0]


def max_pool_argmax(x, window):
    return _max_pool(x, window, True)


cdef tuple _max_pool(ndarray given, window, bint indexed):
    cdef Axis axes[3]
    read_axes(window, axes)
    cdef bint floating = cnp.PyArray_ISFLOAT(given)
    cdef ndarray x = load(given) if floating else load_as(given, PyArray_TYPE(given))
    cdef tuple shape = (<object>x).shape[: -window.rank] + window.output[-window.rank :]
    cdef ndarray y = empty(shape, PyArray_TYPE(x))

    cdef Index plane = axes[0].size * axes[1].size * axes[2].size
    cdef bint vectorised = floating and PyArray_SIZE(x) and PyArray_SIZE(y)
    if vectorised:
        join_whole_axes(axes)
        vectorised = is_double(x) or (
            reach(axes + 2, min(axes[2].outputs, LONGEST_TILE)) < LONGEST_FLOAT32_WINDOW
            and (plane <= INT32_MAX or not indexed)
        )
    cdef ndarray argmax = None
    if indexed:
        argmax = empty(shape, cnp.NPY_INT32 if vectorised and not is_double(x) else cnp.NPY_INT64)
    if vectorised:
        pool(Reduction.Argmax if indexed else Reduction.Maximum, axes, x, y, argmax)
    elif PyArray_SIZE(y):
        _search(axes, x, y, argmax)
    return finished(y, given), argmax


cdef struct Search:
    const Axis* axes
    Index rows
    const void* x
    void* y
    int64_t* argmax
    int threads


cdef void _search(const Axis* axes, ndarray x, ndarray y, ndarray argmax) except *:
    cdef Search job = Search(axes, PyArray_SIZE(y) // axes[2].outputs, data(x), data(y),
                             <int64_t*>data(argmax), team_for(PyArray_SIZE(x), x).threads)
    cdef str kind = f"{x.dtype.kind}{x.itemsize}"
    if kind == "i1":
        _search_rows[int8_t](&job, np.iinfo(np.int8).min)
    elif kind == "i2":
        _search_rows[int16_t](&job, np.iinfo(np.int16).min)
    elif kind == "i4":
        _search_rows[int32_t](&job, np.iinfo(np.int32).min)
    elif kind == "i8":
        _search_rows[int64_t](&job, np.iinfo(np.int64).min)
    elif kind == "u1" or kind == "b1":
        _search_rows[uint8_t](&job, 0)
    elif kind == "u2":
        _search_rows[uint16_t](&job, 0)
    elif kind == "u4":
        _search_rows[uint32_t](&job, 0)
    elif kind == "u8":
        _search_rows[uint64_t](&job, 0)
    elif kind == "f4":
        _search_rows[float](&job, -np.inf)
    else:
        _search_rows[double](&job, -np.inf)


cdef void _search_rows(const Search* job, number lowest) noexcept:
    cdef Index task, tasks = job.rows * ceil_div(job.axes[2].outputs, SEARCH_BLOCK)
    for task in prange(tasks, nogil=True, num_threads=job.threads):
        _search_row(job, lowest, task)


cdef void _search_row(const Search* job, number lowest, Index task) noexcept nogil:
    cdef const Axis* axes = job.axes
    cdef Index width = axes[2].outputs
    cdef Span columns = take_block(&task, SEARCH_BLOCK, width)
    cdef Index i, found, out = task * width
    cdef Index size[3]
    cdef Index dilation[3]
    cdef Span window[3]
    for i in range(3):
        size[i], dilation[i] = axes[i].size, axes[i].dilation
    window[1] = window_at(axes + 1, take_digit(&task, axes[1].outputs))
    window[0] = window_at(axes, take_digit(&task, axes[0].outputs))
    cdef const number* plane = <const number*>job.x + task * volume(size)
    for i in range(columns.start, columns.start + columns.count):
        window[2] = window_at(axes + 2, i)
        found = argmax_in[number](plane, size, window, dilation)
        (<number*>job.y)[out + i] = plane[found] if found >= 0 else lowest
        if job.argmax:
            job.argmax[out + i] = found
