"""Copying out only those cells of an array that a shrinking map reads, wherever they lie."""

import numpy as np

from cupyops.cpu.runtime.buffers import empty

from cython.parallel cimport prange
from libc.string cimport memcpy
from libcpp.vector cimport vector
from numpy cimport PyArray_ITEMSIZE, import_array, ndarray

from cupyops.cpu.runtime.boundary cimport data
from cupyops.cpu.runtime.counting cimport take_digit
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index

import_array()

cdef enum:
    LONG_ROW = 4096  # Inner axes are taken as one, up to this many elements.


cdef struct Offsets:
    const Index* bytes
    Index count


def thinned(ndarray x, kept, Index first_axis):
    """Give a dense array of the same dtype, with the `kept` cells of the axes from `first_axis`."""
    described = <object>x
    cells = [np.arange(size) for size in described.shape]
    cells[first_axis : first_axis + len(kept)] = kept
    cdef ndarray thin = empty(tuple(map(len, cells)), x.dtype).view(x.dtype)  # in its byte order
    offsets = [some * stride for some, stride in zip(cells, described.strides)]
    cdef ndarray columns = offsets.pop()
    while offsets and len(offsets[-1]) * len(columns) <= LONG_ROW:
        columns = np.add.outer(offsets.pop(), columns).ravel()
    cdef vector[Offsets] axes
    for some in (columns, *offsets[::-1]):
        axes.push_back(Offsets(<Index*>data(some), len(some)))

    cdef Index row, size = PyArray_ITEMSIZE(x), rows = thin.size // len(columns)
    cdef const char* source = <char*>data(x)
    cdef char* target = <char*>data(thin)
    cdef int threads = team_for(thin.size, thin).threads
    for row in prange(rows, nogil=True, num_threads=threads, schedule="static"):
        _fill_row(axes, row, size, source, target + row * axes[0].count * size)
    return thin


cdef void _fill_row(
    const vector[Offsets]& axes, Index row, Index size, const char* source, char* target
) noexcept nogil:
    """`axes` are innermost first."""
    cdef size_t k
    for k in range(1, axes.size()):
        source += axes[k].bytes[take_digit(&row, axes[k].count)]
    if size == 1:
        _move(axes[0], 1, source, target)
    elif size == 2:
        _move(axes[0], 2, source, target)
    elif size == 4:
        _move(axes[0], 4, source, target)
    elif size == 8:
        _move(axes[0], 8, source, target)
    else:
        _move(axes[0], size, source, target)


cdef inline void _move(Offsets row, Index size, const char* source, char* target) noexcept nogil:
    """Where `size` is a constant, this makes no calls."""
    cdef Index j
    for j in range(row.count):
        memcpy(target + j * size, source + row.bytes[j], size)
