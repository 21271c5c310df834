"""Reading and writing through stored indices. Every index is checked before it is used.

Operands are read where they lie, a chunk at a time. `picks` shares out the work.
"""

from cupyops.core.geometry import Selection
from cupyops.cpu.runtime.boundary import stage_dense

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from numpy cimport PyArray_ISCARRAY_RO, PyArray_TYPE, ndarray

from cupyops.cpu.pooling cimport pixelwise
from cupyops.cpu.pooling.axes cimport Axis, read_axes, transposed
from cupyops.cpu.pooling.indices cimport (
    Indices,
    Target,
    add_terms,
    clear_up_to,
    has_bad_index,
    keep_last_writers,
    read_words,
    write_words,
)
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.pooling.picks cimport SHORT_CHUNK, Picks, Walk, advance, walk_for
from cupyops.cpu.pooling.stacks cimport (
    Chunk,
    Stack,
    columns_of,
    describe,
    fetch,
    part_of,
    rows_of,
    widen_halves,
)
from cupyops.cpu.runtime.boundary cimport LONGEST_SCATTER, is_double, store
from cupyops.cpu.runtime.counting cimport ceil_div
from cupyops.cpu.runtime.feature_maps cimport by_pixel, is_channels_last
from cupyops.cpu.runtime.team cimport Scratch, mine
from cupyops.cpu.simd.loops cimport Index, Loops, Rectangle, Span, doubles, floats, real

cnp.import_array()

cdef enum:
    MOST_SEARCHED_WINDOWS = 16  # beyond this, one scalar write is cheaper than vectors of reads
    LEAD_BYTES = 2048
    LONG_RUN = 20  # windows along a row that hold one pixel


cdef struct Job:
    Stack values, result  # the result is dense, in C order or channels-last
    Scratch value_room, sums


cdef void _prepare(Job* job, Picks picks, ndarray values, ndarray result) noexcept:
    describe(&job.values, values, picks.rank, picks.by_pixel)
    describe(&job.result, result, picks.rank, picks.by_pixel)


cdef inline Target _target_in_result(const Job* job, Chunk band) noexcept nogil:
    return Target(part_of(&job.result, band), band.cells, band.lanes.count, job.result.by_pixel, 0)


cdef inline Target _target_in_scratch(const Job* job, Chunk band, Index itemsize) noexcept nogil:
    cdef Target target = _target_in_result(job, band)
    target.at.first, target.at.step = <char*>mine(job.sums), itemsize
    target.at.pitch = columns_of(band, target.by_pixel) * itemsize
    return target


cdef inline Index _lead(const Stack* stack, const Walk* walk) noexcept nogil:
    """Say how many bytes ahead to fetch: to the next box, or else a little way."""
    if not stack.in_place:
        return 0
    return (walk.next_item - walk.chunk.item) * stack.items.step[0] or LEAD_BYTES


def gather(x, indices, boxes, selection, y):
    values = stage_dense(y, selection.rank)
    _read_chunks(Picks(indices, boxes, selection, x, values), x, values)
    store(values, y)


cdef void _read_chunks(Picks picks, ndarray x, ndarray y) except *:
    cdef Job job
    cdef Index i
    _prepare(&job, picks, x, y)
    picks.cut_for_reading()
    for i in prange(picks.count_chunks(), nogil=True, num_threads=picks.team.threads,
                    schedule="guided"):
        _read_chunk(picks, &job, picks.chunk_at(i))


cdef void _read_chunk(Picks picks, const Job* job, Chunk chunk) noexcept nogil:
    cdef Indices indices = picks.indices_of(chunk)
    cdef Index image = chunk.item if picks.images is None else picks.images.image[chunk.item]
    cdef Index size = picks.size if image >= 0 else 0
    cdef Rectangle x = part_of(&job.values, Chunk(max(image, 0), chunk.lanes, Span(0, 0)))
    cdef Rectangle y = part_of(&job.result, chunk)
    if job.result.itemsize == 1:
        read_words[uint8_t](indices, x, job.values.cells, size, y)
    elif job.result.itemsize == 2:
        read_words[uint16_t](indices, x, job.values.cells, size, y)
    elif job.result.itemsize == 4:
        read_words[uint32_t](indices, x, job.values.cells, size, y)
    else:
        read_words[uint64_t](indices, x, job.values.cells, size, y)


def unpool(x, indices, selection, y):
    values = stage_dense(y, selection.rank)
    _write_bands(Picks(indices, None, selection, x, values), x, values)
    store(values, y)


cdef void _write_bands(Picks picks, ndarray x, ndarray y) except *:
    cdef Job job
    cdef Index i
    _prepare(&job, picks, x, y)
    picks.cut_bands(0, job.result.itemsize)
    job.value_room = picks.scratch_for(&job.values)
    for i in prange(picks.count_bands(), nogil=True, num_threads=picks.team.threads,
                    schedule="guided"):
        _write_band(picks, &job, i)


cdef void _write_band(Picks picks, const Job* job, Index task) noexcept nogil:
    cdef Walk walk = walk_for(picks, task, False)
    cdef Target y = _target_in_result(job, walk.band)
    cdef Indices indices
    cdef Rectangle x
    cdef Index ahead
    while advance(picks, &walk):
        indices = picks.indices_of(walk.chunk)
        x = fetch(&job.values, walk.chunk, mine(job.value_room))
        indices.ahead, ahead = _lead(&picks.indices, &walk), _lead(&job.values, &walk)
        if job.result.itemsize == 1:
            write_words[uint8_t](indices, x, ahead, y)
        elif job.result.itemsize == 2:
            write_words[uint16_t](indices, x, ahead, y)
        elif job.result.itemsize == 4:
            write_words[uint32_t](indices, x, ahead, y)
        else:
            write_words[uint64_t](indices, x, ahead, y)
    clear_up_to(y, picks.band)


def scatter_add(gy, indices, boxes, selection, gx):
    sums = stage_dense(gx, selection.rank)
    _scatter(gy, indices, boxes, selection, sums)
    store(sums, gx)


cdef void _scatter(gy, indices, boxes, selection, gx) except *:
    window = selection.window
    if window is not None and is_channels_last(gx, selection.rank):
        if _search_windows(by_pixel(gy), by_pixel(indices), window, by_pixel(gx)):
            return
    cdef Picks picks = Picks(indices, boxes, selection, gy, gx)
    cdef Job job
    _prepare(&job, picks, gy, gx)
    widen_halves(&job.values)
    picks.repeats = window is not None and not picks.by_pixel and _has_long_runs(window)
    if is_double(gx) or _most_terms(picks, window) > LONGEST_SCATTER:
        _add_bands(doubles, picks, &job)
    else:
        _add_bands(floats, picks, &job)


cdef bint _search_windows(ndarray gy, ndarray indices, window, ndarray gx) except -1:
    """Have each pixel look for its own index in the windows that hold it, if those are few."""
    cdef Axis axes[3]
    cdef Index i
    cdef int lane = cnp.NPY_INT64 if is_double(gy) else cnp.NPY_INT32
    if PyArray_TYPE(indices) != lane or not (PyArray_ISCARRAY_RO(gy) and
                                             PyArray_ISCARRAY_RO(indices)):
        return False
    read_axes(window, axes)
    for i in range(3):
        if axes[i].dilation > 1:
            return False
        axes[i] = transposed(axes[i])
    if pixelwise.window_size(axes) > MOST_SEARCHED_WINDOWS:
        return False
    pixelwise.pool(Reduction.Sum, axes, NULL, gy, indices, gx, None)
    return True


cdef Index _windows_along(window, Index axis) except -1:
    """Bound how many of a pooling's windows hold one pixel, along an axis."""
    if hasattr(window, "kernel"):
        reach = window.kernel[axis] * window.dilation[axis]
        windows = min(window.kernel[axis], ceil_div(reach, window.stride[axis]))
    else:
        windows = ceil_div(window.output[axis], window.input[axis]) + 1
    return min(windows, window.output[axis])


cdef bint _has_long_runs(window) except -1:
    """Along a row, the undilated windows that share a maximum are neighbours."""
    dilated = hasattr(window, "kernel") and window.dilation[2] > 1
    return not dilated and _windows_along(window, 2) >= LONG_RUN


cdef Index _most_terms(Picks picks, window) except -1:
    """Bound how often one cell's sum is rounded. With neither boxes nor a window, give the mean."""
    if picks.images is not None:
        return picks.images.most * picks.indices.cells.elements
    if window is None:
        return picks.indices.cells.elements // picks.size
    cdef Index in_row = _windows_along(window, 2)
    if picks.repeats:
        in_row = ceil_div(in_row, SHORT_CHUNK) + 1
    return _windows_along(window, 0) * _windows_along(window, 1) * in_row


cdef void _add_bands(const Loops[real]* simd, Picks picks, Job* job) except *:
    """Sum in the loops' type: in the result if that has it, or else in scratch."""
    cdef Index i, sum_size = 0 if job.result.itemsize == sizeof(real) else sizeof(real)
    picks.cut_bands(sum_size, job.result.itemsize)
    job.value_room = picks.scratch_for(&job.values)
    if sum_size:
        job.sums = picks.team.scratch(picks.block * picks.band * sum_size)
    for i in prange(picks.count_bands(), nogil=True, num_threads=picks.team.threads,
                    schedule="guided"):
        _add_band(simd, picks, job, i)


cdef void _add_band(
    const Loops[real]* simd, Picks picks, const Job* job, Index task
) noexcept nogil:
    cdef Walk walk = walk_for(picks, task, False)
    cdef Chunk summed = walk.band
    cdef Target gx = _target_in_result(job, walk.band), sums
    if job.result.itemsize == sizeof(real):
        _add_chunks(picks, job, &walk, &gx)
    else:
        sums = _target_in_scratch(job, walk.band, sizeof(real))
        _add_chunks(picks, job, &walk, &sums)
        summed.cells.count = gx.cleared = sums.cleared
        if sums.cleared:
            simd.write(rows_of(summed, gx.by_pixel), columns_of(summed, gx.by_pixel),
                       <real*>sums.at.first, columns_of(walk.band, gx.by_pixel), gx.at)
    clear_up_to(gx, picks.band)


cdef void _add_chunks(Picks picks, const Job* job, Walk* walk, Target* sums) noexcept nogil:
    cdef Indices indices
    cdef Rectangle terms
    cdef Index ahead
    while advance(picks, walk):
        indices = picks.indices_of(walk.chunk)
        terms = fetch(&job.values, walk.chunk, mine(job.value_room))
        indices.ahead, ahead = _lead(&picks.indices, walk), _lead(&job.values, walk)
        if sums.at.step == sizeof(float):
            add_terms[float, float](indices, terms, ahead, sums[0])
        elif terms.step == sizeof(float):
            add_terms[double, float](indices, terms, ahead, sums[0])
        else:
            add_terms[double, double](indices, terms, ahead, sums[0])


def last_writers(indices, selection, winners):
    found = stage_dense(winners, selection.rank)
    _find_last_writers(Picks(indices, None, selection, indices, found), found)
    store(found, winners)


cdef void _find_last_writers(Picks picks, ndarray winners) except *:
    cdef Job job
    cdef Index i
    describe(&job.result, winners, picks.rank, picks.by_pixel)
    picks.cut_bands(1, 2)  # the narrowest dtype that has a gradient
    job.sums = picks.team.scratch(picks.block * picks.band)
    for i in prange(picks.count_bands(), nogil=True, num_threads=picks.team.threads,
                    schedule="guided"):
        _mark_last_writers(picks, &job, i)


cdef void _mark_last_writers(Picks picks, const Job* job, Index task) noexcept nogil:
    cdef Walk walk = walk_for(picks, task, True)
    cdef Target seen = _target_in_scratch(job, walk.band, 1)
    while advance(picks, &walk):
        keep_last_writers(picks.indices_of(walk.chunk), picks.size, seen,
                          part_of(&job.result, walk.chunk))


def find_bad_index(indices, Index size):
    selection = Selection(indices.shape, max(indices.ndim - 2, 1))
    if not _any_is_bad(Picks(indices, None, selection, indices, indices), size):
        return None
    return int(((indices < -1) | (indices >= size)).argmax())


cdef bint _any_is_bad(Picks picks, Index size) except -1:
    cdef Index i, bad = 0
    picks.cut_for_reading()
    for i in prange(picks.count_chunks(), nogil=True, num_threads=picks.team.threads):
        bad += has_bad_index(picks.indices_of(picks.chunk_at(i)), size)
    return bad > 0
