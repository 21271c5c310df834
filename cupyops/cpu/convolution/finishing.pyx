"""An epilogue as a pass of its own, for the products that have no last store to put it in."""

import numpy as np

from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, import_array, ndarray

from cupyops.cpu.convolution.images cimport Target, epilogue_at, target_of
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, Epilogue, doubles, floats
from cupyops.cpu.runtime.boundary cimport is_double
from cupyops.cpu.runtime.counting cimport block_of, ceil_div
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Index, Span, real

import_array()

cdef enum:
    BLOCK = 4096  # elements in a task
    NARROW = 64  # Shorter rows are finished this many at a time, as one row.


def finish_rows(ndarray bias, ndarray residual, activation, ndarray y):
    """Turn a plain matrix into ``activation(y + bias + residual)``, with a bias for each column."""
    cdef Index size = PyArray_SIZE(y), columns = y.shape[1]
    if bias is not None and columns < NARROW and size > BLOCK:
        bias, columns = np.tile(bias, NARROW), columns * NARROW
    cdef Target target = target_of(bias, residual, activation, y)
    cdef int threads = team_for(size, y).threads
    if is_double(y):
        _finish(doubles, &target, size, columns, threads)
    else:
        _finish(floats, &target, size, columns, threads)


cdef void _finish(
    const ConvolutionLoops[real]* simd, Target* target, Index size, Index columns, int threads
) noexcept:
    cdef Index task, rows = size // columns, height = ceil_div(BLOCK, columns)
    cdef Span block
    for task in prange(ceil_div(rows, height), nogil=True, num_threads=threads):
        block = block_of(task, height, rows)
        _finish_block(simd, target, block.start * columns, block.count, columns)
    if size % columns:
        _finish_block(simd, target, rows * columns, 1, size % columns)


cdef void _finish_block(
    const ConvolutionLoops[real]* simd, Target* target, Index start, Index rows, Index columns
) noexcept nogil:
    cdef real* y = <real*>target.y + start
    cdef Epilogue[real] last
    epilogue_at(target, 0, start, &last)
    simd.finish(rows, columns, y, columns, last, y, columns)
