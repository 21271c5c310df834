# An array shaped (N, C, *spatial) where it lies, whatever its strides, dtype, alignment and byte
# order, and copies between parts of it and small buffers.

from libc.stdlib cimport llabs
from libc.string cimport memset
from numpy cimport PyArray_ISBEHAVED_RO, PyArray_ITEMSIZE, ndarray

from cupyops.cpu.boxes.cuboids cimport Cuboid, size_of
from cupyops.cpu.runtime.boundary cimport rectangle_of
from cupyops.cpu.runtime.counting cimport block_of, ceil_div
from cupyops.cpu.simd.loops cimport Ahead, Element, Index, Loops, Rectangle, Span, real


cdef enum:
    # What must be both converted and transposed goes through a patch of this size.
    PATCH_COLUMNS = 16
    PATCH_ROWS = 240


cdef struct View:
    Rectangle origin
    Index itemsize
    Index image, channel  # steps, in bytes
    Index step[3]
    bint behaved  # aligned and native


cdef inline View view_of(ndarray array) noexcept:
    """Indices pass for floats of their width, since the loops then only move bits."""
    cdef View view
    cdef Index i, axis, dense = PyArray_ITEMSIZE(array)
    view.origin, view.itemsize = rectangle_of(array), PyArray_ITEMSIZE(array)
    if view.itemsize > 2:
        view.origin.element = Element.Float if view.itemsize == 4 else Element.Double
    view.image, view.channel = array.strides[0], array.strides[1]
    view.behaved = PyArray_ISBEHAVED_RO(array)
    # An axis of one pixel gets the step that lets its neighbours be joined.
    for axis in range(2, array.ndim):
        dense = array.strides[axis] if array.shape[axis] > 1 else dense
    for i in range(2, -1, -1):
        axis = array.ndim - 3 + i
        view.step[i] = array.strides[axis] if axis >= 2 and array.shape[axis] > 1 else dense
        dense = view.step[i] * array.shape[axis]
    return view


cdef inline View moved(View view, Index image, Index channel) noexcept nogil:
    view.origin.first += image * view.image + channel * view.channel
    return view


cdef inline char* place_of(const View* view, Index z, Index y, Index x) noexcept nogil:
    return view.origin.first + z * view.step[0] + y * view.step[1] + x * view.step[2]


cdef inline bint is_plain(const View* view, Index itemsize) noexcept nogil:
    """Whether a pointer to elements of this size can read the view."""
    return view.behaved and view.itemsize == itemsize


cdef inline bint has_channels_inside(const View* view) noexcept nogil:
    return llabs(view.channel) < llabs(view.step[2])


cdef inline Cuboid _with_rows_joined(const View* view, Cuboid part) noexcept nogil:
    """Make one long row of those that follow each other."""
    cdef Index i
    for i in range(1, -1, -1):
        if part.axis[i].count > 1 and view.step[i] != part.axis[2].count * view.step[2]:
            break
        part.axis[2].count *= part.axis[i].count
        part.axis[i].count = 1
    return part


cdef inline Rectangle _row_of(const View* view, Cuboid part, Index z, Index y) noexcept nogil:
    """A row of the part, as pixels by channels."""
    cdef Rectangle row = view.origin
    row.first = place_of(view, part.axis[0].start + z, part.axis[1].start + y, part.axis[2].start)
    row.pitch, row.step = view.step[2], view.channel
    return row


cdef inline Rectangle _transposed(Rectangle part) noexcept nogil:
    part.pitch, part.step = part.step, part.pitch
    return part


cdef inline void copy_pixels(
    const Loops[real]* simd, View view, Index channels, Cuboid part, real* pixels, bint back
) noexcept nogil:
    """Copy a part of some channels into dense channels-last pixels, or back."""
    cdef Index z, y
    cdef bint plain = is_plain(&view, sizeof(real))
    cdef Rectangle plane
    part = _with_rows_joined(&view, part)
    cdef Index rows = part.axis[1].count, columns = part.axis[2].count
    for z in range(part.axis[0].count if size_of(part) else 0):
        if channels == 1:
            plane = _row_of(&view, part, z, 0)
            plane.pitch, plane.step = view.step[1], view.step[2]
            _copy(simd, plane, plain, rows, columns, pixels + z * rows * columns, columns, back)
            continue
        for y in range(rows):
            _copy(simd, _row_of(&view, part, z, y), plain, columns, channels,
                  pixels + (z * rows + y) * columns * channels, channels, back)


cdef inline void copy_planes(
    const Loops[real]* simd, View view, Index channels, Cuboid part, real* planes, Index pitch,
    bint back,
) noexcept nogil:
    """Like `copy_pixels`, but into dense planes that are `pitch` apart."""
    cdef Index z, y
    part = _with_rows_joined(&view, part)
    for z in range(part.axis[0].count):
        for y in range(part.axis[1].count):
            _copy(simd, _transposed(_row_of(&view, part, z, y)), is_plain(&view, sizeof(real)),
                  channels, part.axis[2].count, planes, pitch, back)
            planes += part.axis[2].count


cdef inline void _copy(
    const Loops[real]* simd, Rectangle part, bint plain, Index rows, Index columns, real* values,
    Index pitch, bint back,
) noexcept nogil:
    cdef Index size = sizeof(real)
    cdef real* first = <real*>part.first
    if plain and part.step == size:
        if back:
            simd.interleave(rows, columns, 1, values, pitch, 0, first, part.pitch // size)
        else:
            simd.interleave(rows, columns, 1, first, part.pitch // size, 0, values, pitch)
    elif plain and part.pitch == size:
        if back:
            simd.transpose(rows, columns, values, pitch, first, part.step // size)
        else:
            simd.transpose(columns, rows, first, part.step // size, values, pitch)
    elif rows > 1 and llabs(part.pitch) < llabs(part.step):
        _copy_through_patch(simd, part, rows, columns, values, pitch, back)
    elif back:
        simd.write(rows, columns, values, pitch, part)
    else:
        simd.read(part, rows, columns, values, pitch)


cdef inline void _copy_through_patch(
    const Loops[real]* simd, Rectangle part, Index rows, Index columns, real* values, Index pitch,
    bint back,
) noexcept nogil:
    cdef real patch[PATCH_COLUMNS * PATCH_ROWS]
    cdef Rectangle piece = _transposed(part)
    cdef Index i, j
    cdef Span across, down
    cdef real* corner
    for j in range(ceil_div(columns, PATCH_COLUMNS)):
        for i in range(ceil_div(rows, PATCH_ROWS)):
            across, down = block_of(j, PATCH_COLUMNS, columns), block_of(i, PATCH_ROWS, rows)
            piece.first = part.first + down.start * part.pitch + across.start * part.step
            corner = values + down.start * pitch + across.start
            if back:
                simd.transpose(down.count, across.count, corner, pitch, patch, down.count)
                simd.write(across.count, down.count, patch, down.count, piece)
            else:
                simd.read(piece, across.count, down.count, patch, down.count)
                simd.transpose(across.count, down.count, patch, down.count, corner, pitch)


cdef struct Runs:
    char* first
    Index count, length, pitch  # the last two in bytes


cdef inline Runs _runs_of(const View* view, Index channels, Cuboid part) noexcept nogil:
    """The memory under a part whose rows follow each other. Other views have no runs."""
    part = _with_rows_joined(view, part)
    cdef Index pixels = part.axis[2].count
    cdef Runs runs = Runs(_row_of(view, part, 0, 0).first, 0, 0, 0)
    if pixels < size_of(part):
        return runs
    if view.step[2] == view.itemsize:
        runs = Runs(runs.first, channels, pixels * view.itemsize, view.channel)
    elif view.channel == view.itemsize:
        runs = Runs(runs.first, pixels, channels * view.itemsize, view.step[2])
    return Runs(runs.first, 1, runs.count * runs.length, 0) if runs.length == runs.pitch else runs


cdef inline void clear_tile(View result, Index channels, Cuboid tile) noexcept nogil:
    """Zero some channels of a result, in a tile of a `Tiling` of its whole image."""
    cdef Runs runs = _runs_of(&result, channels, tile)
    cdef Index i
    for i in range(runs.count):
        memset(runs.first + i * runs.pitch, 0, runs.length)


cdef inline void* fetch_soon(View view, Index channels, Cuboid part, Index itemsize) noexcept nogil:
    """Give a part for the loops to fetch, if it is one run of their elements. Or else fetch it."""
    cdef Runs runs = _runs_of(&view, channels, part)
    if runs.count == 1 and is_plain(&view, itemsize):
        return runs.first
    cdef Ahead ahead
    ahead.restart(1)
    ahead.add(runs.first, runs.length, runs.count, runs.pitch)
    ahead.fetch(1)
    return NULL
