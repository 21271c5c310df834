# The maximum of one window, one element at a time: for integers, and for planes whose indices
# outgrow a float32 lane.

from libc.stdint cimport (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)

from cupyops.cpu.simd.loops cimport Index, Span

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double


cdef inline Index argmax_in(
    const number* plane, const Index* size, const Span* window, const Index* dilation
) noexcept nogil:
    """The flat index of the first maximum or the last NaN, or -1 if the window is empty."""
    if window[0].count == 0 or window[1].count == 0 or window[2].count == 0:
        return -1
    cdef Index first = (window[0].start * size[1] + window[1].start) * size[2] + window[2].start
    cdef Index z, y, x, row, at, found = first
    cdef number value, best = plane[first]
    cdef bint wins
    for z in range(window[0].count):
        for y in range(window[1].count):
            row = first + (z * dilation[0] * size[1] + y * dilation[1]) * size[2]
            for x in range(window[2].count):
                at = row + x * dilation[2]
                value = plane[at]
                wins = value > best
                if number is float or number is double:
                    wins |= value != value
                found = at if wins else found
                best = value if wins else best
    return found
