# Batches of matrices with any strides, and copies between a block of one and a thread's buffers.

from libcpp.algorithm cimport fill_n
from numpy cimport PyArray_ITEMSIZE, ndarray

from cupyops.cpu.runtime.boundary cimport data
from cupyops.cpu.simd.loops cimport Index, Loops, Span, real


cdef struct Matrices:
    void* first
    Index item, row, column  # pitches, in elements


cdef struct Block:
    Index item
    Span rows, columns


cdef inline Matrices matrices_of(ndarray array) noexcept:
    """Describe an array's last three axes. One item repeats, and one row or column is dense."""
    cdef Index pitch[3]
    cdef int k, axis
    for k in range(3):
        axis = array.ndim - 3 + k
        pitch[k] = array.strides[axis] // PyArray_ITEMSIZE(array)
        if array.shape[axis] == 1:
            pitch[k] = k > 0
    return Matrices(data(array), pitch[0], pitch[1], pitch[2])


cdef inline Matrices transposed(Matrices m) noexcept nogil:
    return Matrices(m.first, m.item, m.column, m.row)


cdef inline Index start_of(Matrices m, Block block) noexcept nogil:
    return block.item * m.item + block.rows.start * m.row + block.columns.start * m.column


cdef inline void pack(
    const Loops[real]* simd, Matrices m, Block block, real* to, Index pitch
) noexcept nogil:
    """Copy a block into dense rows."""
    cdef const real* first = <real*>m.first + start_of(m, block)
    cdef Index i, j, rows = block.rows.count, columns = block.columns.count
    if m.column == 1:
        simd.interleave(rows, columns, 1, first, m.row, 0, to, pitch)
    elif m.row == 1 and rows > 1:
        simd.transpose(columns, rows, first, m.column, to, pitch)
    elif m.column == 0:
        for i in range(rows):
            fill_n(to + i * pitch, columns, first[i * m.row])
    else:
        for i in range(rows):
            for j in range(columns):
                to[i * pitch + j] = first[i * m.row + j * m.column]


cdef inline void pack_items(
    const Loops[real]* simd, Matrices m, Span items, Index rows, Index columns, real* to
) noexcept nogil:
    """Copy whole matrices into one C-ordered matrix of vectors, with a lane for each item."""
    cdef Index i, lanes = simd.lanes
    if m.row == columns * m.column:
        rows, columns = 1, rows * columns
    if m.row == 1 and m.column != 1:
        for i in range(columns):
            pack(simd, Matrices(m.first, m.column, m.row, m.item), Block(i, Span(0, rows), items),
                 to + i * lanes, columns * lanes)
    else:
        for i in range(rows):
            pack(simd, Matrices(m.first, m.row, m.column, m.item),
                 Block(i, Span(0, columns), items), to + i * columns * lanes, lanes)
