"""Max pooling."""

from cupyops.core.dtypes import TRAITS
from cupyops.cpu.pooling.slabs import by_windows

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport (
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

from cupyops.cpu.pooling cimport pixelwise
from cupyops.cpu.pooling.axes cimport Axis, reach, read_axes, window_at
from cupyops.cpu.pooling.loops cimport Reduction
from cupyops.cpu.pooling.separable cimport (
    LONGEST_FLOAT32_WINDOW,
    LONGEST_TILE,
    is_large_float16,
    join_whole_axes,
    pool,
)
from cupyops.cpu.runtime.boundary cimport data, is_double, load, load_as, stage, stage_as, store
from cupyops.cpu.runtime.counting cimport ceil_div, take_block, take_digit, volume
from cupyops.cpu.runtime.feature_maps cimport (
    Map,
    by_pixel,
    is_channels_last,
    load_map,
    map_of,
    moved,
    stage_map,
)
from cupyops.cpu.runtime.search cimport argmax_in, number
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index, Span

cnp.import_array()

cdef enum:
    SEARCH_BLOCK = 4096


def max_pool(x, window, y):
    max_pool_argmax(x, window, y, None)


cpdef max_pool_argmax(x, window, y, argmax):
    cdef Axis axes[3]
    read_axes(window, axes)
    cdef bint channels_last = is_channels_last(x, window.rank)
    if channels_last and not cnp.PyArray_ISFLOAT(x):
        _search_pixels(axes, x, y, argmax)
    elif channels_last and _suits_pixels(axes, x, argmax):
        _pool_pixels(axes, by_pixel(x), by_pixel(y), by_pixel(argmax))
    elif is_large_float16(x):
        for part, planes, maxima, indices in by_windows(window, x, y, argmax):
            read_axes(part, axes)
            _pool_planes(axes, planes, maxima, indices)
    else:
        _pool_planes(axes, x, y, argmax)


cdef inline Reduction _reduction(ndarray argmax) noexcept:
    return Reduction.Maximum if argmax is None else Reduction.Argmax


cdef bint _suits_pixels(const Axis* axes, ndarray x, ndarray argmax) noexcept:
    cdef bint fits_lanes = argmax is None or is_double(x) or PyArray_TYPE(argmax) == cnp.NPY_INT32
    return fits_lanes and pixelwise.suits(axes)


cdef void _pool_pixels(const Axis* axes, ndarray x, ndarray y, ndarray argmax) except *:
    cdef int dtype = PyArray_TYPE(x)
    cdef ndarray maxima = stage_as(y, dtype), indices = stage(argmax)
    pixelwise.pool(_reduction(argmax), axes, NULL, load_as(x, dtype), None, maxima, indices)
    store(maxima, y)
    store(indices, argmax)


cdef void _pool_planes(Axis* axes, ndarray x, ndarray y, ndarray argmax) except *:
    cdef ndarray planes = load(x), maxima = stage(y), indices = stage(argmax)
    cdef bint vectorised = cnp.PyArray_ISFLOAT(planes)
    if vectorised:
        join_whole_axes(axes)
        vectorised = is_double(planes) or _fits_float32_lanes(axes, argmax)
    if vectorised:
        pool(_reduction(argmax), axes, 1, planes, maxima, indices)
    else:
        _search(axes, planes, 1, maxima, indices)
    store(maxima, y)
    store(indices, argmax)


cdef bint _fits_float32_lanes(const Axis* axes, ndarray argmax) noexcept:
    """Say whether int32 holds every position in a tile, and every index that is wanted."""
    if argmax is not None and PyArray_TYPE(argmax) != cnp.NPY_INT32:
        return False
    return reach(axes + 2, min(axes[2].outputs, LONGEST_TILE)) < LONGEST_FLOAT32_WINDOW


cdef void _search_pixels(const Axis* axes, ndarray x, ndarray y, ndarray argmax) except *:
    cdef ndarray maxima = stage_map(y), indices = stage_map(argmax)
    _search(axes, load_map(x), x.shape[1], maxima, indices)
    store(maxima, y)
    store(indices, argmax)


cdef struct Search:
    const Axis* axes
    Index rows, channels
    const void* x
    Map y, argmax
    int threads


cdef Map _result_map(const Axis* axes, Index channels, ndarray result) noexcept:
    if channels > 1 or result is None:
        return map_of(result)
    cdef Index plane = axes[0].outputs * axes[1].outputs * axes[2].outputs
    return Map(<char*>data(result), cnp.PyArray_ITEMSIZE(result), plane, plane, 1)


cdef void _search(const Axis* axes, ndarray x, Index channels, ndarray y, ndarray argmax) except *:
    """Search images whose pixels have `channels` elements. A plane counts as an image with one."""
    cdef Search call = Search(axes, PyArray_SIZE(y) // (axes[2].outputs * channels), channels,
                              data(x), _result_map(axes, channels, y),
                              _result_map(axes, channels, argmax),
                              team_for(PyArray_SIZE(x), x).threads)
    cdef str kind = f"{x.dtype.kind}{x.itemsize}"
    lowest = TRAITS[chr(x.descr.type)].lowest
    if kind == "i1":
        _search_rows[int8_t](&call, lowest)
    elif kind == "i2":
        _search_rows[int16_t](&call, lowest)
    elif kind == "i4":
        _search_rows[int32_t](&call, lowest)
    elif kind == "i8":
        _search_rows[int64_t](&call, lowest)
    elif kind == "u1" or kind == "b1":
        _search_rows[uint8_t](&call, lowest)
    elif kind == "u2":
        _search_rows[uint16_t](&call, lowest)
    elif kind == "u4":
        _search_rows[uint32_t](&call, lowest)
    elif kind == "u8":
        _search_rows[uint64_t](&call, lowest)
    elif kind == "f4":
        _search_rows[float](&call, lowest)
    else:
        _search_rows[double](&call, lowest)


cdef void _search_rows(const Search* call, number lowest) noexcept:
    cdef Index task, tasks = call.rows * ceil_div(call.axes[2].outputs, SEARCH_BLOCK)
    for task in prange(tasks, nogil=True, num_threads=call.threads):
        _search_row(call, lowest, task)


cdef void _search_row(const Search* call, number lowest, Index task) noexcept nogil:
    cdef const Axis* axes = call.axes
    cdef Index width = axes[2].outputs, channels = call.channels
    cdef Span columns = take_block(&task, SEARCH_BLOCK, width)
    cdef Index row = take_digit(&task, axes[1].outputs), depth = take_digit(&task, axes[0].outputs)
    cdef Index i, c, found, first = (depth * axes[1].outputs + row) * width
    cdef Map y = moved(call.y, task, 0, first), argmax = moved(call.argmax, task, 0, first)
    cdef Index size[3]
    cdef Index dilation[3]
    cdef Span window[3]
    for i in range(3):
        size[i], dilation[i] = axes[i].size, axes[i].dilation
    # One channel of a row of pixels is a longer row, seen through a dilated window.
    size[2] *= channels
    dilation[2] *= channels
    window[0], window[1] = window_at(axes, depth), window_at(axes + 1, row)
    cdef const number* image = <const number*>call.x + task * volume(size)
    for i in range(columns.start, columns.start + columns.count):
        window[2] = window_at(axes + 2, i)
        window[2].start *= channels
        for c in range(channels):
            found = argmax_in[number](image + c, size, window, dilation)
            (<number*>y.first)[i * y.pixel + c * y.channel] = (
                image[found + c] if found >= 0 else lowest
            )
            if argmax.first:
                _put_index(moved(argmax, 0, c, i),
                           found // channels if channels > 1 and found > 0 else found)


cdef inline void _put_index(Map place, Index index) noexcept nogil:
    if place.itemsize == sizeof(int32_t):
        (<int32_t*>place.first)[0] = <int32_t>index
    else:
        (<int64_t*>place.first)[0] = index
