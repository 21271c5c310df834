from numpy cimport ndarray

from cupyops.cpu.simd.loops cimport Index


cdef struct Rows:
    char* first
    Index pitch  # in bytes
    Index itemsize


cpdef copy(ndarray source, ndarray target)
cdef void copy_rows(Index rows, Index columns, Rows source, Rows target) noexcept nogil
