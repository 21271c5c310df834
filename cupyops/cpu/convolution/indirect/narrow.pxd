# Groups that are narrower than a vector, with vectors across them; see narrow.hpp.

from cython.parallel cimport prange

from cupyops.cpu.convolution.dimensions cimport Dimensions, in_weights
from cupyops.cpu.convolution.images cimport Target, epilogue_at
from cupyops.cpu.convolution.indirect.finishing cimport activate_results
from cupyops.cpu.convolution.indirect.windows cimport PhaseTaps, Tables, all_outputs, list_windows
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, Epilogue, WindowTable
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, share_of, skewed
from cupyops.cpu.runtime.team cimport Scratch, mine
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef struct Narrow:
    Tables tables
    PhaseTaps* phases
    Index phase_count
    Index outputs  # in a block


cdef inline Index row_pitch(Dimensions* dims) noexcept nogil:
    """Between the rows of packed weights."""
    return skewed(dims.groups * dims.filters)


cdef inline void pack_rows(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* w, real* packed
) noexcept nogil:
    cdef Index group, m, c, tap, width = dims.filters, taps = dims.kernel_size
    cdef Index pitch = row_pitch(dims)
    cdef const real* weights
    cdef real* column
    if width == 1:
        simd.transpose(dims.groups, taps, w, taps, packed, pitch)
        return
    for group in range(dims.groups):
        for m in range(width):
            for c in range(width):
                weights = w + in_weights(dims, group, m, c)
                column = packed + (m ^ c) * pitch + group * width + c
                for tap in range(taps):
                    column[tap * width * pitch] = weights[tap]


cdef inline void correlate(
    const ConvolutionLoops[real]* simd, Narrow* call, const real* w, Target* target, int threads
) noexcept:
    cdef Index task, outputs = all_outputs(call.tables.dims)
    for task in prange(ceil_div(outputs, call.outputs), nogil=True, num_threads=threads,
                       schedule="static"):
        _correlate_block(simd, call, block_of(task, call.outputs, outputs), w, target)


cdef inline void _correlate_block(
    const ConvolutionLoops[real]* simd, Narrow* call, Span outputs, const real* w, Target* target
) noexcept nogil:
    cdef Dimensions* dims = call.tables.dims
    cdef Index i, planes = dims.groups * dims.filters
    cdef WindowTable windows
    cdef Epilogue[real] last
    epilogue_at(target, 0, 0, &last)
    for i in range(call.phase_count):
        windows = list_windows(&call.tables, call.phases + i, outputs)
        simd.narrow_product(windows, dims.filters, planes, w, row_pitch(dims), last,
                            <real*>target.y)
        activate_results(simd, &windows, Span(0, planes), target)


cdef inline void sum_weights(
    const ConvolutionLoops[real]* simd, Narrow* call, const real* gy, Scratch sums, Index chunks,
    real* partials, int threads,
) noexcept:
    cdef Dimensions* dims = call.tables.dims
    cdef Index chunk, blocks = ceil_div(all_outputs(dims), call.outputs)
    for chunk in prange(chunks, nogil=True, num_threads=threads, schedule="dynamic"):
        _sum_chunk(simd, call, share_of(chunk, chunks, blocks), gy, <real*>mine(sums),
                   partials + in_weights(dims, chunk * dims.groups, 0, 0))


cdef inline void _sum_chunk(
    const ConvolutionLoops[real]* simd, Narrow* call, Span blocks, const real* gy, real* sums,
    real* gw,
) noexcept nogil:
    cdef Dimensions* dims = call.tables.dims
    cdef Index i, pitch = row_pitch(dims), width = dims.filters, taps = dims.kernel_size
    cdef WindowTable windows
    clear(sums, taps * width * pitch)
    for i in range(blocks.start, blocks.start + blocks.count):
        windows = list_windows(&call.tables, call.phases,
                               block_of(i, call.outputs, all_outputs(dims)))
        simd.narrow_dots(windows, width, dims.groups * width, gy, sums, pitch)
    for i in range(width):
        simd.transpose(taps, dims.groups * width, sums + i * pitch, width * pitch, gw + i * taps,
                       dims.filter_pitch)
