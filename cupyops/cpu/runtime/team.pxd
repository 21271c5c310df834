cimport cython
from cython.parallel cimport threadid
from libc.string cimport memset
from numpy cimport NPY_DOUBLE, PyArray_DATA, PyArray_NBYTES, PyArray_TYPE, ndarray

from cupyops.cpu.simd.loops cimport Bounds, Index, Loops, Steps, real


cdef enum:
    # Adding more float32 terms than this to one element could break the error bound.
    LONGEST_SCATTER = 512

cdef const Loops[float]* floats
cdef const Loops[double]* doubles


cdef struct Scratch:
    char* base
    Index pitch
    bint zeroed  # if so, the last byte of a thread's part says whether that is still to be done


@cython.final
cdef class Team:
    cdef int threads
    cdef Index itemsize
    cdef list buffers
    cdef Scratch scratch(self, Index count) except *
    cdef Scratch lanes(self, Index count, bint some_idle) except *
    cdef void* shared(self, Index count) except NULL
    cdef Steps steps(self, Index count, Index a, Index b) except *
    cdef Index pieces(self, Index tasks, Index most) noexcept


cdef Team team_for(double work, ndarray like)
cdef ndarray dense(array)
cdef ndarray dense_to_add(array, Index terms)
cdef ndarray dense_as(array, int dtype)
cdef ndarray empty(tuple shape, int dtype)
cdef ndarray finished(ndarray result, ndarray like)


cdef inline bint is_double(ndarray array) noexcept:
    return PyArray_TYPE(array) == NPY_DOUBLE


cdef inline void* data(ndarray array) noexcept:
    return NULL if array is None else PyArray_DATA(array)


cdef inline Bounds bounds_of(ndarray array) noexcept:
    return Bounds(data(array), <char*>data(array) + PyArray_NBYTES(array))


cdef inline void* mine(Scratch scratch) noexcept nogil:
    """The calling thread's part of the scratch space."""
    cdef char* part = scratch.base + threadid() * scratch.pitch
    if scratch.zeroed and part[scratch.pitch - 1]:
        memset(part, 0, scratch.pitch)
    return part


cdef inline real* advanced(real* optional, Index count) noexcept nogil:
    """Move along an operand that may be absent."""
    return optional + count if optional != NULL else optional
