cimport cython
from cython.parallel cimport threadid
from libc.string cimport memset
from numpy cimport ndarray

from cupyops.cpu.simd.loops cimport Index, Steps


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
    cdef Steps steps(self, Index count, Index left_pitch, Index right_pitch) except *
    cdef Index pieces(self, Index tasks, Index most) noexcept


cdef Team team_for(double work, ndarray like)


cdef inline void* mine(Scratch scratch) noexcept nogil:
    """The calling thread's part of the scratch space."""
    cdef char* part = scratch.base + threadid() * scratch.pitch
    if scratch.zeroed and part[scratch.pitch - 1]:
        memset(part, 0, scratch.pitch)
    return part
