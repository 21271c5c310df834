"""The boundary between the caller's arrays and the loops, and the only code that converts them.

Arrays come in any layout, byte order and dtype. The loops take plain ones: C-ordered, aligned,
native and in the working dtype. So a kernel will `load` each operand, write to the `stage` of each
result, and `store` that. Where an array is plain already, none of the three copies anything. An
absent operand or result is None, and stays so. A kernel whose lanes are channels does the same with
`load_channels_last` and `stage_channels_last`.
"""

from cupyops.core.dtypes import TRAITS

cimport numpy as cnp

from cupyops.cpu.runtime.buffers cimport new_array
from cupyops.cpu.runtime.copying cimport copy

cnp.import_array()

cdef int working[128]  # the type number of each dtype's working dtype, by its char
for code, traits in TRAITS.items():
    working[ord(code)] = traits.working.num


cpdef ndarray load(ndarray operand):
    """Give an operand's values in a plain array."""
    return None if operand is None else load_as(operand, working[<int>operand.descr.type])


cpdef ndarray load_channels_last(ndarray operand):
    """Like `load`, but give (N, C, *spatial) densely with its channels innermost."""
    return _filled(stage_channels_last(operand), operand)


cdef ndarray load_as(ndarray operand, int dtype):
    return _filled(stage_as(operand, dtype), operand)


cdef inline ndarray _filled(ndarray values, ndarray operand):
    if values is not operand:
        copy(operand, values)
    return values


cdef ndarray load_boxes(ndarray boxes):
    """Load boxes in their `geometry_dtype`."""
    return load_as(boxes, NPY_DOUBLE if is_double(boxes) else cnp.NPY_FLOAT)


cdef ndarray load_indices(ndarray indices):
    """Load indices as int64, unless they are int32."""
    cdef bint narrow = PyArray_TYPE(indices) == cnp.NPY_INT32
    return load_as(indices, cnp.NPY_INT32 if narrow else cnp.NPY_INT64)


cpdef ndarray stage(ndarray result):
    """Give a plain array in which to build a result."""
    return None if result is None else stage_as(result, working[<int>result.descr.type])


cpdef ndarray stage_channels_last(ndarray result):
    """Like `stage`, but give (N, C, *spatial) densely with its channels innermost."""
    if result is None or result.ndim < 3:
        return stage(result)
    if is_loaded(result, True):
        return result
    cdef int order[64]
    _put_channels_last(result.ndim, order)
    return new_array(result.ndim, result.shape, working[<int>result.descr.type], order)


def stage_dense(ndarray result, int rank):
    """Give an array of the result's own dtype that is C-ordered, or else densely channels-last."""
    cdef int order[64]
    if result.ndim == rank + 2:
        _put_channels_last(result.ndim, order)
        if _is_dense(result, order):
            return result
    return stage_as(result, PyArray_TYPE(result))


cdef bint is_loaded(ndarray array, bint channels_last) noexcept:
    """Say whether the loops take an array as it is, in C order or as (N, C, *spatial)."""
    if array is None:
        return True
    cdef int dtype = working[<int>array.descr.type]
    cdef int order[64]
    if not channels_last:
        return _is_plain(array, dtype)
    _put_channels_last(array.ndim, order)
    return PyArray_TYPE(array) == dtype and _is_dense(array, order)


cdef inline void _put_channels_last(int ndim, int* order) noexcept:
    cdef int axis
    for axis in range(ndim):
        order[axis] = axis + 1
    order[0], order[ndim - 1] = 0, 1


cdef ndarray stage_as(ndarray result, int dtype):
    if result is None or _is_plain(result, dtype):
        return result
    return new_array(result.ndim, result.shape, dtype, NULL)


cpdef store(ndarray values, ndarray result):
    """Round finished values into a result, unless they were built there."""
    if values is not result:
        copy(values, result)


cdef inline bint _is_plain(ndarray array, int dtype) noexcept:
    return PyArray_TYPE(array) == dtype and cnp.PyArray_ISCARRAY_RO(array)


cdef bint _is_dense(ndarray array, const int* order) noexcept:
    cdef Index stride = cnp.PyArray_ITEMSIZE(array)
    cdef int position, axis
    for position in reversed(range(array.ndim)):
        axis = order[position]
        if array.shape[axis] > 1 and array.strides[axis] != stride:
            return False
        stride *= array.shape[axis]
    return cnp.PyArray_ISBEHAVED_RO(array)


cdef ndarray empty(tuple shape, int dtype):
    """Allocate a plain array for a kernel's own use."""
    cdef cnp.npy_intp sizes[64]
    cdef Index axis
    for axis in range(min(len(shape), 64)):
        sizes[axis] = shape[axis]
    return new_array(len(shape), sizes, dtype, NULL)
