# Ranges along the three axes: of pixels, of bins, or of a table's entries.

from cupyops.cpu.runtime.counting cimport ceil_div, even_block, stop_of, take_block
from cupyops.cpu.simd.loops cimport Index, Span


cdef struct Cuboid:
    Span axis[3]


cdef inline Span span_union(Span a, Span b) noexcept nogil:
    if a.count == 0 or b.count == 0:
        return a if a.count else b
    cdef Index start = min(a.start, b.start)
    return Span(start, max(stop_of(a), stop_of(b)) - start)


cdef inline Cuboid cuboid(Span z, Span y, Span x) noexcept nogil:
    cdef Cuboid result
    result.axis[0], result.axis[1], result.axis[2] = z, y, x
    return result


cdef inline Cuboid whole(const Index* size) noexcept nogil:
    return cuboid(Span(0, size[0]), Span(0, size[1]), Span(0, size[2]))


cdef inline Cuboid nothing() noexcept nogil:
    return cuboid(Span(0, 0), Span(0, 0), Span(0, 0))


cdef inline Index size_of(Cuboid part) noexcept nogil:
    return part.axis[0].count * part.axis[1].count * part.axis[2].count


cdef inline Cuboid hull(Cuboid a, Cuboid b) noexcept nogil:
    if size_of(a) == 0 or size_of(b) == 0:
        return a if size_of(a) else b
    return cuboid(span_union(a.axis[0], b.axis[0]), span_union(a.axis[1], b.axis[1]),
                  span_union(a.axis[2], b.axis[2]))


cdef inline Cuboid overlap(Cuboid a, Cuboid b) noexcept nogil:
    cdef Index i, start
    for i in range(3):
        start = max(a.axis[i].start, b.axis[i].start)
        a.axis[i] = Span(start, max(min(stop_of(a.axis[i]), stop_of(b.axis[i])) - start, 0))
    return a


cdef inline Index longest_axis(Cuboid part) noexcept nogil:
    cdef Index axis = part.axis[1].count > part.axis[0].count
    return 2 if part.axis[2].count > part.axis[axis].count else axis


cdef inline Span half_of(Span span, bint second) noexcept nogil:
    cdef Index first = span.count // 2
    return Span(span.start + first, span.count - first) if second else Span(span.start, first)


cdef inline Cuboid halved(Cuboid part, Index axis, bint second) noexcept nogil:
    part.axis[axis] = half_of(part.axis[axis], second)
    return part


cdef struct Tiling:
    # Tiles that follow each other in C order: whole slices, whole rows of one, or parts of a row.
    Cuboid part
    Index tile[3]
    Index count, largest


cdef inline Tiling tiling_of(Cuboid part, Index most) noexcept nogil:
    """Cut a cuboid into tiles of at most this size."""
    cdef Tiling tiling
    cdef Index i
    tiling.part, tiling.count, tiling.largest = part, size_of(part) > 0, 1
    for i in range(2, -1, -1):
        tiling.tile[i] = even_block(max(part.axis[i].count, 1), most // tiling.largest)
        tiling.count *= ceil_div(part.axis[i].count, tiling.tile[i])
        tiling.largest *= tiling.tile[i]
    return tiling


cdef inline Cuboid take_tile(Index* number, const Tiling* tiling) noexcept nogil:
    """Remove the last digits of a task's number, and return the tile that they stand for."""
    cdef Cuboid tile
    cdef Index i
    for i in range(2, -1, -1):
        tile.axis[i] = take_block(number, tiling.tile[i], tiling.part.axis[i].count)
        tile.axis[i].start += tiling.part.axis[i].start
    return tile


cdef inline Cuboid tile_at(const Tiling* tiling, Index number) noexcept nogil:
    return take_tile(&number, tiling)
