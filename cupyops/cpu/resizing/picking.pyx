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
    block_of,
    ceil_div,
    even_block,
    round_up,
    steps_inside,
    take_block,
    take_digit,
)
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bounds, Index, Span

import_array()

cdef enum:
    Z, Y, X

cdef enum:
    WORD = 4
    ROW_BYTES = 16 << 10  # so that a row which is repeated is still in the first cache
    TASK_BYTES = 64 << 10
    MOST_ROWS = 256
    SHORT_ROW = 64  # pixels
    # A result of this size outgrows the caches. So it is built ROW_BYTES at a time, and streamed.
    STREAMED_BYTES = 24 << 20


cdef struct Job:
    Axis axes[3]
    Span results[3]
    Span sources[3]
    Columns columns
    const Index* heights  # the source of each y, unless that is padded and so cheap to find
    Index rows, row_block, column_block
    const char* x
    Bounds bounds
    char* y


@cython.final
cdef class Picker:
    """Finds some `results` of three axes, as (start, count), from an array that holds `sources`."""

    cdef Job job
    cdef ndarray heights, sources, windows, lanes

    def __init__(self, axes, bint transposed, results, sources, Index pixel, Index itemsize):
        cdef Job* job = &self.job
        cdef Index i
        for i in range(3):
            job.axes[i] = axis_of(tuple(axes[i]))
            job.results[i] = Span(results[i][0], results[i][1])
            job.sources[i] = Span(sources[i][0], sources[i][1])
        job.columns.pixel_bytes = pixel * itemsize
        job.columns.element_bytes = min(itemsize, WORD)
        if not self.list_planes():
            self.list_rows()
        job.columns.sources = <Index*>data(self.sources)
        job.heights = <Index*>data(self.heights)
        cdef Index count = job.results[X].count
        job.column_block = even_block(count, ROW_BYTES // job.columns.pixel_bytes)
        if job.columns.windows:
            job.column_block = round_up(job.column_block, floats.lanes)
        i = min(job.column_block, count) * job.columns.pixel_bytes
        job.row_block = min(ceil_div(TASK_BYTES, i), MOST_ROWS)

    cdef list_rows(self):
        cdef Job* job = &self.job
        cdef Axis* axis = &job.axes[X]
        cdef Span row = job.results[X]
        job.columns.origin, job.columns.shift = job.sources[X].start, row.start + axis.shift
        if axis.rule >= CONSTANT:
            job.columns.straight = steps_inside(
                row.start + axis.shift - axis.start, 1, row.count, axis.length
            )
        self.sources = _sources_around(axis, row, job.columns.straight)
        if job.axes[Y].rule < CONSTANT:
            self.heights = _sources_around(&job.axes[Y], job.results[Y], Span(0, 0))
        if axis.rule < CONSTANT:
            self.shuffle()

    cdef bint list_planes(self) except -1:
        """Take each plane as one row if its own are too short to fill vectors, and say so."""
        cdef Job* job = &self.job
        cdef Index rows = job.results[Y].count, width = job.results[X].count
        if rows == 1 or width > SHORT_ROW or rows * width * job.columns.pixel_bytes > ROW_BYTES:
            return False
        y = _sources_around(&job.axes[Y], job.results[Y], Span(0, 0))[:, None]
        x = _sources_around(&job.axes[X], job.results[X], Span(0, 0))
        flat = (y - job.sources[Y].start) * job.sources[X].count + x - job.sources[X].start
        self.sources = np.where((y < 0) | (x < 0), -1, flat).ravel()
        if not self.shuffle() and (width > SHORT_ROW // 4 or job.columns.pixel_bytes > 2 * WORD):
            return False
        self.heights = np.zeros(1, np.intp)
        job.sources[X] = Span(0, job.sources[Y].count * job.sources[X].count)
        job.results[X] = Span(0, rows * width)
        job.sources[Y] = job.results[Y] = Span(0, 1)
        return True

    cdef bint shuffle(self) except -1:
        """Give each vector of a row a window of two vectors, if that holds all its sources."""
        cdef Index size = self.job.columns.element_bytes, lanes = floats.lanes
        cdef Index in_pixel = self.job.columns.pixel_bytes // size
        # A narrow element needs a shift too, and a pixel of several is quickly moved whole.
        if in_pixel >= (lanes if size == WORD else lanes // 4):
            return False
        places = (self.sources[:, None] * in_pixel + np.arange(in_pixel)).ravel()
        places = np.append(places, np.full(lanes - 1, -1))
        places = places[: len(places) // lanes * lanes].reshape(-1, lanes)
        last = max(places.max(), 0)
        self.windows = places.min(axis=1, where=places >= 0, initial=last)
        places -= self.windows[:, None]
        if places.max() * size >= 2 * lanes * WORD:
            return False
        self.lanes = places.clip(-1).astype(np.int32)
        self.job.columns.windows, self.job.columns.last = <Index*>data(self.windows), last
        self.job.columns.lanes = <int*>data(self.lanes)
        return True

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
        cdef Scratch stage = Scratch(NULL, 0, False)
        size = min(job.column_block, job.results[X].count) * job.columns.pixel_bytes
        if floats.has_streams and PyArray_NBYTES(y) >= STREAMED_BYTES and size <= TASK_BYTES:
            stage = team.scratch(max(size, ROW_BYTES) // team.itemsize)
        cdef Index task, tasks = ceil_div(job.results[X].count, job.column_block)
        cdef int threads = team.threads
        tasks *= ceil_div(job.rows, job.row_block)
        for task in prange(tasks, nogil=True, num_threads=threads, schedule="static"):
            _pick_block(&job, task, <char*>mine(stage))


def picked_sources(described, slice results):
    """List the source of each of some results."""
    cdef Axis axis = axis_of(tuple(described))
    return _sources_around(&axis, Span(results.start, results.stop - results.start), Span(0, 0))


cdef ndarray _sources_around(const Axis* axis, Span results, Span straight):
    """List the source of each of some results, apart from a run of them."""
    cdef ndarray sources = np.empty(results.count - straight.count, np.intp)
    cdef Index i, skipped
    for i in range(results.count - straight.count):
        skipped = straight.count if i >= straight.start else 0
        (<Index*>data(sources))[i] = picked(axis, results.start + i + skipped)
    return sources


cdef void _pick_block(const Job* job, Index task, char* stage) noexcept nogil:
    cdef Span part = take_block(&task, job.column_block, job.results[X].count)
    cdef Span rows = take_block(&task, job.row_block, job.rows)
    cdef Index offsets[MOST_ROWS]
    cdef Index i, size = job.columns.pixel_bytes
    _find_rows(job, rows, offsets)
    cdef Index pitch = job.results[X].count * size, length = part.count * size
    cdef char* target = job.y + rows.start * pitch + part.start * size
    if stage == NULL:
        floats.pick_rows(job.columns, part, rows.count, offsets, job.x, job.bounds, target, pitch)
        return
    cdef Index together = max(ROW_BYTES // length, 1)
    cdef Span some
    for i in range(ceil_div(rows.count, together)):
        some = block_of(i, together, rows.count)
        if i == 0 or together > 1 or offsets[i] != offsets[i - 1]:
            floats.pick_rows(job.columns, part, some.count, offsets + some.start, job.x, job.bounds,
                             stage, length)
        floats.stream_rows(some.count, length, stage, target + some.start * pitch, pitch)
    floats.finish_streams()


cdef inline void _find_rows(const Job* job, Span rows, Index* offsets) noexcept nogil:
    """Find where each row's source lies, or -1 for a row of the constant."""
    cdef Index pitch = job.sources[X].count * job.columns.pixel_bytes
    cdef Index plane = rows.start, done = 0, i, count, depth, first, height
    cdef Index top = job.results[Y].start
    cdef Index y = take_digit(&plane, job.results[Y].count)
    cdef Index z = take_digit(&plane, job.results[Z].count)
    while done < rows.count:
        count = min(job.results[Y].count - y, rows.count - done)
        depth = picked(&job.axes[Z], job.results[Z].start + z)
        first = plane * job.sources[Z].count + depth - job.sources[Z].start
        first = first * job.sources[Y].count - job.sources[Y].start
        for i in range(y, y + count):
            height = job.heights[i] if job.heights else picked(&job.axes[Y], top + i)
            offsets[done] = (first + height) * pitch if depth >= 0 and height >= 0 else -1
            done += 1
        y, z = 0, z + 1
        if z == job.results[Z].count:
            z, plane = 0, plane + 1
