# The loops that visit each element of a result together with those of its strided operands.

from numpy cimport ndarray

from cupyops.cpu.runtime.counting cimport ceil_div, even_block, round_up, take_block, take_digit
from cupyops.cpu.simd.loops cimport Index, Span


cdef enum:
    MAX_LOOPS = 64
    ARRAYS = 3  # the result, and then up to two operands
    ROW_TILE = 8192  # in elements


cdef struct Nest:
    # At least two loops, from the innermost. A tile is a block of each of the first two.
    int loops
    Index size[MAX_LOOPS]
    Index stride[ARRAYS][MAX_LOOPS]  # in bytes
    char* base[ARRAYS]
    Index block[2]


cdef struct Tile:
    Index rows, columns
    char* at[ARRAYS]


cdef inline void describe(Nest* nest, ndarray result, ndarray first, ndarray second) noexcept:
    """Follow the memory of a result that is not empty, in as few loops as the strides allow.

    The operands broadcast to its shape. A tile is a run of rows, or a part of one.
    """
    cdef int axes[MAX_LOOPS]
    cdef Index strides[ARRAYS]
    cdef int axis, i, k, count = 0
    cdef bint continues
    for axis in range(result.ndim):
        if result.shape[axis] > 1:
            i = count
            while i and result.strides[axes[i - 1]] > result.strides[axis]:
                axes[i] = axes[i - 1]
                i -= 1
            axes[i] = axis
            count += 1

    nest.loops = 0
    for i in range(count):
        strides[0] = result.strides[axes[i]]
        strides[1] = _stride_from_end(first, result.ndim - axes[i])
        strides[2] = _stride_from_end(second, result.ndim - axes[i])
        continues = nest.loops > 0
        for k in range(ARRAYS if continues else 0):
            continues &= strides[k] == nest.stride[k][nest.loops - 1] * nest.size[nest.loops - 1]
        if continues:
            nest.size[nest.loops - 1] *= result.shape[axes[i]]
        else:
            _add_loop(nest, result.shape[axes[i]], strides)
    strides[0] = strides[1] = strides[2] = 0
    while nest.loops < 2:
        _add_loop(nest, 1, strides)

    nest.base[0], nest.base[1], nest.base[2] = result.data, first.data, second.data
    nest.block[0] = whole_vectors(nest.size[0], ROW_TILE)
    nest.block[1] = even_block(nest.size[1], ROW_TILE // nest.block[0])


cdef inline Index _stride_from_end(ndarray array, int from_end) noexcept:
    cdef int axis = array.ndim - from_end
    return array.strides[axis] if axis >= 0 and array.shape[axis] > 1 else 0


cdef inline void _add_loop(Nest* nest, Index size, const Index* strides) noexcept:
    cdef int k
    nest.size[nest.loops] = size
    for k in range(ARRAYS):
        nest.stride[k][nest.loops] = strides[k]
    nest.loops += 1


cdef inline Index whole_vectors(Index count, Index most) noexcept nogil:
    """The size of nearly equal blocks of about `most` or fewer, which cut no vector in two."""
    return min(round_up(even_block(count, most), 16), count)


cdef inline Index count_tiles(const Nest* nest) noexcept nogil:
    cdef Index count = ceil_div(nest.size[0], nest.block[0]) * ceil_div(nest.size[1], nest.block[1])
    cdef int loop
    for loop in range(2, nest.loops):
        count *= nest.size[loop]
    return count


cdef inline Tile tile_of(const Nest* nest, Index number) noexcept nogil:
    cdef Span columns = take_block(&number, nest.block[0], nest.size[0])
    cdef Span rows = take_block(&number, nest.block[1], nest.size[1])
    cdef Tile tile
    cdef Index position
    cdef int loop, k
    tile.rows, tile.columns = rows.count, columns.count
    for k in range(ARRAYS):
        tile.at[k] = (
            nest.base[k] + columns.start * nest.stride[k][0] + rows.start * nest.stride[k][1]
        )
    for loop in range(2, nest.loops):
        position = take_digit(&number, nest.size[loop])
        for k in range(ARRAYS):
            tile.at[k] += position * nest.stride[k][loop]
    return tile
