# Bringing operands into the order that a result has in memory.

cimport numpy as cnp
from numpy cimport ndarray

from cupyops.cpu.runtime.buffers cimport new_array
from cupyops.cpu.runtime.copying cimport copy


cdef inline bint is_typed_like(ndarray array, ndarray result) noexcept:
    """Tell whether an array is native and aligned, and has the result's dtype."""
    return cnp.PyArray_TYPE(array) == cnp.PyArray_TYPE(result) and cnp.PyArray_ISBEHAVED_RO(array)


cdef inline void find_order(ndarray array, int* order) noexcept:
    """List the axes from the outermost in memory to the innermost."""
    cdef int axis, i
    for axis in range(array.ndim):
        i = axis
        while i and array.strides[order[i - 1]] < array.strides[axis]:
            order[i] = order[i - 1]
            i -= 1
        order[i] = axis


cdef inline bint is_dense(ndarray array) noexcept:
    """Tell whether an array fills its memory, in any order of its axes."""
    cdef int order[64]
    cdef int i
    cdef cnp.npy_intp stride = cnp.PyArray_ITEMSIZE(array)
    find_order(array, order)
    for i in reversed(range(array.ndim)):
        if array.shape[order[i]] > 1 and array.strides[order[i]] != stride:
            return False
        stride *= array.shape[order[i]]
    return True


cdef inline ndarray copied_like(ndarray operand, ndarray result):
    """Copy an operand to a new array with the order and the dtype of a result."""
    cdef int order[64]
    find_order(result, order)
    cdef ndarray values = new_array(result.ndim, result.shape, cnp.PyArray_TYPE(result), order)
    copy(operand, values)
    return values
