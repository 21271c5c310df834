# Any array, addressed as if it were C-ordered, and moved to and from lanes a rectangle at a time.

from numpy cimport PyArray_ISALIGNED, ndarray

from cupyops.cpu.pooling.loops cimport TileLoops
from cupyops.cpu.runtime.boundary cimport rectangle_of
from cupyops.cpu.simd.loops cimport Index, Rectangle


cdef struct View:
    Rectangle origin
    Index offset  # in bytes, from the origin to element 0
    bint aligned
    int loops  # from the innermost, and as few as the strides allow
    Index size[64]
    Index stride[64]


cdef struct Area:
    # Element (i, j) is number first + i * pitch + j of the array.
    Index first, rows, columns, pitch


cdef inline void describe(ndarray array, View* view) noexcept:
    cdef int axis, last = 0
    view.origin, view.aligned = rectangle_of(array), PyArray_ISALIGNED(array)
    view.offset, view.size[0], view.stride[0] = 0, 1, view.origin.step
    for axis in range(array.ndim - 1, -1, -1):
        if array.shape[axis] == 1:
            continue
        if view.size[last] == 1 or array.strides[axis] != view.size[last] * view.stride[last]:
            last += view.size[last] > 1
            view.size[last], view.stride[last] = 1, array.strides[axis]
        view.size[last] *= array.shape[axis]
    view.loops, view.origin.step = last + 1, view.stride[0]


cdef inline bint is_lanes(const View* view, const TileLoops* simd) noexcept nogil:
    """Say whether these loops can work on the array itself."""
    cdef bint dense = view.loops == 1 and view.stride[0] == simd.itemsize
    cdef bint behaved = view.aligned and not view.origin.swapped
    return dense and behaved and view.origin.element == simd.element


cdef inline void read(
    const TileLoops* simd, const View* view, Area area, char* lanes, Index pitch
) noexcept nogil:
    _move(simd, view, area, lanes, pitch, False)


cdef inline void write(
    const TileLoops* simd, const View* view, Area area, char* lanes, Index pitch
) noexcept nogil:
    _move(simd, view, area, lanes, pitch, True)


cdef inline void _move(
    const TileLoops* simd, const View* view, Area area, char* lanes, Index pitch, bint writes
) noexcept nogil:
    cdef Index rows, run = view.size[0]
    cdef Rectangle stored
    if area.pitch == area.columns == pitch:
        area.rows, area.columns = min(area.rows, 1), area.rows * area.columns
    while area.rows and area.columns:
        rows = 1
        if area.first % run + area.columns > run:
            _move_across_runs(simd, view, area.first, area.columns, lanes, writes)
        else:
            rows = _locate(view, area, &stored)
            if writes:
                simd.write(rows, area.columns, lanes, pitch, stored)
            else:
                simd.read(stored, rows, area.columns, lanes, pitch)
        area.first, area.rows = area.first + rows * area.pitch, area.rows - rows
        lanes += rows * pitch * simd.itemsize


cdef inline void _move_across_runs(
    const TileLoops* simd, const View* view, Index first, Index count, char* lanes, bint writes
) noexcept nogil:
    """Move a row that the innermost loop does not hold: part of a run, whole runs, and a part."""
    cdef Index rows, run = view.size[0], done = (run - first % run) % run
    cdef Rectangle stored
    _move(simd, view, Area(first, 1, done, run), lanes, 0, writes)
    while count - done >= run:
        rows = _locate(view, Area(first + done, (count - done) // run, run, run), &stored)
        if writes:
            simd.write(rows, run, lanes + done * simd.itemsize, run, stored)
        else:
            simd.read(stored, rows, run, lanes + done * simd.itemsize, run)
        done += rows * run
    _move(simd, view, Area(first + done, 1, count - done, run), lanes + done * simd.itemsize, 0,
          writes)


cdef inline Index _locate(const View* view, Area area, Rectangle* stored) noexcept nogil:
    """Find an area's first row in memory, and count the rows from there that are evenly spaced."""
    cdef Index position, room, leap = area.pitch if area.rows > 1 else 0, rows = 1
    cdef Index offset = view.offset
    cdef int loop
    stored[0] = view.origin
    for loop in range(view.loops):
        position = area.first % view.size[loop]
        area.first //= view.size[loop]
        offset += position * view.stride[loop]
        if leap % view.size[loop]:
            room = view.size[loop] - position - (area.columns if loop == 0 else 1)
            rows, stored.pitch = min(area.rows, room // leap + 1), leap * view.stride[loop]
            leap = 0
        leap //= view.size[loop]
    stored.first += offset
    return rows
