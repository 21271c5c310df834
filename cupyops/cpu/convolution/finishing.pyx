"""An epilogue as a pass of its own, for the products that have no last store to put it in."""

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


def finish_rows(ndarray bias, ndarray residual, activation, ndarray y):
    """Turn a plain matrix into ``activation(y + bias + residual)``, with a bias for each column."""
    cdef Target target = target_of(bias, residual, activation, y)
    cdef int threads = team_for(PyArray_SIZE(y), y).threads
    if is_double(y):
        _finish(doubles, &target, y.shape[0], y.shape[1], threads)
    else:
        _finish(floats, &target, y.shape[0], y.shape[1], threads)


cdef void _finish(
    const ConvolutionLoops[real]* simd, Target* target, Index rows, Index columns, int threads
) noexcept:
    cdef Index task, height = ceil_div(BLOCK, columns)
    for task in prange(ceil_div(rows, height), nogil=True, num_threads=threads):
        _finish_block(simd, target, block_of(task, height, rows), columns)


cdef void _finish_block(
    const ConvolutionLoops[real]* simd, Target* target, Span rows, Index columns
) noexcept nogil:
    cdef real* y = <real*>target.y + rows.start * columns
    cdef Epilogue[real] last
    epilogue_at(target, 0, rows.start * columns, &last)
    simd.finish(rows.count, columns, y, columns, last, y, columns)
