"""Long sums, cut into chunks that threads can share and then combined in a fixed order."""

from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, PyArray_TYPE, import_array

from cupyops.cpu.runtime.boundary cimport data, empty, is_double
from cupyops.cpu.runtime.counting cimport block_of, ceil_div
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Span, real

import_array()

cdef enum:
    LONGEST_CHUNK = 1024  # in tiles; more would add too much rounding error in float32
    BLOCK = 512


cdef Index chunk_count(Index tiles, Index owners, Index result_size, Index operand_size) noexcept:
    """Say how many chunks to cut `tiles` into, where `owners` tasks share out each chunk's result.

    The thread count plays no part, so it cannot change a bit of the result.
    """
    cdef Index affordable = max(operand_size // 4, 1 << 16) // result_size
    cdef Index wanted = min(ceil_div(ENOUGH_TASKS, owners), affordable, tiles)
    return max(wanted, ceil_div(tiles, LONGEST_CHUNK), 1)


cdef ndarray partials_for(Index chunks, ndarray result):
    """Make room for each chunk's sum, unless the only one can be built in a plain `result`."""
    if result is None:
        return None
    cdef tuple shape = (chunks,) + (<object>result).shape
    return result.reshape(shape) if chunks == 1 else empty(shape, PyArray_TYPE(result))


cdef void add_up(ndarray partials, ndarray result) except *:
    """Sum `partials_for` a result into it, in order and in float64."""
    if result is None or len(partials) == 1:
        return
    cdef int threads = team_for(PyArray_SIZE(partials), partials).threads
    cdef Index size = PyArray_SIZE(result)
    if is_double(partials):
        _add_up(<double*>data(partials), len(partials), size, <double*>data(result), threads)
    else:
        _add_up(<float*>data(partials), len(partials), size, <float*>data(result), threads)


cdef void _add_up(real* partials, Index chunks, Index size, real* result, int threads) noexcept:
    cdef Index i
    for i in prange(ceil_div(size, BLOCK), nogil=True, num_threads=threads):
        _add_up_block(partials, chunks, size, block_of(i, BLOCK, size), result)


cdef void _add_up_block(
    real* partials, Index chunks, Index size, Span block, real* result
) noexcept nogil:
    cdef double sums[BLOCK]
    cdef Index chunk, j
    for j in range(block.count):
        sums[j] = partials[block.start + j]
    for chunk in range(1, chunks):
        for j in range(block.count):
            sums[j] += partials[chunk * size + block.start + j]
    for j in range(block.count):
        result[block.start + j] = <real>sums[j]
