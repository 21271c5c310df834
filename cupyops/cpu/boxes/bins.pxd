cimport cython
from libcpp.algorithm cimport lower_bound
from libcpp.vector cimport vector

from cupyops.cpu.boxes.cuboids cimport Cuboid
from cupyops.cpu.runtime.counting cimport stop_of
from cupyops.cpu.runtime.image_order cimport ImageOrder
from cupyops.cpu.simd.loops cimport Index, Span


@cython.final
cdef class BinTable:
    cdef Index size[3]
    cdef Index count[3]
    cdef bint weighted
    cdef ImageOrder images
    cdef vector[Span] spans
    cdef vector[Cuboid] regions
    cdef vector[Index] pixels
    cdef vector[double] weights

    cdef Index most_terms(self) noexcept
    cdef double count_terms(self) noexcept
    cdef Cuboid region_of(self, Index box, Cuboid bins) noexcept nogil

    cdef inline const Span* spans_of(self, Index box, Index axis) noexcept nogil:
        cdef Index first = box * (self.count[0] + self.count[1] + self.count[2])
        return self.spans.data() + first + (axis > 0) * self.count[0] + (axis > 1) * self.count[1]

    cdef inline Cuboid entries_of(self, Index box, Cuboid bins) noexcept nogil:
        """From the first bin's span to the last one's, along each axis."""
        cdef Index axis, first
        cdef const Span* spans
        for axis in range(3):
            spans = self.spans_of(box, axis)
            first = spans[bins.axis[axis].start].start
            bins.axis[axis] = Span(first, stop_of(spans[stop_of(bins.axis[axis]) - 1]) - first)
        return bins

    cdef inline Span pixels_of(self, Span span) noexcept nogil:
        """The range of pixels that a bin's span, or a part of it, reads."""
        if not self.weighted or span.count == 0:
            return span
        cdef Index first = self.pixels[span.start]
        return Span(first, self.pixels[stop_of(span) - 1] + 1 - first)

    cdef inline Span clipped(self, Span span, Span pixels) noexcept nogil:
        """The entries of a weighted bin that lie among these pixels."""
        cdef Index* entries = self.pixels.data()
        cdef Index* first = lower_bound(entries + span.start, entries + stop_of(span), pixels.start)
        cdef Index* stop = lower_bound(first, entries + stop_of(span), stop_of(pixels))
        return Span(first - entries, stop - first)
