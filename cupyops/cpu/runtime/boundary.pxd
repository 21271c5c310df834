from numpy cimport NPY_DOUBLE, PyArray_DATA, PyArray_NBYTES, PyArray_TYPE, ndarray

from cupyops.cpu.simd.loops cimport Bounds, Index, real


cdef enum:
    # Adding more float32 terms than this to one element could break the error bound.
    LONGEST_SCATTER = 512


cpdef ndarray load(ndarray operand)
cpdef ndarray load_channels_last(ndarray operand)
cdef ndarray load_as(ndarray operand, int dtype)
cdef ndarray load_boxes(ndarray boxes)
cdef ndarray load_indices(ndarray indices)
cdef ndarray load_to_add(ndarray operand, Index terms)
cpdef ndarray stage(ndarray result)
cpdef ndarray stage_channels_last(ndarray result)
cdef ndarray stage_as(ndarray result, int dtype)
cdef bint is_loaded(ndarray array, bint channels_last) noexcept
cpdef store(ndarray values, ndarray result)
cdef ndarray empty(tuple shape, int dtype)


cdef inline bint is_double(ndarray array) noexcept:
    return PyArray_TYPE(array) == NPY_DOUBLE


cdef inline void* data(ndarray array) noexcept:
    return NULL if array is None else PyArray_DATA(array)


cdef inline Bounds bounds_of(ndarray array) noexcept:
    return Bounds(data(array), <char*>data(array) + PyArray_NBYTES(array))


cdef inline real* advanced(real* optional, Index count) noexcept nogil:
    """Move along an operand that may be absent."""
    return optional + count if optional != NULL else optional
