"""Running a packed weight's last call again on new arrays, with nothing left to check or to plan.

Inference makes the same calls over and over, and each layer's data drives the interpreter out of
the cache. So the usual path would take a fifth of a mobile network's time.
"""

from cupyops.core.layouts import formatted
from cupyops.core.packing import forms_of
from cupyops.core.settings import config

cimport cython
cimport numpy as cnp
from libc.string cimport memcmp
from numpy cimport ndarray, npy_intp

from cupyops.cpu.convolution.kernels cimport plan_for
from cupyops.cpu.runtime.boundary cimport is_loaded
from cupyops.cpu.runtime.buffers cimport new_array

cnp.import_array()

cdef enum:
    MOST_AXES = 5


cdef struct Outline:
    int ndim  # or -1 for an operand that is absent
    int dtype
    npy_intp shape[MOST_AXES]
    npy_intp strides[MOST_AXES]


@cython.final
cdef class Repeat:
    """All of a call that does not depend on the values in its arrays."""

    cdef tuple arguments
    cdef str memory_format
    cdef bint winograd
    cdef Outline x, bias, residual, y
    cdef int order[MOST_AXES]
    cdef object run, packed, activation


def prepare(
    tuple arguments, bint transposes, options, ndarray x, ndarray w, bias, residual, ndarray y
):
    """Describe a call that has been made, or give None unless it took its arrays as they were."""
    if not (y.size and _is_immutable(arguments)):
        return None
    plan = plan_for(transposes, x, w, options, y, True)
    cdef Repeat call = Repeat.__new__(Repeat)
    call.run, call.packed = plan.run, forms_of(w).find(plan.form)
    input_last, output_last = plan.layouts
    if call.packed is None or not (
        is_loaded(x, input_last)
        and is_loaded(bias, False)
        and is_loaded(residual, output_last)
        and is_loaded(y, output_last)
    ):
        return None
    call.arguments, call.activation = arguments, options.activation
    call.memory_format, call.winograd = config.memory_format, config.winograd
    call.x, call.bias = _outline_of(x), _outline_of(bias)
    call.residual, call.y = _outline_of(residual), _outline_of(y)
    for position, axis in enumerate(formatted((<object>y).shape, y.ndim - 2) or range(y.ndim)):
        call.order[position] = axis
    return call


def matches(Repeat call not None, tuple arguments, x, bias, residual):
    """Say whether a call is the same. Arguments must be identical, since 1 equals 1.0 and True."""
    cdef Py_ssize_t i
    if len(arguments) != len(call.arguments):
        return False
    for i in range(len(arguments)):
        if arguments[i] is not call.arguments[i]:
            return False
    if not (_fits(x, &call.x) and _fits(bias, &call.bias) and _fits(residual, &call.residual)):
        return False
    return config.memory_format == call.memory_format and config.winograd == call.winograd


def run(x, w, bias, residual, Repeat call not None):
    """Give the result of a call that `matches`."""
    cdef ndarray y = new_array(call.y.ndim, call.y.shape, call.y.dtype, call.order)
    call.run(x, call.packed, bias, residual, call.activation, y)
    return y


cdef bint _is_immutable(value) except -1:
    if type(value) is tuple:
        return all([_is_immutable(item) for item in value])
    return value is None or type(value) in (int, float, str)


cdef Outline _outline_of(ndarray array) noexcept:
    cdef Outline outline
    cdef int axis
    outline.ndim = -1 if array is None else array.ndim
    outline.dtype = 0 if array is None else cnp.PyArray_TYPE(array)
    for axis in range(outline.ndim):
        outline.shape[axis], outline.strides[axis] = array.shape[axis], array.strides[axis]
    return outline


cdef bint _fits(operand, const Outline* outline) noexcept:
    if type(operand) is not ndarray:
        return operand is None and outline.ndim == -1
    cdef ndarray array = <ndarray>operand
    cdef size_t size = array.ndim * sizeof(npy_intp)
    return (
        array.ndim == outline.ndim
        and cnp.PyArray_TYPE(array) == outline.dtype
        and cnp.PyArray_ISBEHAVED_RO(array)
        and memcmp(array.shape, outline.shape, size) == 0
        and memcmp(array.strides, outline.strides, size) == 0
    )
