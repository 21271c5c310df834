# Where the windows lie along one axis. Nothing is tabulated, so an axis may be any length.

from cupyops.cpu.runtime.counting cimport ceil_div, steps_inside
from cupyops.cpu.simd.loops cimport Index, Span


cdef enum Kind:
    SLIDING
    ADAPTIVE
    SPREADING  # the transpose of SLIDING: an input's window holds the outputs that read it
    PIECES  # the windows of another kind, each cut into as many pieces; the last may be empty


cdef struct Axis:
    Kind kind
    Index size, outputs, kernel, stride, dilation, before
    Kind uncut  # the kind of the windows that `pieces` make up
    Index pieces


cdef inline void read_axes(window, Axis* axes) except *:
    """Fill three axes from a Window or an AdaptiveWindow."""
    cdef tuple size = window.input, outputs = window.output, kernel, stride, dilation, before
    cdef Index i
    if not hasattr(window, "kernel"):
        for i in range(3):
            axes[i] = Axis(ADAPTIVE, size[i], outputs[i], 1, 1, 1, 0, ADAPTIVE, 1)
            if axes[i].size % axes[i].outputs == 0:
                axes[i] = abutting(axes[i].outputs, axes[i].size // axes[i].outputs)
        return
    kernel, stride, dilation, before = window.kernel, window.stride, window.dilation, window.before
    for i in range(3):
        axes[i] = Axis(SLIDING, size[i], outputs[i], kernel[i], stride[i], dilation[i], before[i],
                       SLIDING, 1)


cdef inline Axis abutting(Index outputs, Index kernel) noexcept nogil:
    return Axis(SLIDING, outputs * kernel, outputs, kernel, kernel, 1, 0, SLIDING, 1)


cdef inline Axis unpooled(Index size) noexcept nogil:
    return abutting(size, 1)


cdef inline Axis in_pieces(Axis axis, Index pieces) noexcept:
    axis.uncut, axis.pieces = axis.kind, pieces
    axis.kind, axis.outputs = PIECES, axis.outputs * pieces
    return axis


cdef inline Axis _uncut(Axis axis) noexcept nogil:
    axis.kind, axis.outputs = axis.uncut, axis.outputs // axis.pieces
    return axis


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
    if axis.kind == PIECES:
        return _piece_at(axis, i)
    if axis.kind == ADAPTIVE:
        whole, rest = axis.size // axis.outputs, axis.size % axis.outputs
        first = i * whole + i * rest // axis.outputs
        stop = (i + 1) * whole + ceil_div((i + 1) * rest, axis.outputs)
    else:
        first = ceil_div(max(i - axis.before, 0), axis.stride)
        stop = min(ceil_div(max(i - axis.before + axis.kernel, 0), axis.stride), axis.size)
    return Span(first, stop - first) if first < stop else Span(0, 0)


cdef inline Span _piece_at(const Axis* axis, Index i) noexcept nogil:
    cdef Axis uncut = _uncut(axis[0])
    cdef Span window = window_at(&uncut, i // axis.pieces)
    cdef Index length = most_taps(axis), skipped = i % axis.pieces * length
    if skipped >= window.count:
        return Span(0, 0)
    return Span(window.start + skipped * axis.dilation, min(length, window.count - skipped))


cdef inline bint is_whole(const Axis* axis) noexcept:
    """Whether a single window covers the axis."""
    return axis.outputs == 1 and window_at(axis, 0).count == axis.size


cdef inline bint is_unpooled(const Axis* axis) noexcept:
    """Whether each output is its own input."""
    return axis.kind == SLIDING and axis.kernel == axis.stride == 1 and axis.size == axis.outputs


cdef inline Index reach(const Axis* axis, Index windows) noexcept nogil:
    """The most inputs that this many consecutive windows can span. Pieces are taken singly."""
    cdef Index inputs
    if axis.kind == SLIDING:
        inputs = (windows - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1
    elif axis.kind == PIECES:
        inputs = (most_taps(axis) - 1) * axis.dilation + 1
    elif axis.kind == ADAPTIVE:
        inputs = ceil_div(windows * axis.size, axis.outputs) + 1
    else:
        inputs = (windows + axis.kernel - 2) // axis.stride + 1
    return min(inputs, axis.size)


cdef inline Index most_taps(const Axis* axis) noexcept nogil:
    """Bound the number of inputs in one window."""
    cdef Axis uncut
    if axis.kind != PIECES:
        return ceil_div(reach(axis, 1), axis.dilation)
    uncut = _uncut(axis[0])
    return ceil_div(most_taps(&uncut), axis.pieces)


cdef inline Index overlap(const Axis* axis) noexcept nogil:
    """How many times as much it costs to pool window by window as to touch each element once."""
    if axis.kind == SLIDING:
        return min(most_taps(axis) // axis.stride, axis.outputs)
    return most_taps(axis) if axis.kind == SPREADING else 1
