# Which inputs Winograd's transforms can take within the error bound. That follows from the filters.

from cython.parallel cimport prange
from libc.float cimport DBL_MAX, DBL_MIN, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, sqrt

from cupyops.cpu.convolution.dimensions cimport Dimensions, in_weights
from cupyops.cpu.convolution.loops cimport ConvolutionLoops
from cupyops.cpu.runtime.channels_last cimport clear
from cupyops.cpu.runtime.counting cimport ceil_div, take_block
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef enum:
    BLOCK = 16  # filters in a task, and channels that are summed side by side: whole vectors
    HEADROOM = 1 << 16  # for the transforms, at each end of the dtype's range

    # In millionths: the worst float32 error that each kind of tap causes, as a share of its summed
    # magnitudes times the tile's largest input. benchmarks/winograd.py measures them. The taps'
    # errors are added as if independent. A search can beat that by a third, so the budget stays
    # well below the documented 100.
    ERROR_BUDGET = 60
    CORNER_ERROR = 45
    EDGE_ERROR = 18
    CENTRE_ERROR = 7


cdef struct Limits:
    double spread  # a tile's largest input over a window's; 0 if no input will do
    double lowest, highest  # of the inputs' magnitudes


cdef inline Limits limits_of(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* w, Team team
) except *:
    """Give the limits that suit every filter."""
    cdef Index task, tasks = dims.groups * ceil_div(dims.filters, BLOCK)
    cdef Scratch sums = team.scratch(BLOCK * dims.kernel_size)
    cdef Limits* found = <Limits*>team.shared(tasks * sizeof(Limits) // sizeof(real))
    for task in prange(tasks, nogil=True, num_threads=team.threads):
        found[task] = _limits_of_block(simd, dims, w, <real*>mine(sums), task)
    for task in range(1, tasks):
        found.spread = min(found.spread, found[task].spread)
        found.highest = min(found.highest, found[task].highest)
    return found[0]


cdef inline Limits _limits_of_block(
    const ConvolutionLoops[real]* simd, Dimensions* dims, const real* w, real* sums, Index task
) noexcept nogil:
    cdef Span filters = take_block(&task, BLOCK, dims.filters)
    cdef Index m, half, taps = dims.kernel_size, blocks = dims.channels // BLOCK
    cdef Limits limits = _widest_limits(sums)
    w += in_weights(dims, task, filters.start, 0)
    if dims.channel_pitch != taps:  # a transpose, whose filters lie side by side
        clear(sums, BLOCK * taps)
        simd.add_magnitudes(dims.channels, filters.count * taps, w, dims.channel_pitch, sums)
        for m in range(filters.count):
            _tighten(&limits, sums + m * taps, taps)
        return limits
    cdef const real* weights
    for m in range(filters.count):
        weights = w + m * dims.filter_pitch
        clear(sums, BLOCK * taps)
        simd.add_magnitudes(blocks, BLOCK * taps, weights, BLOCK * taps, sums)
        weights += blocks * BLOCK * taps
        simd.add_magnitudes(1, dims.channels % BLOCK * taps, weights, 0, sums)
        half = BLOCK // 2 * taps
        while half >= taps:
            simd.add_magnitudes(1, half, sums + half, 0, sums)
            half //= 2
        _tighten(&limits, sums, taps)
    return limits


cdef inline Limits _widest_limits(real* like) noexcept nogil:
    if real is float:
        return Limits(INFINITY, FLT_MIN * HEADROOM, FLT_MAX / HEADROOM)
    else:
        return Limits(INFINITY, DBL_MIN * HEADROOM, DBL_MAX / HEADROOM)


cdef inline void _tighten(Limits* limits, real* sums, Index taps) noexcept nogil:
    """Fit the limits to one filter, given each tap's magnitudes summed over the channels."""
    cdef Limits widest = _widest_limits(sums)
    cdef double total = 0, faintest = INFINITY, variance = 0, share, error
    cdef Index t, place, middles
    for t in range(taps):
        total, faintest = total + sums[t], min(faintest, <double>sums[t])
    if total == 0:
        return
    # The transforms would let through some of what a tap of zeros is there to mask.
    if faintest == 0 or not widest.lowest <= total <= widest.highest:
        limits.spread = 0
        return
    cdef double scale = 1 / total
    for place in range(9):
        share, middles = 0, (place // 3 == 1) + (place % 3 == 1)
        for t in range(taps // 9):
            share += sums[9 * t + place]
        error = CORNER_ERROR if middles == 0 else EDGE_ERROR if middles == 1 else CENTRE_ERROR
        error *= share * scale
        variance += error * error
    limits.spread = min(limits.spread, ERROR_BUDGET / sqrt(variance))
    limits.highest = min(limits.highest, widest.highest * scale)
