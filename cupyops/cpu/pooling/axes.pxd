# Where the windows lie along one axis. Nothing is tabulated, so an axis may be any length.

from cupyops.cpu.runtime.counting cimport ceil_div, steps_inside
from cupyops.cpu.simd.loops cimport Index, Span


cdef enum Kind:
    SLIDING
    ADAPTIVE
    SPREADING  # the transpose of SLIDING: an input's window holds the outputs that read it


cdef struct Axis:
    Kind kind
    Index size, outputs, kernel, stride, dilation, before


cdef inline void read_axes(window, Axis* axes) except *:
    """Fill three axes from a Window or an AdaptiveWindow."""
    cdef tuple size = window.input, outputs = window.output, kernel, stride, dilation, before
    cdef Index i
    if not hasattr(window, "kernel"):
        for i in range(3):
            axes[i] = Axis(ADAPTIVE, size[i], outputs[i], 1, 1, 1, 0)
        return
    kernel, stride, dilation, before = window.kernel, window.stride, window.dilation, window.before
    for i in range(3):
        axes[i] = Axis(SLIDING, size[i], outputs[i], kernel[i], stride[i], dilation[i], before[i])


cdef inline Axis unpooled(Index size) noexcept:
    return Axis(SLIDING, size, size, 1, 1, 1, 0)


cdef inline Axis transposed(Axis axis) noexcept:
    """The axis whose window sums are the transpose of this undilated one's."""
    axis.size, axis.outputs = axis.outputs, axis.size
    if axis.kind == SLIDING:
        axis.before = axis.kernel - 1 - axis.before
        axis.kind = SLIDING if axis.stride == 1 else SPREADING
    return axis


cdef inline Span window_at(const Axis* axis, Index i) noexcept nogil:
    """The first input in window `i`, and how many there are."""
    cdef Index first, stop, whole, rest
    cdef Span taps
    if axis.kind == SLIDING:
        first = i * axis.stride - axis.before
        taps = steps_inside(first, axis.dilation, axis.kernel, axis.size)
        return Span(first + taps.start * axis.dilation, taps.count) if taps.count else taps
    if axis.kind == ADAPTIVE:
        whole, rest = axis.size // axis.outputs, axis.size % axis.outputs
        first = i * whole + i * rest // axis.outputs
        stop = (i + 1) * whole + ceil_div((i + 1) * rest, axis.outputs)
    else:
        first = ceil_div(max(i - axis.before, 0), axis.stride)
        stop = min(ceil_div(max(i - axis.before + axis.kernel, 0), axis.stride), axis.size)
    return Span(first, stop - first) if first < stop else Span(0, 0)


cdef inline bint is_whole(const Axis* axis) noexcept:
    """Whether a single window covers the axis."""
    return axis.outputs == 1 and window_at(axis, 0).count == axis.size


cdef inline Index reach(const Axis* axis, Index windows) noexcept nogil:
    """The most inputs that this many consecutive windows can span."""
    cdef Index inputs
    if axis.kind == SLIDING:
        inputs = (windows - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1
    elif axis.kind == ADAPTIVE:
        inputs = ceil_div(windows * axis.size, axis.outputs) + 1
    else:
        inputs = (windows + axis.kernel - 2) // axis.stride + 1
    return min(inputs, axis.size)
