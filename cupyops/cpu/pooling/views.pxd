# Any array, addressed as if it were C-ordered, and moved to and from lanes a rectangle at a time.

from numpy cimport PyArray_ISALIGNED, PyArray_ITEMSIZE, ndarray

from cupyops.cpu.pooling.indices cimport Axes
from cupyops.cpu.pooling.loops cimport TileLoops
from cupyops.cpu.runtime.boundary cimport rectangle_of
from cupyops.cpu.simd.loops cimport Index, Rectangle


cdef struct View:
    Rectangle origin
    Index offset  # in bytes, from the origin to element 0
    bint aligned
    Axes axes  # from the innermost, and as few as the strides allow


cdef struct Area:
    # Element (i, j) is number first + i * pitch + j of the array.
    Index first, rows, columns, pitch


cdef inline void merge_axes(Axes* axes, ndarray array, Index first, Index stop) noexcept:
    """Describe some axes, as one wherever a single step serves neighbours."""
    cdef Index axis, last = 0
    axes.elements, axes.size[0], axes.step[0] = 1, 1, PyArray_ITEMSIZE(array)
    for axis in reversed(range(first, stop)):
        if array.shape[axis] == 1:
            continue
        if axes.elements > 1 and array.strides[axis] == axes.size[last] * axes.step[last]:
            axes.size[last] *= array.shape[axis]
        else:
            last += axes.elements != 1
            axes.size[last], axes.step[last] = array.shape[axis], array.strides[axis]
        axes.elements *= array.shape[axis]
    axes.count = last + 1


cdef inline void describe(ndarray array, View* view) noexcept:
    view.origin, view.aligned = rectangle_of(array), PyArray_ISALIGNED(array)
    merge_axes(&view.axes, array, 0, array.ndim)
    view.offset, view.origin.step = 0, view.axes.step[0]


cdef inline bint is_lanes(const View* view, const TileLoops* simd) noexcept nogil:
    """Say whether these loops can work on the array itself."""
    cdef bint dense = view.axes.count == 1 and view.axes.step[0] == simd.itemsize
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
    cdef Index rows, run = view.axes.size[0]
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
    cdef Index rows, run = view.axes.size[0], done = (run - first % run) % run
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
    cdef Index loop
    stored[0] = view.origin
    for loop in range(view.axes.count):
        position = area.first % view.axes.size[loop]
        area.first //= view.axes.size[loop]
        offset += position * view.axes.step[loop]
        if leap % view.axes.size[loop]:
            room = view.axes.size[loop] - position - (area.columns if loop == 0 else 1)
            rows, stored.pitch = min(area.rows, room // leap + 1), leap * view.axes.step[loop]
            leap = 0
        leap //= view.axes.size[loop]
    stored.first += offset
    return rows
