"""Concatenation, and its inverse."""

cimport numpy as cnp
from cython.parallel cimport prange
from numpy cimport ndarray

from cupyops.cpu.runtime.copying cimport Rows, copy, copy_rows
from cupyops.cpu.runtime.counting cimport block_of, ceil_div
from cupyops.cpu.runtime.nests cimport ROW_TILE
from cupyops.cpu.runtime.team cimport Team, team_for
from cupyops.cpu.simd.loops cimport Index, Span

cnp.import_array()


def join(pieces, int axis, ndarray whole):
    """Fill `whole` with the pieces, one after another along an axis. All have float dtypes."""
    _move(pieces, axis, whole, True)


def cut(ndarray whole, int axis, pieces):
    """Fill each piece with its part of `whole`: the inverse of `join`."""
    _move(pieces, axis, whole, False)


cdef _move(pieces, int axis, ndarray whole, bint joining):
    cdef Index start = 0, row = cnp.PyArray_MultiplyList(whole.shape + axis, whole.ndim - axis)
    cdef bint by_rows = 0 < row <= ROW_TILE and _is_plain(whole, whole)
    cdef ndarray piece
    for piece in pieces:
        by_rows &= _is_plain(piece, whole)
    if by_rows:
        return _move_rows(pieces, axis, whole, row, joining)
    for piece in pieces:
        part = whole[(slice(None),) * axis + (slice(start, start + piece.shape[axis]),)]
        if joining:
            copy(piece, part)
        else:
            copy(part, piece)
        start += piece.shape[axis]


cdef bint _is_plain(ndarray array, ndarray like) noexcept:
    return cnp.PyArray_TYPE(array) == cnp.PyArray_TYPE(like) and cnp.PyArray_ISCARRAY_RO(array)


cdef _move_rows(pieces, int axis, ndarray whole, Index row, bint joining):
    """Go over `whole` once. A pass for each piece would fetch its short rows' neighbours too."""
    cdef Team team = team_for(cnp.PyArray_SIZE(whole), whole)
    cdef Index count = len(pieces), itemsize = team.itemsize, i
    cdef Rows* parts = <Rows*>team.shared(count * sizeof(Rows) // itemsize)
    cdef ndarray piece
    for i, piece in enumerate(pieces):
        parts[i].first, parts[i].itemsize = piece.data, itemsize
        parts[i].pitch = itemsize * cnp.PyArray_MultiplyList(piece.shape + axis, piece.ndim - axis)
    cdef Rows joined = Rows(whole.data, row * itemsize, itemsize)
    cdef Index task, rows = cnp.PyArray_SIZE(whole) // row, block = ROW_TILE // row
    cdef int threads = team.threads
    for task in prange(ceil_div(rows, block), nogil=True, num_threads=threads, schedule="static"):
        _move_block(parts, count, joined, block_of(task, block, rows), joining)


cdef void _move_block(
    const Rows* parts, Index count, Rows joined, Span rows, bint joining
) noexcept nogil:
    cdef Rows part
    cdef Index i
    joined.first += rows.start * joined.pitch
    for i in range(count):
        part = parts[i]
        part.first += rows.start * part.pitch
        if joining:
            copy_rows(rows.count, part.pitch // part.itemsize, part, joined)
        else:
            copy_rows(rows.count, part.pitch // part.itemsize, joined, part)
        joined.first += part.pitch
