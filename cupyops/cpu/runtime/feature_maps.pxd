# Arrays shaped (N, C, *spatial), for kernels that take both C order and channels-last in place.

from numpy cimport (
    PyArray_Dims,
    PyArray_IS_C_CONTIGUOUS,
    PyArray_ITEMSIZE,
    PyArray_Transpose,
    ndarray,
    npy_intp,
)

from cupyops.cpu.runtime.boundary cimport load, load_channels_last, stage, stage_channels_last
from cupyops.cpu.simd.loops cimport Ahead, Index, Loops, real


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


cdef struct Pitches:
    Index image, channel, pixel


cdef inline Pitches pitches_of(ndarray dense) noexcept:
    """Describe an array that is either C-ordered or dense channels-last."""
    cdef Index axis, pixels = 1, channels = dense.shape[1]
    for axis in range(2, dense.ndim):
        pixels *= dense.shape[axis]
    if PyArray_IS_C_CONTIGUOUS(dense):
        return Pitches(channels * pixels, pixels, 1)
    return Pitches(channels * pixels, 1, channels)


cdef inline Index position(Pitches pitches, Index image, Index channel, Index pixel) noexcept nogil:
    return image * pitches.image + channel * pitches.channel + pixel * pitches.pixel


cdef inline void read_block(
    const Loops[real]* simd, const real* first, Pitches pitches, Index channels, Index count,
    real* pixels, Index width,
) noexcept nogil:
    """Copy some channels of `count` consecutive pixels of a map into pixels of `width` elements."""
    if pitches.channel == 1:
        simd.interleave(count, channels, 1, first, pitches.pixel, 0, pixels, width)
    else:
        simd.transpose(channels, count, first, pitches.channel, pixels, width)


cdef inline void write_block(
    const Loops[real]* simd, const real* pixels, Index width, Index channels, Index count,
    real* first, Pitches pitches,
) noexcept nogil:
    """Do the reverse of `read_block`."""
    if pitches.channel == 1:
        simd.interleave(count, channels, 1, pixels, width, 0, first, pitches.pixel)
    else:
        simd.transpose(count, channels, pixels, width, first, pitches.channel)


cdef inline void add_block(
    Ahead* ahead, const real* first, Pitches pitches, Index channels, Index count
) noexcept nogil:
    """Ask for the part of a map that `read_block` or `write_block` will touch."""
    if pitches.channel == 1:
        ahead.add(first, channels, count, pitches.pixel)
    else:
        ahead.add(first, count, channels, pitches.channel)


cdef inline ndarray load_map(ndarray operand):
    """Load a map in the layout that is nearer to its own."""
    if is_channels_last(operand, operand.ndim - 2):
        return load_channels_last(operand)
    return load(operand)


cdef inline ndarray stage_map(ndarray result):
    """Stage a map in the layout that is nearer to its own."""
    if result is not None and is_channels_last(result, result.ndim - 2):
        return stage_channels_last(result)
    return stage(result)
