# Arrays for loops whose lanes are filters. Idle lanes hold zeros.

from libc.string cimport memcpy, memset
from numpy cimport PyArray_ITEMSIZE, PyArray_SIZE, PyArray_TYPE, PyArray_ZEROS, ndarray, npy_intp

from cupyops.cpu.runtime.boundary cimport data, empty
from cupyops.cpu.runtime.counting cimport round_up
from cupyops.cpu.simd.loops cimport Index


cdef enum:
    CACHE_LINE = 64


cdef inline ndarray aligned_zeros(Index count, ndarray like):
    cdef ndarray array = aligned_empty(count, like)
    memset(data(array), 0, count * PyArray_ITEMSIZE(like))
    return array


cdef inline ndarray aligned_empty(Index count, ndarray like):
    """Allocate from the start of a cache line, so that no vector lies across two."""
    cdef ndarray room = empty((count + CACHE_LINE // PyArray_ITEMSIZE(like),), PyArray_TYPE(like))
    cdef Index first = (-<size_t>data(room)) % CACHE_LINE // PyArray_ITEMSIZE(like)
    return room[first : first + count]


cdef inline ndarray padded_bias(ndarray bias, Index width, Index lanes):
    """Pad each `width` biases to whole vectors."""
    if bias is None or width % lanes == 0:
        return bias
    cdef Index row, rows = PyArray_SIZE(bias) // width, itemsize = PyArray_ITEMSIZE(bias)
    cdef npy_intp size = rows * round_up(width, lanes)
    cdef ndarray padded = PyArray_ZEROS(1, &size, PyArray_TYPE(bias), False)
    for row in range(rows):
        memcpy(<char*>data(padded) + row * round_up(width, lanes) * itemsize,
               <char*>data(bias) + row * width * itemsize, width * itemsize)
    return padded
