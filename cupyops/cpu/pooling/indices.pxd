# Stored indices, and the elements that move through them.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from cupyops.cpu.simd.loops cimport Index

ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused total:
    float
    double


cdef inline Index index_at(const void* indices, bint narrow, Index i) noexcept nogil:
    """The compiler lifts the choice of width out of the loops that call this."""
    return (<const int32_t*>indices)[i] if narrow else (<const int64_t*>indices)[i]


cdef inline bint inside(Index i, Index size) noexcept nogil:
    return <size_t>i < <size_t>size
