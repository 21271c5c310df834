# An array of any strides, alignment and byte order, seen as (items, lanes, cells). Cells are the
# axes that an index is flat in, lanes the axis before them, and items all the others.

from libc.stdint cimport uint8_t, uint16_t
from numpy cimport PyArray_ISBEHAVED_RO, PyArray_ITEMSIZE, ndarray

from cupyops.cpu.pooling.indices cimport Axes, offset_of
from cupyops.cpu.pooling.views cimport merge_axes
from cupyops.cpu.runtime.boundary cimport rectangle_of
from cupyops.cpu.simd.loops cimport Element, Index, Rectangle, Span, doubles, floats


cdef extern from "simd/elements.hpp" namespace "cupyops" nogil:
    void move_words[W](Index, const char*, Index, char*, Index)
    void swap_words[W](Index, const char*, char*)


cdef struct Stack:
    Rectangle origin
    Axes items, cells
    Index lanes, lane_step
    Index itemsize  # of what `fetch` gives
    bint by_pixel  # whether a rectangle's rows are cells, or else lanes
    bint in_place  # whether `fetch` copies nothing


cdef struct Chunk:
    Index item
    Span lanes, cells


cdef inline void describe(Stack* stack, ndarray array, Index rank, bint by_pixel) noexcept:
    """Prepare to move an array's elements bit for bit."""
    cdef Index leading = array.ndim - rank
    stack.origin, stack.itemsize = rectangle_of(array), PyArray_ITEMSIZE(array)
    merge_axes(&stack.items, array, 0, max(leading - 1, 0))
    merge_axes(&stack.cells, array, leading, array.ndim)
    stack.lanes = array.shape[leading - 1] if leading else 1
    stack.lane_step = array.strides[leading - 1] if leading else 0
    stack.by_pixel = by_pixel
    stack.in_place = stack.cells.count == 1 and PyArray_ISBEHAVED_RO(array)
    stack.in_place &= (stack.lane_step if by_pixel else stack.cells.step[0]) == stack.itemsize


cdef inline void widen_halves(Stack* stack) noexcept:
    """Have `fetch` give float32 for float16."""
    if stack.origin.element == Element.Half:
        stack.itemsize, stack.in_place = sizeof(float), False


cdef inline Index rows_of(Chunk chunk, bint by_pixel) noexcept nogil:
    return chunk.cells.count if by_pixel else chunk.lanes.count


cdef inline Index columns_of(Chunk chunk, bint by_pixel) noexcept nogil:
    return chunk.lanes.count if by_pixel else chunk.cells.count


cdef inline Rectangle part_of(const Stack* stack, Chunk chunk) noexcept nogil:
    """Where a chunk lies, as far as its cells keep one step."""
    cdef Rectangle part = stack.origin
    part.first += offset_of(stack.items, chunk.item) + chunk.lanes.start * stack.lane_step
    part.first += offset_of(stack.cells, chunk.cells.start)
    part.pitch = stack.cells.step[0] if stack.by_pixel else stack.lane_step
    part.step = stack.lane_step if stack.by_pixel else stack.cells.step[0]
    return part


cdef inline Rectangle fetch(const Stack* stack, Chunk chunk, void* room) noexcept nogil:
    """Give a chunk in dense, aligned, native rows: where it lies, or else copied into `room`."""
    return part_of(stack, chunk) if stack.in_place else _copied(stack, chunk, <char*>room)


cdef inline Rectangle _copied(const Stack* stack, Chunk chunk, char* room) noexcept nogil:
    cdef Index pitch = columns_of(chunk, stack.by_pixel), row = stack.cells.size[0]
    cdef Index stop = chunk.cells.start + chunk.cells.count
    cdef Rectangle copy = stack.origin
    copy.first, copy.pitch, copy.step = room, pitch * stack.itemsize, stack.itemsize
    while chunk.cells.start < stop:
        chunk.cells.count = min(row - chunk.cells.start % row, stop - chunk.cells.start)
        _read_words(part_of(stack, chunk), rows_of(chunk, stack.by_pixel),
                    columns_of(chunk, stack.by_pixel), stack.itemsize, room, pitch)
        chunk.cells.start += chunk.cells.count
        room += chunk.cells.count * (copy.pitch if stack.by_pixel else copy.step)
    return copy


cdef inline void _read_words(
    Rectangle part, Index rows, Index columns, Index itemsize, char* to, Index pitch
) noexcept nogil:
    """Integers as wide as a float pass for one, since the loops then only move bits."""
    cdef Index i
    if itemsize == sizeof(double):
        part.element = Element.Double
        doubles.read(part, rows, columns, <double*>to, pitch)
    elif itemsize == sizeof(float):
        if part.element != Element.Half:
            part.element = Element.Float
        floats.read(part, rows, columns, <float*>to, pitch)
    else:
        for i in range(rows):
            if itemsize == 1:
                move_words[uint8_t](columns, part.first + i * part.pitch, part.step, to, 1)
            else:
                move_words[uint16_t](columns, part.first + i * part.pitch, part.step, to, 2)
                swap_words[uint16_t](columns if part.swapped else 0, to, to)
            to += pitch * itemsize
