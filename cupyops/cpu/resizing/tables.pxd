cimport cython

from cupyops.cpu.resizing.loops cimport ListedTaps, ShuffledTaps
from cupyops.cpu.simd.loops cimport Index, Span


@cython.final
cdef class Table:
    cdef ListedTaps taps
    cdef ShuffledTaps shuffled  # whose `starts` is null if shuffling does not pay
    cdef list arrays
    cdef Index count, length
    cdef bint is_double
    cdef shuffle(self)
    cdef thin(self)
    cdef void* allocate(self, Index count, dtype) except NULL
    cdef Span sources(self, Span results) noexcept
