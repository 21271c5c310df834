from numpy cimport ndarray


cdef plan_for(bint transposes, ndarray x, ndarray w, options, ndarray y, bint kept)
