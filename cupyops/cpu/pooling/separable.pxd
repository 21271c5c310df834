from numpy cimport ndarray

from cupyops.cpu.pooling.jobs cimport Job


cdef void pool(
    const Job* job, ndarray x, ndarray x_indices, ndarray y, ndarray y_indices
) except *
