from numpy cimport ndarray

from cupyops.cpu.pooling.jobs cimport Job


cdef bint suits(const Job* job, ndarray x) noexcept
cdef void pool(const Job* job, ndarray x, ndarray y, ndarray argmax) except *
