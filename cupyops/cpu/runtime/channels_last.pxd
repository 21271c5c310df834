# Copies between channel planes and small channels-last buffers, whose lanes are channels.

from libc.string cimport memset

from cupyops.cpu.runtime.counting cimport steps_inside, volume
from cupyops.cpu.simd.loops cimport Index, Loops, Span, real


cdef struct Region:
    Span z, y, x


cdef inline Index pixels_in(Region region) noexcept nogil:
    return region.z.count * region.y.count * region.x.count


cdef inline void clear(real* values, Index count) noexcept nogil:
    if count > 0:
        memset(values, 0, count * sizeof(real))


cdef inline void load_pixels(
    const Loops[real]* simd, const real* planes, const Index* size, Index channels, Region region,
    real* pixels, Index width,
) noexcept nogil:
    """Copy a region into pixels of `width` elements. What lies outside the planes is zero."""
    cdef Span slices = steps_inside(region.z.start, 1, region.z.count, size[0])
    cdef Span rows = steps_inside(region.y.start, 1, region.y.count, size[1])
    cdef Span columns = steps_inside(region.x.start, 1, region.x.count, size[2])
    cdef Index together = rows.count if columns.count == size[2] == region.x.count else 1
    cdef Index z, y, source, target, written = 0
    for z in range(slices.start, slices.start + slices.count if columns.count else 0):
        y = rows.start
        while y < rows.start + rows.count:
            source = ((region.z.start + z) * size[1] + region.y.start + y) * size[2]
            target = (z * region.y.count + y) * region.x.count + columns.start
            clear(pixels + written * width, (target - written) * width)
            simd.transpose(channels, together * columns.count,
                           planes + (source + region.x.start + columns.start), volume(size),
                           pixels + target * width, width)
            written = target + together * columns.count
            y += together
    clear(pixels + written * width, (pixels_in(region) - written) * width)


cdef inline void store_pixels(
    const Loops[real]* simd, const real* pixels, Index width, Index channels, Region region,
    real* planes, const Index* size,
) noexcept nogil:
    """Copy pixels into a region that starts inside the planes. What overhangs is dropped."""
    cdef Index rows = min(region.y.count, size[1] - region.y.start)
    cdef Index columns = min(region.x.count, size[2] - region.x.start)
    cdef Index together = rows if columns == size[2] == region.x.count else 1
    cdef Index z, y, target
    for z in range(min(region.z.count, size[0] - region.z.start)):
        y = 0
        while y < rows:
            target = ((region.z.start + z) * size[1] + region.y.start + y) * size[2]
            simd.transpose(together * columns, channels,
                           pixels + (z * region.y.count + y) * region.x.count * width, width,
                           planes + target + region.x.start, volume(size))
            y += together


cdef inline Index block_width(Index channels, Index most) noexcept nogil:
    """The widest block that the loops take from these channels: a power of two up to `most`."""
    while most > channels:
        most //= 2
    return most
