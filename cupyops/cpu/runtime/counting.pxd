# Integer arithmetic for tiles and windows.

from cupyops.cpu.simd.loops cimport Index, Span


cdef inline Index ceil_div(Index a, Index b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Index round_up(Index a, Index b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline Index skewed(Index count) noexcept nogil:
    """A pitch of at least `count` that is no multiple of 32, so that rows share no cache set."""
    return ((count + 15) // 16 | 1) * 16


cdef inline Index even_block(Index count, Index most) noexcept nogil:
    """The size of the fewest equal blocks, none above `most`, that cover a positive `count`."""
    return ceil_div(count, ceil_div(count, max(most, 1)))


cdef inline Index stop_of(Span span) noexcept nogil:
    return span.start + span.count


cdef inline Span block_of(Index i, Index size, Index count) noexcept nogil:
    """Block `i` when `count` things are cut into blocks of `size`."""
    return Span(i * size, min(size, count - i * size))


cdef inline Span share_of(Index i, Index shares, Index count) noexcept nogil:
    """Share `i` when `count` things are dealt into nearly equal shares."""
    return Span(i * count // shares, (i + 1) * count // shares - i * count // shares)


cdef inline Index take_digit(Index* number, Index base) noexcept nogil:
    """Remove the last digit of a task's number, and return it."""
    cdef Index digit = number[0] % base
    number[0] //= base
    return digit


cdef inline Span take_block(Index* number, Index size, Index count) noexcept nogil:
    """Remove the last digit of a task's number, and return the block that it stands for."""
    return block_of(take_digit(number, ceil_div(count, size)), size, count)


cdef inline Span steps_inside(Index first, Index step, Index count, Index size) noexcept nogil:
    """The i < count for which ``first + i * step`` lies in [0, size)."""
    cdef Index start = 0, stop = count
    if first < 0:
        start = -first if step == 1 else ceil_div(-first, step)
    if first + (count - 1) * step >= size:
        stop = size - first if step == 1 else ceil_div(size - first, step)
    return Span(start, stop - start) if start < stop else Span(0, 0)


cdef inline Index volume(const Index* size) noexcept nogil:
    return size[0] * size[1] * size[2]
