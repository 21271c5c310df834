"""The kernels of `selection` for channels-last arrays. Each is given as (N, *spatial, C)."""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset
from numpy cimport PyArray_ITEMSIZE, PyArray_SIZE, PyArray_TYPE

from cupyops.cpu.pooling cimport pixelwise
from cupyops.cpu.pooling.axes cimport Axis, read_axes, transposed
from cupyops.cpu.pooling.indices cimport index_at, inside, total, word
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.runtime.boundary cimport (
    LONGEST_SCATTER,
    data,
    is_double,
    load_as,
    load_indices,
    load_to_add,
    stage,
    stage_as,
    store,
)
from cupyops.cpu.runtime.counting cimport ceil_div, round_up, take_block
from cupyops.cpu.runtime.image_order cimport ImageOrder
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Span, real

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)

cnp.import_array()

cdef enum:
    NARROWEST_BLOCK = 16  # channels, so that threads seldom share a cache line
    GATHERED_PIXELS = 256  # in one task
    CLEARED_ELEMENTS = 2048  # at a time
    MOST_SEARCHED_WINDOWS = 16  # beyond this, one scalar write is cheaper than vectors of reads


@cython.final
cdef class Picks:
    """For each item and channel, `count` indices that choose among an image's `size` pixels."""

    cdef ndarray indices
    cdef const void* at
    cdef bint narrow
    cdef Index items, count, batch, size, channels, block
    cdef ImageOrder images  # None without boxes, when each item is an image
    cdef Team team

    def __init__(self, ndarray indices, boxes, Index batch, Index elements):
        self.indices = load_indices(indices)
        self.at, self.narrow = data(self.indices), PyArray_ITEMSIZE(self.indices) == 4
        self.items, self.batch = indices.shape[0], batch
        self.channels = indices.shape[indices.ndim - 1]
        self.count = PyArray_SIZE(indices) // max(self.items * self.channels, 1)
        self.size = elements // max(batch * self.channels, 1)
        self.team = team_for(PyArray_SIZE(indices) + elements, self.indices)
        if boxes is not None:
            self.images = ImageOrder(boxes, batch)
        cdef Index pieces = self.team.pieces(batch, self.team.threads)
        self.block = round_up(ceil_div(self.channels, pieces), NARROWEST_BLOCK)

    cdef inline Index blocks(self) noexcept nogil:
        """Count the blocks of channels in all images. Each has one owner, so no writes race."""
        return self.batch * ceil_div(self.channels, self.block)


cdef void gather(ndarray x, ndarray indices, boxes, ndarray y) except *:
    _move(Picks(indices, boxes, x.shape[0], PyArray_SIZE(x)), x, y, False)


cdef void unpool(ndarray x, ndarray indices, ndarray y) except *:
    _move(Picks(indices, None, y.shape[0], PyArray_SIZE(y)), x, y, True)


cdef void _move(Picks picks, ndarray given, ndarray result, bint outward) except *:
    """Move elements of any dtype, bit for bit."""
    cdef ndarray x = load_as(given, PyArray_TYPE(given)), y = stage_as(result, PyArray_TYPE(given))
    cdef Index itemsize = PyArray_ITEMSIZE(x)
    if itemsize == 1:
        _move_words(picks, <uint8_t*>data(x), <uint8_t*>data(y), outward)
    elif itemsize == 2:
        _move_words(picks, <uint16_t*>data(x), <uint16_t*>data(y), outward)
    elif itemsize == 4:
        _move_words(picks, <uint32_t*>data(x), <uint32_t*>data(y), outward)
    else:
        _move_words(picks, <uint64_t*>data(x), <uint64_t*>data(y), outward)
    store(y, result)


cdef void _move_words(Picks picks, word* x, word* y, bint outward) noexcept:
    cdef Index task, tasks = picks.items * ceil_div(picks.count, GATHERED_PIXELS)
    for task in prange(picks.blocks() if outward else tasks, nogil=True,
                       num_threads=picks.team.threads, schedule="guided"):
        if outward:
            _write_block(picks, task, x, y)
        else:
            _read_pixels(picks, task, x, y)


cdef void _read_pixels(Picks picks, Index task, word* x, word* y) noexcept nogil:
    cdef Span pixels = take_block(&task, GATHERED_PIXELS, picks.count)
    cdef const void* indices = picks.at
    cdef bint narrow = picks.narrow
    cdef Index image = task if picks.images is None else picks.images.image[task]
    cdef Index j, c, at, first, channels = picks.channels, size = picks.size if image >= 0 else 0
    x += image * size * channels
    for j in range(pixels.start, pixels.start + pixels.count):
        first = (task * picks.count + j) * channels
        for c in range(channels):
            at = index_at(indices, narrow, first + c)
            y[first + c] = x[at * channels + c] if inside(at, size) else 0


cdef struct Target:
    # A block of channels, which is zeroed just ahead of the writes, so that they find it in cache.
    char* first
    Index size, width, pitch  # in pixels, bytes and bytes
    Index step  # the pixels to zero at a time


cdef Index _clear_through(const Target* target, Index cleared, Index pixel) noexcept nogil:
    """Zero the pixels from `cleared` to a little past `pixel`, and say how many are now cleared."""
    cdef Index i, stop = min(pixel + target.step, target.size)
    if target.width == target.pitch:
        memset(target.first + cleared * target.pitch, 0, (stop - cleared) * target.pitch)
    else:
        for i in range(cleared, stop):
            memset(target.first + i * target.pitch, 0, target.width)
    return stop


cdef inline Target _target(
    void* first, Index size, Index width, Index pitch, Index itemsize
) noexcept nogil:
    return Target(<char*>first, size, width * itemsize, pitch * itemsize,
                  ceil_div(CLEARED_ELEMENTS, width))


cdef void _write_block(Picks picks, Index task, word* x, word* y) noexcept nogil:
    cdef Span block = take_block(&task, picks.block, picks.channels)
    cdef const void* indices = picks.at
    cdef bint narrow = picks.narrow
    cdef Index j, c, at, first, cleared = 0, channels = picks.channels
    y += task * picks.size * channels + block.start
    cdef Target target = _target(y, picks.size, block.count, channels, sizeof(word))
    for j in range(task * picks.count, (task + 1) * picks.count):
        first = j * channels + block.start
        for c in range(block.count):
            at = index_at(indices, narrow, first + c)
            if not inside(at, cleared):
                if not inside(at, target.size):
                    continue
                cleared = _clear_through(&target, cleared, at)
            y[at * channels + c] = x[first + c]
    _clear_through(&target, cleared, target.size)


cdef void scatter_add(
    ndarray gy, ndarray indices, boxes, window, Index most_terms, ndarray gx
) except *:
    if window is not None and _search_windows(gy, indices, window, gx):
        return
    cdef Picks picks = Picks(indices, boxes, gx.shape[0], PyArray_SIZE(gx))
    cdef ndarray terms = load_to_add(gy, most_terms), sums = stage_as(gx, PyArray_TYPE(terms))
    if is_double(terms):
        _scatter(picks, <double*>data(terms), <double*>data(sums))
    else:
        _scatter(picks, <float*>data(terms), <float*>data(sums))
    store(sums, gx)


cdef bint _search_windows(ndarray gy, ndarray indices, window, ndarray gx) except -1:
    """Have each pixel look for its own index in the windows that hold it, if those are few."""
    cdef Axis axes[3]
    cdef Index i, dtype = PyArray_TYPE(gy)
    read_axes(window, axes)
    for i in range(3):
        if axes[i].dilation > 1:
            return False
        axes[i] = transposed(axes[i])
    cdef int lane = cnp.NPY_INT64 if is_double(gy) else cnp.NPY_INT32
    if pixelwise.most_taps(axes) > MOST_SEARCHED_WINDOWS or PyArray_TYPE(indices) != lane:
        return False
    cdef ndarray sums = stage_as(gx, dtype)
    pixelwise.pool(Reduction.Sum, axes, NULL, load_as(gy, dtype), load_indices(indices), sums, None)
    store(sums, gx)
    return True


cdef void _scatter(Picks picks, real* gy, real* gx) except *:
    # All the bins of all of an image's boxes may have chosen one pixel.
    cdef bint widens = real is float and picks.images is not None
    widens = widens and picks.images.most * picks.count > LONGEST_SCATTER
    if widens:
        picks.block = min(picks.channels, NARROWEST_BLOCK)
    picks.team.threads = min(picks.team.threads, picks.blocks())
    cdef Index task, size = picks.block * picks.size * sizeof(double) * widens
    cdef Scratch sums = picks.team.scratch(size // picks.team.itemsize)
    for task in prange(picks.blocks(), nogil=True, num_threads=picks.team.threads,
                       schedule="guided"):
        _scatter_block(picks, task, gy, gx, <double*>mine(sums) if widens else NULL)


cdef void _scatter_block(Picks picks, Index task, real* gy, real* gx, double* sums) noexcept nogil:
    cdef Span block = take_block(&task, picks.block, picks.channels)
    cdef Index j, c
    gx += task * picks.size * picks.channels + block.start
    if not sums:
        _add_items(picks, task, block, gy, gx, picks.channels)
        return
    _add_items(picks, task, block, gy, sums, block.count)
    for j in range(picks.size):
        for c in range(block.count):
            gx[j * picks.channels + c] = <real>sums[j * block.count + c]


cdef void _add_items(
    Picks picks, Index image, Span block, real* gy, total* sums, Index pitch
) noexcept nogil:
    cdef Target target = _target(sums, picks.size, block.count, pitch, sizeof(total))
    cdef const void* indices = picks.at
    cdef bint narrow = picks.narrow
    cdef const Index* items = &image
    cdef Index i, j, c, at, first, ahead, count = 1, cleared = 0
    if picks.images is not None:
        items = picks.images.order + picks.images.starts[image]
        count = picks.images.starts[image + 1] - picks.images.starts[image]
    for i in range(count):
        ahead = (items[min(i + 1, count - 1)] - items[i]) * picks.count * picks.channels
        for j in range(items[i] * picks.count, (items[i] + 1) * picks.count):
            first = j * picks.channels + block.start
            prefetch(gy + first + ahead)
            prefetch(<const char*>indices + (first + ahead) * (4 if narrow else 8))
            for c in range(block.count):
                at = index_at(indices, narrow, first + c)
                if not inside(at, cleared):
                    if not inside(at, target.size):
                        continue
                    cleared = _clear_through(&target, cleared, at)
                sums[at * pitch + c] += <total>gy[first + c]
    _clear_through(&target, cleared, target.size)


cdef void last_writers(ndarray indices, Index size, ndarray winners) except *:
    cdef Index batch = indices.shape[0], channels = indices.shape[indices.ndim - 1]
    cdef ndarray found = stage(winners)
    _find_last_writers(Picks(indices, None, batch, batch * size * channels), <int64_t*>data(found))
    store(found, winners)


cdef void _find_last_writers(Picks picks, int64_t* out) except *:
    picks.team.threads = min(picks.team.threads, picks.blocks())
    cdef Index task, marks = picks.size * min(picks.block, picks.channels)
    cdef Scratch seen = picks.team.scratch(ceil_div(marks, picks.team.itemsize))
    for task in prange(picks.blocks(), nogil=True, num_threads=picks.team.threads):
        _mark_last_writers(picks, task, <char*>mine(seen), out)


cdef void _mark_last_writers(Picks picks, Index task, char* seen, int64_t* out) noexcept nogil:
    cdef Span block = take_block(&task, picks.block, picks.channels)
    cdef const void* indices = picks.at
    cdef bint narrow = picks.narrow
    cdef Index j, c, at, first, size = picks.size
    memset(seen, 0, size * block.count)
    for j in range((task + 1) * picks.count - 1, task * picks.count - 1, -1):
        first = j * picks.channels + block.start
        for c in range(block.count):
            at = index_at(indices, narrow, first + c)
            out[first + c] = -1
            if inside(at, size) and not seen[at * block.count + c]:
                out[first + c], seen[at * block.count + c] = at, True
