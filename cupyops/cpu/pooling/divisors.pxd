# Each average's divisor, as the product of one factor for each axis.

from libcpp.algorithm cimport fill_n

from cupyops.cpu.pooling.axes cimport SLIDING, Axis, window_at
from cupyops.cpu.simd.loops cimport Index, Span, real


cdef struct Factors:
    Axis axis
    double fixed  # 0, unless all the windows have the same
    Index padded_size  # 0, unless the padding counts


cdef struct Divisors:
    Factors along[3]
    double common  # 0, unless all the windows have the same


cdef inline void divide_by(double divisor, Divisors* divisors) noexcept nogil:
    divisors.common = divisors.along[0].fixed = divisor
    divisors.along[1].fixed = divisors.along[2].fixed = 1


cdef inline void read_divisors(average, const Axis* axes, Divisors* divisors) except *:
    """Fill `divisors` from an Average whose window has these axes."""
    if average.divisor is not None:
        divide_by(average.divisor, divisors)
        return
    cdef bint padded = average.count_padding and hasattr(average.window, "after")
    cdef Index i, size
    divisors.common = 1
    for i in range(3):
        size = axes[i].before + axes[i].size + average.window.after[i] if padded else 0
        divisors.along[i] = Factors(axes[i], 0, size)
        divisors.along[i].fixed = _shared_factor(divisors.along + i, Span(0, axes[i].outputs))
        divisors.common *= divisors.along[i].fixed


cdef inline double factor_of(const Factors* factors, Index window) noexcept nogil:
    cdef const Axis* axis = &factors.axis
    if factors.fixed:
        return factors.fixed
    if factors.padded_size:
        return max(min(axis.kernel, factors.padded_size - window * axis.stride), 1)
    return max(window_at(axis, window).count, 1)


cdef inline double _shared_factor(const Factors* factors, Span windows) noexcept nogil:
    """Give the factor of all these windows, or 0 if they may differ."""
    cdef const Axis* axis = &factors.axis
    cdef double first = factor_of(factors, windows.start)
    if factors.fixed or axis.kind != SLIDING:
        return factors.fixed
    # The counts of sliding windows rise, stay and fall.
    cdef double middle = factor_of(factors, windows.start + windows.count // 2)
    return first if first == middle == factor_of(factors, windows.start + windows.count - 1) else 0


cdef inline void list_factors(
    const Factors* factors, Span windows, Index channels, real* out
) noexcept nogil:
    """Write the factor of each of these windows, once for each channel."""
    cdef double shared = _shared_factor(factors, windows) if windows.count else 0
    cdef Index i
    if shared:
        fill_n(out, windows.count * channels, <real>shared)
        return
    for i in range(windows.count):
        fill_n(out + i * channels, channels, <real>factor_of(factors, windows.start + i))
