# The activations that the products leave undone, applied while a block's results are in cache.

from cupyops.cpu.convolution.images cimport Target, without_addends
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, Epilogue, WindowTable, is_rectifier
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef inline void activate_results(
    const ConvolutionLoops[real]* simd, WindowTable* windows, Span filters, Target* target
) noexcept nogil:
    if is_rectifier(target.activation):
        return
    cdef Epilogue[real] last
    without_addends(target.activation, &last)
    cdef const Index* targets = windows.targets
    cdef Index i, first = 0
    cdef real* y
    for i in range(1, windows.outputs + 1):
        if i == windows.outputs or targets[i] != targets[i - 1] + filters.count:
            y = <real*>target.y + targets[first] + filters.start
            simd.finish(i - first, filters.count, y, filters.count, last, y, filters.count)
            first = i
