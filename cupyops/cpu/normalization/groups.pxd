# Between the two passes: from the sums of a group's parts to the terms of its cells, in float64.

from libc.math cimport INFINITY, NAN, sqrt

from cupyops.cpu.normalization.loops cimport (
    CENTRE, FIRST, LINEAR, OFFSET, OTHER, PRODUCT, RESIDUE, SCALE, SHIFT, SLOPE, SQUARE,
)
from cupyops.cpu.normalization.tiles cimport Tiling
from cupyops.cpu.simd.loops cimport Index, real


cdef enum Goal:
    VALUES, GRADIENTS, MOMENTS, COMBINATION


# Whatever is absent, or not wanted, is null. Untyped arrays are in the working dtype.
cdef struct Groups:
    Goal goal
    double eps, per_element  # the latter is one over a group's size
    const double* counts  # the elements in one channel of each part
    void* sums  # (SUMS, samples, parts, channels)
    void* terms  # (TERMS, samples, channels)
    Index sum_pitch, term_pitch
    const void* weight  # of each channel
    const void* bias
    const double* frozen_mean
    const double* frozen_variance
    double* moments[4]  # of each group, as `CellMoments` gives them
    void* weight_grads  # of each cell
    void* bias_grads


# The mean is centre + rest, of which the working dtype holds the first exactly. The last two are
# the means of w g and of w g (x - mean).
cdef struct Moments:
    double centre, rest, variance, other, product


cdef inline void settle(const Tiling* tiling, const Groups* groups, real* sums, Index sample,
                        Index group) noexcept nogil:
    """Finish one group. `sums` is that of `groups`."""
    cdef Index first = group * tiling.group, cell = sample * tiling.channels + first
    cdef Moments moments = Moments(0, 0, 0, 0, 0)
    if sums != NULL:
        sums += sample * tiling.parts * tiling.channels + first
    if groups.frozen_mean == NULL:
        _find_mean(tiling, groups, sums, &moments)
    else:
        moments.centre = <real>groups.frozen_mean[group]
        moments.rest = groups.frozen_mean[group] - moments.centre
    if sums != NULL:
        _add_parts(tiling, groups, sums, first, cell, &moments)
    if groups.frozen_mean != NULL:
        moments.variance = groups.frozen_variance[group]
    if groups.moments[0] != NULL:
        _report(groups, &moments, cell // tiling.group)
    if groups.goal != MOMENTS:
        _set_terms(tiling, groups, &moments, first, cell, <real*>groups.terms + cell)


cdef inline void _find_mean(const Tiling* tiling, const Groups* groups, real* sums,
                            Moments* moments) noexcept nogil:
    cdef double origin = sums[SHIFT * groups.sum_pitch], total = 0
    cdef Index part, c
    cdef real* own
    for part in range(tiling.parts):
        for c in range(tiling.group):
            own = sums + part * tiling.channels + c
            total += ((own[SHIFT * groups.sum_pitch] - origin) * groups.counts[part]
                      + own[LINEAR * groups.sum_pitch])
    total *= groups.per_element
    moments.centre = <real>(origin + total)
    moments.rest = (origin - moments.centre) + total


cdef inline void _add_parts(const Tiling* tiling, const Groups* groups, real* sums, Index first,
                            Index cell, Moments* moments) noexcept nogil:
    """Move each part's sums from its shift to the mean, and add them up."""
    cdef Index part, c, pitch = groups.sum_pitch
    cdef double apart, weight, other, product, square = 0, others = 0, products = 0
    cdef real* own
    for c in range(tiling.group):
        other = product = 0
        for part in range(tiling.parts):
            own = sums + part * tiling.channels + c
            apart = (own[SHIFT * pitch] - moments.centre) - moments.rest
            square += (own[SQUARE * pitch]
                       + apart * (2.0 * own[LINEAR * pitch] + apart * groups.counts[part]))
            if groups.goal != VALUES:
                other += own[OTHER * pitch]
                product += own[PRODUCT * pitch] + apart * own[OTHER * pitch]
        weight = 1 if groups.weight == NULL else (<real*>groups.weight)[first + c]
        others += weight * other
        products += weight * product
        if groups.weight_grads != NULL:
            (<real*>groups.weight_grads)[cell + c] = <real>product
            (<real*>groups.bias_grads)[cell + c] = <real>other
    # Squares that overflowed must not pass for a scale of zero.
    moments.variance = NAN if square == INFINITY else 0 if square < 0 else square
    moments.variance *= groups.per_element
    moments.other, moments.product = others * groups.per_element, products * groups.per_element


cdef inline void _report(const Groups* groups, const Moments* moments, Index at) noexcept nogil:
    groups.moments[0][at], groups.moments[1][at] = moments.centre + moments.rest, moments.variance
    if groups.goal == MOMENTS:
        groups.moments[2][at], groups.moments[3][at] = moments.other, moments.product


cdef inline void _set_terms(const Tiling* tiling, const Groups* groups, const Moments* moments,
                            Index first, Index cell, real* terms) noexcept nogil:
    cdef double scale = 1 / sqrt(moments.variance + groups.eps), weight, bias, slope
    # A group of one value has no gradient, and rounding shall not give it one.
    cdef double gain = 0 if groups.per_element == 1 else scale
    cdef Index c, pitch = groups.term_pitch
    cdef real* own
    for c in range(tiling.group):
        own = terms + c
        weight = 1 if groups.weight == NULL else (<real*>groups.weight)[first + c]
        own[CENTRE * pitch] = <real>moments.centre
        if groups.goal == VALUES:
            slope = weight * scale
            bias = 0 if groups.bias == NULL else (<real*>groups.bias)[first + c]
            own[OFFSET * pitch] = <real>(bias - moments.rest * slope)
        elif groups.frozen_mean != NULL:  # where the upstream gradient takes the input's place
            slope = weight * scale
            own[CENTRE * pitch] = own[OFFSET * pitch] = 0
        else:
            slope = -gain * (scale * (scale * moments.product))
            own[OFFSET * pitch] = <real>(-gain * moments.other - moments.rest * slope)
            own[FIRST * pitch] = <real>(weight * gain)
            own[SCALE * pitch], own[RESIDUE * pitch] = <real>scale, <real>(-moments.rest * scale)
        own[SLOPE * pitch] = <real>slope
        if groups.weight_grads != NULL:
            (<real*>groups.weight_grads)[cell + c] *= <real>scale
