# Arrays shaped (N, C, *spatial), for kernels that take both C order and channels-last in place,
# and that convert float16 a block at a time.

from numpy cimport (
    NPY_FLOAT16,
    PyArray_Dims,
    PyArray_IS_C_CONTIGUOUS,
    PyArray_ISCARRAY_RO,
    PyArray_ITEMSIZE,
    PyArray_Transpose,
    PyArray_TYPE,
    ndarray,
    npy_intp,
)

from cupyops.cpu.runtime.boundary cimport (
    data,
    load,
    load_channels_last,
    stage,
    stage_channels_last,
)
from cupyops.cpu.runtime.counting cimport block_of, ceil_div
from cupyops.cpu.simd.loops cimport Ahead, Half, Index, Loops, Span, real


cdef enum:
    # Planes of float16 are transposed through a patch of float32 of this size.
    PATCH_CHANNELS = 16
    PATCH_PIXELS = 240


cdef inline bint is_channels_last(ndarray array, Index rank) noexcept:
    """Whether an array with `rank` spatial axes has rows of whole pixels, and is not C-ordered."""
    if array is None or array.ndim != rank + 2 or PyArray_IS_C_CONTIGUOUS(array):
        return False
    cdef Index axis, itemsize = PyArray_ITEMSIZE(array)
    for axis in range(2, array.ndim):
        if array.shape[axis] > 1 and abs(array.strides[axis]) < array.shape[1] * itemsize:
            return False
    return array.shape[1] > 1 and array.strides[1] == itemsize


cdef inline ndarray by_pixel(ndarray array):
    """View an array as (N, *spatial, C). To `load` or `stage` that view makes it channels-last."""
    if array is None:
        return None
    cdef npy_intp axes[5]
    cdef PyArray_Dims order
    axes[:] = [0, 2, 3, 4, 1]
    axes[array.ndim - 1] = 1
    order.ptr, order.len = axes, array.ndim
    return PyArray_Transpose(array, &order)


cdef struct Map:
    char* first  # NULL if the array is absent
    Index itemsize
    Index image, channel, pixel  # pitches, in elements; one of the last two is 1


cdef inline Map map_of(ndarray dense) noexcept:
    """Describe an array that is C-ordered, dense channels-last or None."""
    if dense is None:
        return Map(NULL, 0, 0, 0, 1)
    cdef Index axis, pixels = 1, channels = dense.shape[1], itemsize = PyArray_ITEMSIZE(dense)
    for axis in range(2, dense.ndim):
        pixels *= dense.shape[axis]
    if PyArray_IS_C_CONTIGUOUS(dense):
        return Map(<char*>data(dense), itemsize, channels * pixels, pixels, 1)
    return Map(<char*>data(dense), itemsize, channels * pixels, 1, channels)


cdef inline Map moved(Map part, Index image, Index channel, Index pixel) noexcept nogil:
    """The part of a map that starts this much further on."""
    part.first += (image * part.image + channel * part.channel + pixel * part.pixel) * part.itemsize
    return part


cdef inline bint is_half(Map part) noexcept nogil:
    return part.itemsize == 2


cdef inline bint has_plain_planes(Map part) noexcept nogil:
    """Whether loops that take planes can work on a map where it lies."""
    return part.pixel == 1 and not is_half(part)


cdef inline void read_block(
    const Loops[real]* simd, Map part, Index channels, Index count, real* pixels, Index width
) noexcept nogil:
    """Copy some channels of `count` consecutive pixels of a map into pixels of `width` elements."""
    if real is float:
        if is_half(part):
            _convert_block(simd, part, channels, count, pixels, width, False)
            return
    if part.channel == 1:
        simd.interleave(count, channels, 1, <real*>part.first, part.pixel, 0, pixels, width)
    else:
        simd.transpose(channels, count, <real*>part.first, part.channel, pixels, width)


cdef inline void write_block(
    const Loops[real]* simd, Map part, Index channels, Index count, real* pixels, Index width
) noexcept nogil:
    """Do the reverse of `read_block`."""
    if real is float:
        if is_half(part):
            _convert_block(simd, part, channels, count, pixels, width, True)
            return
    if part.channel == 1:
        simd.interleave(count, channels, 1, pixels, width, 0, <real*>part.first, part.pixel)
    else:
        simd.transpose(count, channels, pixels, width, <real*>part.first, part.channel)


cdef inline void read_planes(
    const Loops[real]* simd, Map part, Index channels, Index count, real* planes, Index pitch
) noexcept nogil:
    """Like `read_block`, but into planes that are `pitch` apart."""
    part.channel, part.pixel = part.pixel, part.channel
    read_block(simd, part, count, channels, planes, pitch)


cdef inline void write_planes(
    const Loops[real]* simd, Map part, Index channels, Index count, real* planes, Index pitch
) noexcept nogil:
    """Do the reverse of `read_planes`."""
    part.channel, part.pixel = part.pixel, part.channel
    write_block(simd, part, count, channels, planes, pitch)


cdef inline void _convert_block(
    const Loops[float]* simd, Map part, Index channels, Index count, float* pixels, Index width,
    bint back,
) noexcept nogil:
    if part.channel == 1:
        _convert_rows(simd, count, channels, <Half*>part.first, part.pixel, pixels, width, back)
        return
    cdef float patch[PATCH_CHANNELS * PATCH_PIXELS]
    cdef Index i, j
    cdef Span planes, run
    cdef Half* halves
    cdef float* corner
    for i in range(ceil_div(channels, PATCH_CHANNELS)):
        for j in range(ceil_div(count, PATCH_PIXELS)):
            planes, run = block_of(i, PATCH_CHANNELS, channels), block_of(j, PATCH_PIXELS, count)
            halves = <Half*>moved(part, 0, planes.start, run.start).first
            corner = pixels + run.start * width + planes.start
            if back:
                simd.transpose(run.count, planes.count, corner, width, patch, run.count)
            _convert_rows(simd, planes.count, run.count, halves, part.channel, patch, run.count,
                          back)
            if not back:
                simd.transpose(planes.count, run.count, patch, run.count, corner, width)


cdef inline void _convert_rows(
    const Loops[float]* simd, Index rows, Index length, Half* halves, Index half_pitch,
    float* wide, Index wide_pitch, bint back,
) noexcept nogil:
    cdef Index i
    if length == half_pitch == wide_pitch:
        rows, length = 1, rows * length
    for i in range(rows):
        if back:
            simd.narrow(length, wide + i * wide_pitch, halves + i * half_pitch)
        else:
            simd.widen(length, halves + i * half_pitch, wide + i * wide_pitch)


cdef inline void add_block(Ahead* ahead, Map part, Index channels, Index count) noexcept nogil:
    """Ask for the part of a map that `read_block` or `write_block` will touch."""
    if part.channel == 1:
        ahead.add(part.first, channels * part.itemsize, count, part.pixel * part.itemsize)
    else:
        ahead.add(part.first, count * part.itemsize, channels, part.channel * part.itemsize)


cdef inline ndarray load_map(ndarray operand):
    """Load a map in the layout that is nearer to its own. Dense float16 stays as it is."""
    if operand is None or _is_dense_float16(operand):
        return operand
    if is_channels_last(operand, operand.ndim - 2):
        return load_channels_last(operand)
    return load(operand)


cdef inline ndarray stage_map(ndarray result):
    """Stage a map in the layout that is nearer to its own. Dense float16 stays as it is."""
    if result is None or _is_dense_float16(result):
        return result
    if is_channels_last(result, result.ndim - 2):
        return stage_channels_last(result)
    return stage(result)


cdef inline bint _is_dense_float16(ndarray array) except -1:
    if PyArray_TYPE(array) != NPY_FLOAT16:
        return False
    return PyArray_ISCARRAY_RO(array) or PyArray_ISCARRAY_RO(by_pixel(array))
