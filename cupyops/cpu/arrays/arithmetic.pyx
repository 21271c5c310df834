"""Elementwise arithmetic, with broadcasting."""

import operator

from cupyops.core.layouts import memory_order
from cupyops.cpu.runtime.buffers import empty

cimport numpy as cnp
from cython.parallel cimport prange
from numpy cimport ndarray

from cupyops.cpu.arrays.loops cimport (
    Operation,
    Strip,
    kAdd,
    kDivide,
    kMultiply,
    kNegate,
    kPower,
    kSubtract,
    simd,
)
from cupyops.cpu.runtime.copying cimport copy
from cupyops.cpu.runtime.nests cimport Nest, Tile, count_tiles, describe, tile_of
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index

cnp.import_array()

cdef enum:
    SHORT_ROW = 16  # Shorter rows of float16 are better converted all together.

cdef dict operations = {
    operator.add: kAdd,
    operator.sub: kSubtract,
    operator.mul: kMultiply,
    operator.truediv: kDivide,
    operator.neg: kNegate,
    operator.pow: kPower,
}


def combine(operation, ndarray a, ndarray b, double scale, ndarray y):
    """Fill a new, dense `y` with ``operation(a, b)``, where the operands broadcast to its shape.

    A product is ``(scale * a) * b``. A negation ignores `b`, and so does a power, whose exponent
    is `scale`: a whole number other than zero.
    """
    if cnp.PyArray_SIZE(y) == 0:
        return
    cdef Operation code = operations[operation]
    cdef Index task, itemsize = cnp.PyArray_ITEMSIZE(y)
    cdef int threads = team_for(cnp.PyArray_SIZE(y), y).threads
    cdef Nest nest
    describe(&nest, y, a, b)
    if cnp.PyArray_TYPE(y) == cnp.NPY_FLOAT16 and nest.size[0] < SHORT_ROW < nest.size[1]:
        wide = empty((<object>y).shape, "float32", memory_order(y))
        combine(operation, a, b, scale, wide)
        copy(wide, y)
        return
    cdef ndarray left = _readable(a, nest.stride[1][0], y)
    cdef ndarray right = left if b is a else _readable(b, nest.stride[2][0], y)
    if left is not a or right is not b:
        describe(&nest, y, left, right)
    for task in prange(count_tiles(&nest), nogil=True, num_threads=threads, schedule="static"):
        _combine_tile(code, scale, itemsize, &nest, tile_of(&nest, task))


cdef ndarray _readable(ndarray operand, Index inner_stride, ndarray y):
    """Give an operand that has the dtype of `y`, and is dense or constant along its rows."""
    cdef bint alike = cnp.PyArray_TYPE(operand) == cnp.PyArray_TYPE(y)
    cdef bint follows = inner_stride == 0 or inner_stride == cnp.PyArray_ITEMSIZE(y)
    if alike and follows and cnp.PyArray_ISBEHAVED_RO(operand):
        return operand
    shape = (1,) * (y.ndim - operand.ndim) + (<object>operand).shape
    values = empty(shape, y.dtype, memory_order(y))
    copy(operand.reshape(shape), values)
    return values


cdef inline void _combine_tile(
    Operation operation, double scale, Index itemsize, const Nest* nest, Tile tile
) noexcept nogil:
    cdef Strip strips[3]
    cdef int k
    for k in range(3):
        strips[k] = Strip(tile.at[k], nest.stride[k][1] // itemsize, nest.stride[k][0] != 0)
    simd.combine(
        operation, scale, itemsize, tile.rows, tile.columns, strips[1], strips[2], strips[0]
    )
