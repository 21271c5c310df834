cimport cython
from libcpp.vector cimport vector

from cupyops.cpu.runtime.channels_last cimport Region
from cupyops.cpu.runtime.image_order cimport ImageOrder
from cupyops.cpu.simd.loops cimport Index, Span


@cython.final
cdef class BinTable:
    cdef Index size[3]
    cdef Index count[3]
    cdef bint weighted
    cdef ImageOrder images
    cdef vector[Span] spans
    cdef vector[Region] regions
    cdef vector[Index] pixels
    cdef vector[double] weights

    cdef Index most_terms(self) noexcept

    cdef inline const Span* spans_of(self, Index box, Index axis) noexcept nogil:
        cdef Index first = box * (self.count[0] + self.count[1] + self.count[2])
        return self.spans.data() + first + (axis > 0) * self.count[0] + (axis > 1) * self.count[1]
