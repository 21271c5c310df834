"""Choosing elements of dense arrays, a block of rows at a time."""

import numpy as np

cimport cython
from cython.parallel cimport prange
from libc.string cimport memcpy, memset
from numpy cimport PyArray_NBYTES, import_array, ndarray

from cupyops.cpu.resizing.axes cimport CONSTANT, Axis, axis_of, picked
from cupyops.cpu.resizing.loops cimport Columns, floats, kFillBytes
from cupyops.cpu.runtime.boundary cimport bounds_of, data
from cupyops.cpu.runtime.counting cimport (
    ceil_div,
    even_block,
    round_up,
    steps_inside,
    take_block,
    take_digit,
)
from cupyops.cpu.runtime.team cimport Team, team_for
from cupyops.cpu.simd.loops cimport Bounds, Index, Span

import_array()

cdef enum:
    Z, Y, X

cdef enum:
    WORD = 4
    ROW_BYTES = 16 << 10  # so that a row which is repeated is still in the first cache
    TASK_BYTES = 64 << 10
    MOST_ROWS = 256


cdef struct Job:
    Axis axes[3]
    Span results[3]
    Span sources[3]
    Columns columns
    Index rows, row_block, column_block
    const char* x
    Bounds bounds
    char* y


@cython.final
cdef class Picker:
    """Finds some `results` of three axes, as (start, count), from an array that holds `sources`."""

    cdef Job job
    cdef ndarray sources, windows, lanes

    def __init__(self, axes, bint transposed, results, sources, Index pixel, Index itemsize):
        cdef Job* job = &self.job
        cdef Axis* axis = &job.axes[X]
        cdef Span straight = Span(0, 0)
        cdef Index i
        for i in range(3):
            job.axes[i] = axis_of(tuple(axes[i]))
            job.results[i] = Span(results[i][0], results[i][1])
            job.sources[i] = Span(sources[i][0], sources[i][1])
        cdef Span row = job.results[X]
        if axis.rule >= CONSTANT:
            straight = steps_inside(row.start + axis.shift - axis.start, 1, row.count, axis.length)
        self.sources = np.empty(row.count - straight.count, np.intp)
        cdef Index* table = <Index*>data(self.sources)
        for i in range(row.count - straight.count):
            table[i] = picked(axis, row.start + i + (straight.count if i >= straight.start else 0))
        job.columns = Columns(
            pixel * itemsize, job.sources[X].start, straight, row.start + axis.shift, table,
            NULL, NULL, NULL,
        )
        if axis.rule < CONSTANT and itemsize % WORD == 0 and pixel * itemsize < floats.lanes * WORD:
            self.shuffle(pixel * itemsize // WORD, floats.lanes)
        job.column_block = even_block(row.count, ROW_BYTES // job.columns.pixel_bytes)
        if job.columns.windows:
            job.column_block = round_up(job.column_block, floats.lanes)
        i = min(job.column_block, row.count) * job.columns.pixel_bytes
        job.row_block = min(ceil_div(TASK_BYTES, i), MOST_ROWS)

    cdef shuffle(self, Index words, Index lanes):
        """Give each vector of a row a window of two vectors, if that holds all its sources."""
        places = (self.sources[:, None] * words + np.arange(words)).ravel()
        places = np.append(places, [places[len(places) - 1]] * lanes)
        places = places[: len(places) // lanes * lanes].reshape(-1, lanes)
        self.windows = places.min(axis=1)
        places -= self.windows[:, None]
        if places.max() < 2 * lanes:
            self.lanes = places.astype(np.int32)
            self.job.columns.windows = <Index*>data(self.windows)
            self.job.columns.lanes = <int*>data(self.lanes)

    def run(self, ndarray x, ndarray y, bytes fill):
        """Fill `y`. Both arrays are dense, and have any number of planes."""
        cdef Job job = self.job
        cdef Team team = team_for(PyArray_NBYTES(y) // WORD, y)
        cdef char* constant = <char*>team.shared(ceil_div(kFillBytes, team.itemsize))
        cdef Index i, size = len(fill)
        memset(constant, 0, kFillBytes)
        for i in range(kFillBytes // size if size else 0):
            memcpy(constant + i * size, <const char*>fill, size)
        job.x, job.bounds, job.y = <const char*>data(x), bounds_of(x), <char*>data(y)
        job.columns.fill = constant
        job.rows = PyArray_NBYTES(y) // (job.results[X].count * job.columns.pixel_bytes)
        cdef Index task, tasks = ceil_div(job.results[X].count, job.column_block)
        cdef int threads = team.threads
        tasks *= ceil_div(job.rows, job.row_block)
        for task in prange(tasks, nogil=True, num_threads=threads, schedule="static"):
            _pick_block(&job, task)


cdef void _pick_block(const Job* job, Index task) noexcept nogil:
    cdef Span part = take_block(&task, job.column_block, job.results[X].count)
    cdef Span rows = take_block(&task, job.row_block, job.rows)
    cdef Index offsets[MOST_ROWS]
    cdef Index plane = rows.start, size = job.columns.pixel_bytes, i, depth, height
    cdef Index y = take_digit(&plane, job.results[Y].count)
    cdef Index z = take_digit(&plane, job.results[Z].count)
    for i in range(rows.count):
        depth = picked(&job.axes[Z], job.results[Z].start + z)
        height = picked(&job.axes[Y], job.results[Y].start + y)
        offsets[i] = -1
        if depth >= 0 and height >= 0:
            depth += plane * job.sources[Z].count - job.sources[Z].start
            height += depth * job.sources[Y].count - job.sources[Y].start
            offsets[i] = height * job.sources[X].count * size
        y += 1
        if y == job.results[Y].count:
            y, z = 0, z + 1
            if z == job.results[Z].count:
                z, plane = 0, plane + 1
    cdef Index pitch = job.results[X].count * size
    floats.pick_rows(job.columns, part, rows.count, offsets, job.x, job.bounds,
                     job.y + rows.start * pitch + part.start * size, pitch)
