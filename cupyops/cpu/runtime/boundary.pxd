from numpy cimport (
    NPY_DOUBLE,
    PyArray_DATA,
    PyArray_ISBYTESWAPPED,
    PyArray_ISFLOAT,
    PyArray_ISSIGNED,
    PyArray_ITEMSIZE,
    PyArray_NBYTES,
    PyArray_TYPE,
    ndarray,
)

from cupyops.cpu.simd.loops cimport Bounds, Element, Index, Rectangle, real


cdef enum:
    # Adding more float32 terms than this to one element could break the error bound.
    LONGEST_SCATTER = 512


cpdef ndarray load(ndarray operand)
cpdef ndarray load_channels_last(ndarray operand)
cdef ndarray load_as(ndarray operand, int dtype)
cdef ndarray load_boxes(ndarray boxes)
cdef ndarray load_indices(ndarray indices)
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


cdef inline Rectangle rectangle_of(ndarray array) noexcept:
    """Describe an array's first element, for `read` and `write`. The caller sets the strides."""
    cdef Index size = PyArray_ITEMSIZE(array)
    cdef int doublings = (size > 1) + (size > 2) + (size > 4)
    cdef int element = 2 * doublings + (not PyArray_ISSIGNED(array))
    if PyArray_ISFLOAT(array):
        element = <int>Element.Half + doublings - 1
    return Rectangle(<char*>data(array), 0, size, <Element>element, PyArray_ISBYTESWAPPED(array))


cdef inline real* advanced(real* optional, Index count) noexcept nogil:
    """Move along an operand that may be absent."""
    return optional + count if optional != NULL else optional
