from numpy cimport ndarray

from cupyops.cpu.simd.loops cimport Index


cdef enum:
    ENOUGH_TASKS = 48  # to keep a large machine's threads busy


cdef Index chunk_count(Index tiles, Index owners, Index result_size, Index operand_size) noexcept
cdef ndarray partials_for(Index chunks, ndarray result)
cdef void add_up(ndarray partials, ndarray result) except *
