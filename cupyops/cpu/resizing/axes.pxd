# The taps of one axis, from the description in core/resizing.py.

from libc.math cimport M_PI, fabs, sin

from cupyops.cpu.simd.loops cimport Index, Span


cdef enum:
    LINEAR, CUBIC, LANCZOS, NEAREST, CONSTANT, REPLICATE, CIRCULAR, REFLECT, SYMMETRIC


cdef struct Axis:
    Index rule, input, output, shift, start, length
    double step, origin, unit, support
    bint antialias, coarse


# The sources of one result, in order: `count` cells from `first`, with gaps that alternate.
cdef struct Reach:
    Index first, count, gap, period


cdef inline Axis axis_of(tuple a) except *:
    return Axis(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11])


cdef inline Index nth_source(Reach reach, Index tap) noexcept nogil:
    return reach.first + (tap >> 1) * reach.period + (tap & 1) * reach.gap


cdef inline Reach reach_of(const Axis* axis, bint transposed, Index result) noexcept nogil:
    """The inputs of an output or, in the transpose, the outputs that read an input."""
    cdef Index first
    if axis.rule >= CONSTANT:
        if transposed:
            return _copies_of(axis, result)
        first = picked(axis, result)
        return Reach(first, first >= 0, 1, 2)
    if transposed:
        first = _first_beyond(axis, result - 1, True)
        return _consecutive(first, _first_beyond(axis, result, False))
    return _consecutive(_edge(axis, result, False), _edge(axis, result, True) + 1)


cdef inline Span sources_of(const Axis* axis, bint transposed, Span results) noexcept nogil:
    """The cells from the first that any of some results reads to the last."""
    cdef Index i, last = results.start + results.count - 1
    cdef Index low = max(axis.input, axis.output), high = 0
    cdef Reach reach
    if axis.rule < CONSTANT:
        low = reach_of(axis, transposed, results.start).first
        reach = reach_of(axis, transposed, last)
        return Span(low, reach.first + reach.count - low)
    for i in range(results.start, last + 1):
        reach = reach_of(axis, transposed, i)
        if reach.count:
            low, high = min(low, reach.first), max(high, nth_source(reach, reach.count - 1) + 1)
    return Span(low, high - low) if low < high else Span(0, 0)


cdef inline Index picked(const Axis* axis, Index output) noexcept nogil:
    """The input that an output of a selecting axis copies, or -1 for the constant."""
    if axis.rule == NEAREST:
        return _edge(axis, output, False)
    cdef Index place = output + axis.shift - axis.start
    if not 0 <= place < axis.length:
        if axis.rule == CONSTANT:
            return -1
        if axis.rule == REPLICATE:
            return 0 if place < 0 else axis.length - 1
        place = _modulo(place, _period(axis))
        if place >= axis.length:
            place = _mirrored(axis, place)
    return axis.start + place


cdef inline double weight_of(const Axis* axis, Index output, Index input) noexcept nogil:
    """A tap's weight, which with `antialias` is still to be normalised."""
    cdef Index first = input, last = input, i
    cdef double total = 0, place = output * axis.step + axis.origin
    if axis.rule >= NEAREST:
        return 1
    if axis.antialias:
        return _filter(axis, fabs(input * axis.unit - place) / max(axis.step, axis.unit))
    if input == 0 or input == axis.input - 1:
        if _edge(axis, output, False) == _edge(axis, output, True):
            return 1
        first = -2 if input == 0 else input  # The taps beyond an edge read the edge.
        last = first + 2
    for i in range(first, last + 1):
        total += _filter(axis, fabs(i * axis.unit - place) / axis.unit)
    return total


cdef inline double _filter(const Axis* axis, double d) noexcept nogil:
    cdef double a = -0.5 if axis.antialias else -0.75
    if d == <Index>d:
        return d == 0
    if axis.rule == LINEAR:
        return max(1 - d, 0.0)
    if axis.rule == LANCZOS:
        return 3 * sin(M_PI * d) * sin(M_PI * d / 3) / (M_PI * M_PI * d * d) if d < 3 else 0
    if d < 1:
        return ((a + 2) * d - (a + 3)) * d * d + 1
    return a * (d - 1) * (d - 2) * (d - 2) if d < 2 else 0


cdef inline Index _edge(const Axis* axis, Index output, bint last) noexcept nogil:
    """The first input of an interpolated output, or its last. Neither falls as `output` rises."""
    cdef double place = (output * axis.step + axis.origin) / axis.unit
    cdef Index edge
    if axis.rule == NEAREST:
        edge = <Index>(<float>place if axis.coarse else place)
    else:
        edge = -_floor(-place - axis.support) - 1 if last else _floor(place - axis.support) + 1
    return min(max(edge, 0), axis.input - 1)


cdef inline Index _first_beyond(const Axis* axis, Index input, bint last) noexcept nogil:
    """The first output whose `_edge` lies beyond an input: a guess, corrected for rounding."""
    if input < 0 or input >= axis.input - 1:
        return 0 if input < 0 else axis.output
    cdef double place = input + (1 - axis.support if last or axis.rule == NEAREST else axis.support)
    cdef Index guess = -_floor((axis.origin - place * axis.unit) / axis.step)
    cdef Index output = min(max(guess, 0), axis.output)
    while output > 0 and _edge(axis, output - 1, last) > input:
        output -= 1
    while output < axis.output and _edge(axis, output, last) <= input:
        output += 1
    return output


cdef inline Reach _copies_of(const Axis* axis, Index input) noexcept nogil:
    """The outputs of a padded axis that copy an input."""
    cdef Index place = input - axis.start, own = input - axis.shift
    if not 0 <= place < axis.length:
        return _consecutive(0, 0)
    if axis.rule <= REPLICATE:
        return _consecutive(
            0 if axis.rule == REPLICATE and place == 0 else max(own, 0),
            axis.output if axis.rule == REPLICATE and place == axis.length - 1
            else min(own + 1, axis.output),
        )
    cdef Index period = _period(axis), first = _modulo(own, period), second = first
    if axis.rule != CIRCULAR:
        second = _modulo(_mirrored(axis, place) - axis.shift, period)
    if second == first:
        second, period = first + period, 2 * period
    cdef Index count = (
        (axis.output - first + period - 1) // period + (axis.output - second + period - 1) // period
    )
    return Reach(min(first, second), count, max(first, second) - min(first, second), period)


cdef inline Reach _consecutive(Index first, Index end) noexcept nogil:
    return Reach(first, max(end - first, 0), 1, 2)


cdef inline Index _period(const Axis* axis) noexcept nogil:
    return axis.length if axis.rule == CIRCULAR else 2 * (axis.length - (axis.rule == REFLECT))


cdef inline Index _mirrored(const Axis* axis, Index place) noexcept nogil:
    return _period(axis) - (axis.rule == SYMMETRIC) - place


cdef inline Index _modulo(Index a, Index b) noexcept nogil:
    return (a % b + b) % b


cdef inline Index _floor(double a) noexcept nogil:
    """The library's would be a call, on x86's baseline."""
    return <Index>a - (a < <Index>a)
