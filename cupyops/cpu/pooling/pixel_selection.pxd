from numpy cimport ndarray

from cupyops.cpu.simd.loops cimport Index


cdef void gather(ndarray x, ndarray indices, boxes, ndarray y) except *
cdef void unpool(ndarray x, ndarray indices, ndarray y) except *
cdef void scatter_add(
    ndarray gy, ndarray indices, boxes, window, Index most_terms, ndarray gx
) except *
cdef void last_writers(ndarray indices, Index size, ndarray winners) except *
