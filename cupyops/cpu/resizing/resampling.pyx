"""Weighted sums of dense arrays, a tile at a time.

A tile takes one pass for each axis that is not copied. The first reads the source where it lies,
the last writes the result, and what is in between stays in cache. Outer axes that shrink go before
x and those that grow go after, since x costs the most. Tiles never depend on the thread count.
"""

import numpy as np

cimport cython
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.string cimport memset
from numpy cimport PyArray_NBYTES, PyArray_SIZE, import_array, ndarray

from cupyops.cpu.resizing.loops cimport (
    ListedTaps,
    ResizingLoops,
    ShuffledTaps,
    Sweep,
    doubles,
    floats,
)
from cupyops.cpu.resizing.tables cimport Table
from cupyops.cpu.runtime.boundary cimport bounds_of, data, is_double
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, round_up, take_digit
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bounds, Index, Span, real

import_array()

cdef enum:
    PLANES, Z, Y, X, AXES

cdef enum:
    # What lies between two passes: several planes if they fit the first cache, and at most this.
    PLANES_BYTES = 16 << 10
    STAGE_BYTES = 128 << 10
    # A tile reads and writes between these many elements, and within that there are TASKS tiles.
    LEAST_WORK = 1 << 14
    MOST_WORK = 1 << 18
    TASKS = 32
    BREAK = 256  # the cost, in elements, of a row that does not follow on from the last
    MOST_LANES = 16
    CACHE_LINE = 64
    LEAD_BYTES = 4096  # how far ahead to prefetch


cdef struct Job:
    Index pixel  # the elements in a cell of x
    Span sources[AXES]  # the cells that the source holds
    Index results[AXES]
    Index block[AXES]  # a tile's results
    Span* spans[AXES]  # the sources of each block
    ListedTaps taps[AXES]
    ShuffledTaps shuffled
    double usual_taps[AXES]
    bint skips[AXES]  # whether many sources go unread
    int passes
    int order[3]
    Index stage_size  # in elements
    Bounds bounds


cdef struct Load:
    Index work  # the elements that a tile reads and writes in the arrays
    Index stage  # the most that lie between two of its passes
    double cost  # the elements that it moves for each result


# The cells of a tile before or after a pass. Pitches are in elements.
cdef struct Box:
    Index size[AXES]
    Index pitch[AXES]


@cython.final
cdef class Resampler:
    """Finds some `results` of three axes, as (start, count), from an array that holds `sources`."""

    cdef Job job
    cdef list tables

    def __init__(self, axes, bint transposed, results, sources, Index pixel, Index itemsize):
        cdef Table table
        cdef int k
        self.tables, self.job.pixel = [None], pixel
        for k, axis, part, held in zip((Z, Y, X), axes, results, sources):
            self.job.sources[k], self.job.results[k] = Span(held[0], held[1]), part[1]
            table = None
            if not axis.is_copied:
                table = Table(axis, transposed, *part, itemsize == 8, pixel if k == X else 0)
                self.job.taps[k], self.job.shuffled = table.taps, table.shuffled
            self.tables.append(table)
        self.order_passes(pixel * itemsize)

    cdef order_passes(self, Index pixel_bytes):
        """Put x after the axes that shrink, unless it leaves whole cache lines unread."""
        cdef Job* job = &self.job
        cdef double gap
        cdef int k
        for k in range(AXES):
            job.usual_taps[k] = 1
            if self.tables[k] is not None:
                job.usual_taps[k] = <double>job.taps[k].starts[job.results[k]] / job.results[k]
                gap = <double>job.sources[k].count / job.results[k] - job.usual_taps[k]
                job.skips[k] = gap * pixel_bytes >= CACHE_LINE if k == X else gap >= 1
        early = [k for k in (Z, Y) if job.results[k] < job.sources[k].count and not job.skips[X]]
        for k in (*early, X, *[k for k in (Y, Z) if k not in early]):
            if self.tables[k] is not None:
                job.order[job.passes] = k
                job.passes += 1

    def thin(self):
        """List the cells of each axis that are read, and from now on take an array of just those.

        The passes keep their order, and so the results their bits.
        """
        cdef Job* job = &self.job
        cdef Table table
        cdef int k
        cells = []
        for k in (Z, Y, X):
            table = self.tables[k]
            if table is None:
                cells.append(np.arange(job.sources[k].count))
                continue
            cells.append(table.thin() - job.sources[k].start)
            job.sources[k], job.skips[k] = Span(0, len(cells[-1])), False
            job.shuffled = table.shuffled
        return cells

    def run(self, ndarray x, ndarray y, fill):
        """Fill `y`. Both arrays are plain, and have any number of planes."""
        cdef Job job = self.job
        cdef Index planes = PyArray_SIZE(y) // (
            job.results[Z] * job.results[Y] * job.results[X] * job.pixel
        )
        if PyArray_SIZE(x) == 0:
            memset(data(y), 0, PyArray_NBYTES(y))
            return
        job.sources[PLANES], job.results[PLANES], job.bounds = Span(0, planes), planes, bounds_of(x)
        cdef Team team = team_for(PyArray_SIZE(x) + PyArray_SIZE(y), y)
        _choose_blocks(&job, PyArray_SIZE(x) + PyArray_SIZE(y), team.itemsize)
        self.find_spans(&job, team)
        if is_double(y):
            _run(doubles, &job, team, <const double*>data(x), <double*>data(y))
        else:
            _run(floats, &job, team, <const float*>data(x), <float*>data(y))

    cdef find_spans(self, Job* job, Team team):
        """Find the sources of each block, and so the room that a tile needs."""
        cdef Index longest[AXES]
        cdef Index i, blocks
        cdef Span span
        cdef Table table
        cdef int k
        for k in range(AXES):
            table, blocks, longest[k] = self.tables[k], ceil_div(job.results[k], job.block[k]), 0
            job.spans[k] = <Span*>team.shared(blocks * sizeof(Span) // team.itemsize)
            for i in range(blocks):
                span = block_of(i, job.block[k], job.results[k])
                if table is None:
                    span.start += job.sources[k].start
                else:
                    span = table.sources(span)
                if span.count == 0:
                    span.start = job.sources[k].start
                job.spans[k][i], longest[k] = span, max(longest[k], span.count)
        job.stage_size = round_up(_load_of(job, longest).stage, MOST_LANES) + 2 * MOST_LANES


cdef inline Index _elements(const Job* job, const Index* size) noexcept nogil:
    return size[PLANES] * size[Z] * size[Y] * size[X] * job.pixel


cdef Load _load_of(const Job* job, const Index* sources) noexcept:
    """Measure a tile that has these many sources along each axis."""
    cdef Index size[AXES]
    cdef Load load = Load(_elements(job, sources) + _elements(job, job.block), 0, 0)
    cdef int k
    for k in range(AXES):
        size[k] = sources[k]
    cdef double moved = load.work
    for k in range(job.passes - 1):
        size[job.order[k]] = job.block[job.order[k]]
        load.stage = max(load.stage, _elements(job, size))
        moved += 2 * _elements(job, size)
    if job.block[X] < job.results[X]:
        moved += BREAK * (sources[Z] * sources[Y] + job.block[Z] * job.block[Y])
    load.cost = moved / _elements(job, job.block)
    return load


cdef Load _usual_load(const Job* job) noexcept:
    cdef Index sources[AXES]
    cdef double ratio
    cdef int k
    for k in range(AXES):
        ratio = <double>job.sources[k].count / job.results[k]
        sources[k] = <Index>((job.block[k] - 1) * ratio + job.usual_taps[k] + 0.5)
        sources[k] = min(max(sources[k], 1), job.sources[k].count)
    return _load_of(job, sources)


cdef void _choose_blocks(Job* job, Index total, Index itemsize) noexcept:
    """Halve the planes, and then the side that costs the least, until a tile is small enough."""
    cdef Index most_work = min(max(total // TASKS, LEAST_WORK), MOST_WORK), side
    cdef double cost, least
    cdef Load load
    cdef int k, chosen
    job.block = job.results
    for k in (Z, Y):
        if job.skips[k] and k != job.order[0]:  # or an earlier pass would work on the gaps
            job.block[k] = 1
    while True:
        load = _usual_load(job)
        if load.work <= most_work and load.stage * itemsize <= (
            PLANES_BYTES if job.block[PLANES] > 1 else STAGE_BYTES
        ):
            return
        chosen, least = PLANES, INFINITY
        for k in range(Z, AXES if job.block[PLANES] == 1 else Z):
            side = job.block[k]
            job.block[k] = _halved(job, k)
            cost = _usual_load(job).cost
            if job.block[k] < side and cost < least:
                chosen, least = k, cost
            job.block[k] = side
        if job.block[chosen] == 1:
            return
        job.block[chosen] = _halved(job, chosen)


cdef inline Index _halved(const Job* job, int axis) noexcept:
    """Narrow pixels are shuffled, so their blocks must start on a whole vector."""
    cdef Index grain = MOST_LANES if axis == X and job.pixel < MOST_LANES else 1
    return round_up(ceil_div(job.block[axis], 2), grain)


cdef _run(const ResizingLoops[real]* simd, const Job* job, Team team, const real* x, real* y):
    cdef bint reads_past_rows = job.shuffled.starts != NULL
    cdef Scratch scratch = team.lanes((job.passes - 1) * job.stage_size, reads_past_rows)
    cdef Index task, tasks = 1
    cdef int k, threads = team.threads
    for k in range(AXES):
        tasks *= ceil_div(job.results[k], job.block[k])
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="static"):
        _resample_tile(simd, job, task, x, y, <real*>mine(scratch))


cdef void _resample_tile(
    const ResizingLoops[real]* simd, const Job* job, Index task, const real* x, real* y,
    real* scratch,
) noexcept nogil:
    cdef Span results[AXES]
    cdef Span sources[AXES]
    cdef Box before, after, last
    cdef Index block, x_pitch = job.pixel, y_pitch = job.pixel
    cdef int k, number
    for k in reversed(range(AXES)):
        block = take_digit(&task, ceil_div(job.results[k], job.block[k]))
        results[k], sources[k] = block_of(block, job.block[k], job.results[k]), job.spans[k][block]
        before.size[k], before.pitch[k] = sources[k].count, x_pitch
        last.size[k], last.pitch[k] = results[k].count, y_pitch
        x += (sources[k].start - job.sources[k].start) * x_pitch
        y += results[k].start * y_pitch
        x_pitch *= job.sources[k].count
        y_pitch *= job.results[k]

    cdef Bounds bounds = job.bounds
    cdef real* target
    for number in range(job.passes):
        k = job.order[number]
        if number == job.passes - 1:
            after, target = last, y
        else:
            after, target = before, scratch + number * job.stage_size
            after.size[k] = results[k].count
            _pack(&after, job.pixel)
        _weigh(simd, job, k, results[k], sources[k], &before, x, bounds, &after, target)
        if number < job.passes - 1:
            before, x, bounds = after, target, Bounds(target, target + job.stage_size)


cdef inline void _pack(Box* box, Index pitch) noexcept nogil:
    cdef int k
    for k in reversed(range(AXES)):
        box.pitch[k] = pitch
        pitch *= box.size[k]


cdef void _weigh(
    const ResizingLoops[real]* simd, const Job* job, int axis, Span results, Span sources,
    const Box* before, const real* x, Bounds bounds, const Box* after, real* y,
) noexcept nogil:
    """Make one pass. The other axes join the runs or the lines where they can, or are loops."""
    cdef Sweep sweep = Sweep(
        results, sources, job.pixel, before.pitch[axis], after.pitch[axis], 1, 0, 0, 0, 0, 0
    )
    cdef Index loops[AXES]
    cdef Index plane, z, size, lead = LEAD_BYTES // sizeof(real)
    if axis == job.order[0]:  # Ask for a later result's sources, not for the gaps between.
        sweep.fresh = ceil_div(job.sources[axis].count, job.results[axis])
        sweep.from_lead = round_up(lead, sweep.fresh * sweep.from_pitch)
    if axis == job.order[job.passes - 1]:
        sweep.to_lead = lead
    cdef bint in_runs = True
    cdef int k
    for k in reversed(range(AXES)):
        size, loops[k] = after.size[k], 1
        in_runs = in_runs and k > axis and before.pitch[k] == after.pitch[k] == sweep.length
        if k == axis:
            continue
        if in_runs:
            sweep.length *= size
        elif sweep.lines == 1:
            sweep.lines, sweep.from_line, sweep.to_line = size, before.pitch[k], after.pitch[k]
        elif (
            before.pitch[k] == sweep.lines * sweep.from_line
            and after.pitch[k] == sweep.lines * sweep.to_line
        ):
            sweep.lines *= size
        else:
            loops[k] = size
    cdef const real* source
    cdef real* target
    for plane in range(loops[PLANES] if sweep.length else 0):
        for z in range(loops[Z]):
            source = x + plane * before.pitch[PLANES] + z * before.pitch[Z]
            target = y + plane * after.pitch[PLANES] + z * after.pitch[Z]
            if axis == X and job.shuffled.starts:
                simd.weigh_shuffled(job.shuffled, sweep, source, bounds, target)
            elif axis == X and job.pixel == 1:
                simd.weigh_elements(job.taps[X], sweep, source, target)
            else:
                simd.weigh_runs(job.taps[axis], sweep, source, target)
