"""Reading and writing through stored indices. Every index is checked before it is used.

The array that the indices point into decides the layout. If it is channels-last, `pixel_selection`
does the work.
"""

import math

from cupyops.cpu.pooling.slabs import by_planes

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset
from numpy cimport PyArray_ITEMSIZE, PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.pooling cimport pixel_selection
from cupyops.cpu.pooling.indices cimport index_at, inside, total, word
from cupyops.cpu.pooling.separable cimport is_large_float16
from cupyops.cpu.runtime.boundary cimport (
    LONGEST_SCATTER,
    data,
    is_double,
    load,
    load_as,
    load_indices,
    load_to_add,
    stage,
    stage_as,
    store,
)
from cupyops.cpu.runtime.counting cimport ceil_div, take_block
from cupyops.cpu.runtime.feature_maps cimport by_pixel, is_channels_last, load_map
from cupyops.cpu.runtime.image_order cimport ImageOrder
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, real

cnp.import_array()

cdef enum:
    # Channels that go through an image's boxes together, so that each box is one long read.
    CHANNEL_BLOCK = 8


cdef class Layout:
    """A Selection as planes: `picks` indices choose from each plane of `size` elements."""

    cdef ndarray indices
    cdef const void* at
    cdef bint narrow
    cdef Index planes, picks, size, channels
    cdef ImageOrder images  # None without boxes
    cdef Team team

    def __init__(self, indices, boxes, selection):
        self.indices = load_indices(indices)
        self.at, self.narrow = data(self.indices), PyArray_ITEMSIZE(self.indices) == 4
        shape, source, rank = indices.shape, selection.source, selection.rank
        self.planes, self.picks = math.prod(shape[:-rank]), math.prod(shape[-rank:])
        self.size = math.prod(source[-rank:])
        self.team = team_for(PyArray_SIZE(self.indices) + math.prod(source), self.indices)
        if boxes is not None:
            self.channels = source[1]
            self.images = ImageOrder(boxes, source[0])


def gather(x, indices, boxes, selection, y):
    if is_channels_last(x, selection.rank):
        pixel_selection.gather(by_pixel(x), by_pixel(indices), boxes, by_pixel(y))
    else:
        _move(Layout(indices, boxes, selection), x, y, False)


def unpool(x, indices, selection, y):
    if is_channels_last(y, selection.rank):
        pixel_selection.unpool(by_pixel(x), by_pixel(indices), by_pixel(y))
    else:
        _move(Layout(indices, None, selection), x, y, True)


cdef void _move(Layout layout, ndarray given, ndarray result, bint outward) except *:
    """Move elements of any dtype, bit for bit."""
    cdef ndarray x = load_as(given, PyArray_TYPE(given)), y = stage_as(result, PyArray_TYPE(given))
    cdef Index itemsize = PyArray_ITEMSIZE(x)
    if itemsize == 1:
        _move_planes(layout, <uint8_t*>data(x), <uint8_t*>data(y), outward)
    elif itemsize == 2:
        _move_planes(layout, <uint16_t*>data(x), <uint16_t*>data(y), outward)
    elif itemsize == 4:
        _move_planes(layout, <uint32_t*>data(x), <uint32_t*>data(y), outward)
    else:
        _move_planes(layout, <uint64_t*>data(x), <uint64_t*>data(y), outward)
    store(y, result)


cdef void _move_planes(Layout layout, word* x, word* y, bint outward) noexcept:
    cdef const Index* image = layout.images.image if layout.images is not None else NULL
    cdef Index plane, planes = layout.planes
    cdef Index source, size = layout.size, picks = layout.picks
    for plane in prange(planes, nogil=True, num_threads=layout.team.threads, schedule="guided"):
        source = plane
        if image:
            source = image[plane // layout.channels] * layout.channels + plane % layout.channels
        if outward:
            _write_plane(layout, plane * picks, x + plane * picks, y + plane * size)
        elif source >= 0:
            _read_plane(layout, plane * picks, x + source * size, y + plane * picks)
        else:
            memset(y + plane * picks, 0, picks * sizeof(word))


cdef void _read_plane(Layout layout, Index first, word* x, word* y) noexcept nogil:
    cdef const void* indices = layout.at
    cdef bint narrow = layout.narrow
    cdef Index j, at, size = layout.size
    for j in range(layout.picks):
        at = index_at(indices, narrow, first + j)
        y[j] = x[at] if inside(at, size) else 0


cdef void _write_plane(Layout layout, Index first, word* x, word* y) noexcept nogil:
    cdef const void* indices = layout.at
    cdef bint narrow = layout.narrow
    cdef Index j, at, size = layout.size
    memset(y, 0, size * sizeof(word))
    for j in range(layout.picks):
        at = index_at(indices, narrow, first + j)
        if inside(at, size):
            y[at] = x[j]


def scatter_add(gy, indices, boxes, selection, gx):
    source, rank, window = selection
    cdef Index count
    if window is None:
        count = math.prod(indices.shape[-rank:]) // math.prod(source[-rank:])
    else:
        count = _most_windows(window)
    if is_channels_last(gx, rank):
        pixel_selection.scatter_add(by_pixel(gy), by_pixel(indices), boxes, window, count,
                                    by_pixel(gx))
    elif boxes is None and is_large_float16(gx):
        for terms, picks, sums in by_planes(rank, gy, indices, gx):
            _scatter_planes(Layout(picks, None, selection._replace(source=sums.shape)), terms,
                            count, sums)
    else:
        _scatter_planes(Layout(indices, boxes, selection), gy, count, gx)


cdef void _scatter_planes(Layout layout, ndarray gy, Index count, ndarray gx) except *:
    cdef ndarray terms = load_to_add(gy, count), sums = stage_as(gx, PyArray_TYPE(terms))
    if is_double(terms):
        _scatter(layout, <double*>data(terms), <double*>data(sums))
    else:
        _scatter(layout, <float*>data(terms), <float*>data(sums))
    store(sums, gx)


cdef Index _most_windows(window) except -1:
    """Bound how many of a pooling's windows hold one pixel."""
    cdef Index axis, most = 1
    for axis in range(3):
        if hasattr(window, "kernel"):
            reach = window.kernel[axis] * window.dilation[axis]
            windows = min(window.kernel[axis], ceil_div(reach, window.stride[axis]))
        else:
            windows = ceil_div(window.output[axis], window.input[axis]) + 1
        most *= min(windows, window.output[axis])
    return most


cdef void _scatter(Layout layout, real* gy, real* gx) except *:
    """Each plane of gx has one owner, so overlapping windows and boxes cannot race."""
    cdef Index task, tasks = layout.planes
    if layout.images is None:
        for task in prange(tasks, nogil=True, num_threads=layout.team.threads, schedule="guided"):
            memset(gx + task * layout.size, 0, layout.size * sizeof(real))
            _add_plane(layout, task * layout.picks, gy, gx + task * layout.size)
        return
    tasks = layout.images.batch * ceil_div(layout.channels, CHANNEL_BLOCK)
    layout.team.threads = min(layout.team.threads, tasks)
    # All the bins of all of an image's boxes may have chosen one pixel.
    cdef bint widens = real is float and layout.images.most * layout.picks > LONGEST_SCATTER
    cdef Index size = min(layout.channels, CHANNEL_BLOCK) * layout.size * sizeof(double) * widens
    cdef Scratch sums = layout.team.scratch(size // layout.team.itemsize)
    for task in prange(tasks, nogil=True, num_threads=layout.team.threads, schedule="guided"):
        _scatter_block(layout, task, gy, gx, <double*>mine(sums) if widens else NULL)


cdef void _scatter_block(
    Layout layout, Index task, real* gy, real* gx, double* sums
) noexcept nogil:
    cdef Span channels = take_block(&task, CHANNEL_BLOCK, layout.channels)
    cdef Index i
    gx += (task * layout.channels + channels.start) * layout.size
    if not sums:
        _add_boxes(layout, layout.images, task, channels, gy, gx)
        return
    _add_boxes(layout, layout.images, task, channels, gy, sums)
    for i in range(channels.count * layout.size):
        gx[i] = <real>sums[i]


cdef void _add_boxes(
    Layout layout, ImageOrder images, Index image, Span channels, real* gy, total* gx
) noexcept nogil:
    cdef Index i, c, first, following, index_bytes = 4 if layout.narrow else 8
    cdef Ahead ahead
    memset(gx, 0, channels.count * layout.size * sizeof(total))
    for i in range(images.starts[image], images.starts[image + 1]):
        first = images.order[i] * layout.channels + channels.start
        ahead.restart(channels.count)
        if i + 1 < images.starts[image + 1]:
            following = (images.order[i + 1] * layout.channels + channels.start) * layout.picks
            ahead.add(gy + following, channels.count * layout.picks, 1, 0)
            ahead.add(<const char*>layout.at + following * index_bytes,
                      channels.count * layout.picks * index_bytes, 1, 0)
        for c in range(channels.count):
            ahead.fetch(1)
            _add_plane(layout, (first + c) * layout.picks, gy, gx + c * layout.size)


cdef inline void _add_plane(Layout layout, Index first, real* gy, total* gx) noexcept nogil:
    cdef const void* indices = layout.at
    cdef bint narrow = layout.narrow
    cdef Index j, at, size = layout.size
    for j in range(first, first + layout.picks):
        at = index_at(indices, narrow, j)
        if inside(at, size):
            gx[at] += <total>gy[j]


def last_writers(indices, selection, winners):
    if is_channels_last(winners, selection.rank):
        size = math.prod(selection.source[2:])
        pixel_selection.last_writers(by_pixel(indices), size, by_pixel(winners))
        return
    cdef ndarray found = stage(winners)
    _find_last_writers(Layout(indices, None, selection), <int64_t*>data(found))
    store(found, winners)


cdef void _find_last_writers(Layout layout, int64_t* out) except *:
    cdef Scratch seen = layout.team.scratch(ceil_div(layout.size, layout.team.itemsize))
    cdef Index plane, planes = layout.planes
    for plane in prange(planes, nogil=True, num_threads=layout.team.threads, schedule="guided"):
        _mark_last_writers(layout, plane * layout.picks, <char*>mine(seen), out)


cdef void _mark_last_writers(Layout layout, Index first, char* seen, int64_t* out) noexcept nogil:
    cdef Index j, at
    memset(seen, 0, layout.size)
    for j in range(first + layout.picks - 1, first - 1, -1):
        at = index_at(layout.at, layout.narrow, j)
        out[j] = -1
        if inside(at, layout.size) and not seen[at]:
            out[j], seen[at] = at, True


def find_bad_index(given, Index size):
    cdef ndarray indices = load_map(given) if given.ndim > 2 else load(given)
    cdef const void* values = data(indices)
    cdef bint narrow = PyArray_ITEMSIZE(indices) == 4
    cdef Index j, bad = 0, count = PyArray_SIZE(indices)
    cdef int threads = team_for(count, indices).threads
    for j in prange(count, nogil=True, num_threads=threads):
        bad += <size_t>index_at(values, narrow, j) + 1 > <size_t>size  # -1 wraps round to 0
    return int(((indices < -1) | (indices >= size)).argmax()) if bad else None
