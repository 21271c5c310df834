cimport cython
from cython.parallel cimport threadid
from numpy cimport NPY_DOUBLE, PyArray_DATA, PyArray_NBYTES, PyArray_TYPE, ndarray

from cupyops.cpu.loops cimport Bounds, Index, Loops, Steps, real

cdef const Loops[float]* floats
cdef const Loops[double]* doubles


cdef struct Scratch:
    char* base
    Index pitch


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
    return scratch.base + threadid() * scratch.pitch


cdef inline real* advanced(real* optional, Index count) noexcept nogil:
    """Move along an operand that may be absent."""
    return optional + count if optional != NULL else optional
