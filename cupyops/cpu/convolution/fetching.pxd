# The memory that a block will touch, listed so that the block before it can fetch it.

from numpy cimport PyArray_ITEMSIZE, PyArray_NBYTES, ndarray

from cupyops.cpu.convolution.blocks cimport Block, first_weight, planes_in, planes_out
from cupyops.cpu.convolution.dimensions cimport Axis, Dimensions, results_of
from cupyops.cpu.runtime.boundary cimport data
from cupyops.cpu.runtime.channels_last cimport Region
from cupyops.cpu.runtime.counting cimport steps_inside, volume
from cupyops.cpu.simd.loops cimport Ahead, Index, Span


cdef enum:
    # The bytes that are probably in cache already. An image was just written, but weights were not.
    CACHED_IMAGES = 4 << 20
    CACHED_WEIGHTS = 256 << 10


cdef struct Stream:
    const char* bytes  # NULL if the array is not worth fetching
    Index itemsize


cdef inline Stream stream_of(ndarray array, Index cached) noexcept:
    cdef void* first = data(array) if PyArray_NBYTES(array) > cached else NULL
    return Stream(<char*>first, PyArray_ITEMSIZE(array))


cdef inline void fetch_plain_weights(
    Ahead* ahead, Stream w, Dimensions* dims, Block* block
) noexcept nogil:
    cdef Index first = first_weight(dims, block), taps = dims.kernel_size
    if dims.channel_pitch == taps:
        _add(ahead, w, first, block.channels.count * taps, block.filters.count, dims.filter_pitch)
    else:
        _add(ahead, w, first, block.filters.count * taps, block.channels.count, dims.channel_pitch)


cdef inline void fetch_inputs(
    Ahead* ahead, Stream x, Dimensions* dims, Block* block
) noexcept nogil:
    cdef Span spans[3]
    cdef const Axis* axis
    cdef Index i, count
    for i in range(3):
        axis, count = dims.axes + i, block.tile.outputs[i].count
        spans[i] = Span(block.tile.outputs[i].start * axis.stride + axis.shift,
                        (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1)
        if spans[i].count > 2 * count * axis.taps:  # most of it would go unread
            return
    _add_region(ahead, x, dims.size, dims.groups * dims.channels, block.tile.images,
                planes_in(dims, block), Region(spans[0], spans[1], spans[2]))


cdef inline void fetch_outputs(
    Ahead* ahead, Stream y, Dimensions* dims, Block* block
) noexcept nogil:
    if dims.target.pixel > 1:  # Rows of whole pixels are long enough for the processor to follow.
        return
    _add_region(ahead, y, dims.target_size, dims.groups * dims.filters, block.tile.images,
                planes_out(dims, block), results_of(dims, &block.tile))


cdef inline void _add_region(
    Ahead* ahead, Stream array, const Index* size, Index all_planes, Span images, Span planes,
    Region region,
) noexcept nogil:
    cdef Span z = _clipped(region.z, size[0]), y = _clipped(region.y, size[1])
    cdef Span x = _clipped(region.x, size[2])
    if not (z.count and y.count and x.count):
        return
    cdef Index image, i, j, first, corner = (z.start * size[1] + y.start) * size[2] + x.start
    if x.count == size[2]:
        x.count, y.count = x.count * y.count, 1
        if x.count == size[1] * size[2]:
            x.count, z.count = x.count * z.count, 1
    for image in range(images.start, images.start + images.count):
        first = (image * all_planes + planes.start) * volume(size) + corner
        for i in range(z.count):
            for j in range(0 if ahead.full() else y.count):
                _add(ahead, array, first + (i * size[1] + j) * size[2], x.count, planes.count,
                     volume(size))


cdef inline void _add(
    Ahead* ahead, Stream array, Index first, Index length, Index count, Index pitch
) noexcept nogil:
    cdef Index size = array.itemsize
    ahead.add(array.bytes + first * size, length * size, count, pitch * size)


cdef inline Span _clipped(Span span, Index size) noexcept nogil:
    cdef Span inside = steps_inside(span.start, 1, span.count, size)
    return Span(span.start + inside.start, inside.count)
