"""Floating-point pooling in cache-sized tiles: along x, then y, then z."""

from cython.parallel cimport prange
from numpy cimport PyArray_SIZE

from cupyops.cpu.pooling cimport across_planes
from cupyops.cpu.pooling.axes cimport SLIDING, is_whole, reach, window_at
from cupyops.cpu.pooling.loops cimport PoolingLoops, Windows, doubles, floats
from cupyops.cpu.runtime.boundary cimport bounds_of, data, is_double
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, even_block, round_up, take_block
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bounds, Index, Span, real


cdef enum:
    ROWS_BUDGET = 1 << 12  # elements between the x and y passes
    SLICES_BUDGET = 1 << 15  # elements between the y and z passes
    TASK_WORK = 1 << 14  # elements that pay for a tile's tables

cdef Axis UNPOOLED = Axis(SLIDING, 1, 1, 1, 1, 1, 0)


cdef struct TilePooling:
    Reduction reduction
    Axis axes[3]
    Index tile[3]
    Index tiles[3]
    Index planes, planes_per_task
    Index index_pitch  # between rows; 0 where the rows are really planes
    Index row_pitch
    bint pools_depth
    bint joins_rows  # whether the y pass only copies, and may take a tile as one row
    Bounds bounds
    const void* x
    void* y
    void* argmax
    Scratch rows, row_indices, slices, slice_indices


cdef struct Tile:
    Span outputs[3]
    Span inputs[3]
    Windows windows[3]


cdef void join_whole_axes(Axis* axes) noexcept:
    """Make one long row of the last axes, where a single window covers each of them."""
    cdef Index _
    for _ in range(2):
        if is_whole(axes + 1) and is_whole(axes + 2):
            axes[2].size *= axes[1].size
            axes[2] = Axis(SLIDING, axes[2].size, 1, axes[2].size, 1, 1, 0)
            axes[0], axes[1] = UNPOOLED, axes[0]


cdef bint _is_unpooled(const Axis* axis) noexcept:
    return axis.size == 1 and is_whole(axis)


cdef void pool(
    Reduction reduction, const Axis* axes, ndarray x, ndarray y, ndarray argmax
) except *:
    """Pool the planes of a dense, non-empty `x` into `y`, and `argmax` if the reduction has one."""
    if across_planes.suits(reduction, axes, x):
        across_planes.pool(reduction, axes, x, y, argmax)
        return
    cdef Team team = team_for(PyArray_SIZE(x) + PyArray_SIZE(y), x)
    cdef TilePooling job
    job.reduction, job.bounds = reduction, bounds_of(x)
    job.x, job.y, job.argmax = data(x), data(y), data(argmax)
    job.axes[0], job.axes[1], job.axes[2] = axes[0], axes[1], axes[2]
    job.planes = PyArray_SIZE(x) // (axes[0].size * axes[1].size * axes[2].size)
    job.index_pitch = axes[2].size
    job.pools_depth = not _is_unpooled(axes)
    if not job.pools_depth and _is_unpooled(axes + 1):
        job.axes[1] = Axis(SLIDING, job.planes, job.planes, 1, 1, 1, 0)
        job.planes, job.index_pitch = 1, 0
    _choose_tiles(&job, team)
    job.joins_rows = job.index_pitch == 0 and job.row_pitch == axes[2].outputs
    if is_double(x):
        _pool_tiles(doubles, &job, team.threads)
    else:
        _pool_tiles(floats, &job, team.threads)


cdef Index _tile_within(const Axis* axis, Index inputs) noexcept:
    """The longest even tile that spans at most `inputs`, or else just twice a window."""
    cdef Index tile = min(axis.outputs, LONGEST_TILE)
    inputs = max(inputs, 2 * reach(axis, 1))
    while reach(axis, tile) > inputs:
        tile = tile * 3 // 4
    return even_block(axis.outputs, tile)


cdef void _choose_tiles(TilePooling* job, Team team) except *:
    cdef const Axis* axes = job.axes
    cdef Index lanes = doubles.lanes if team.itemsize == 8 else floats.lanes
    job.tile[2] = min(axes[2].outputs, LONGEST_TILE)
    # Rows shorter than a vector are written in order, so each may spill into the next.
    job.row_pitch = round_up(job.tile[2], lanes) if job.tile[2] >= lanes else job.tile[2]
    cdef Index rows = 4 * TASK_WORK // reach(axes + 2, job.tile[2])
    job.tile[1] = _tile_within(axes + 1, min(rows, ROWS_BUDGET // job.row_pitch))
    job.tile[0] = _tile_within(axes, SLICES_BUDGET // (job.tile[1] * job.tile[2]))

    cdef Index i, work = 1
    for i in range(3):
        job.tiles[i] = ceil_div(axes[i].outputs, job.tile[i])
        work *= reach(axes + i, job.tile[i])
    job.planes_per_task = ceil_div(TASK_WORK, work)

    cdef Index row_space = reach(axes + 1, job.tile[1]) * job.row_pitch
    cdef Index slice_space = reach(axes, job.tile[0]) * job.tile[1] * job.tile[2] * job.pools_depth
    cdef bint indexed = job.reduction == Reduction.Argmax
    job.rows = team.lanes(row_space, True)
    job.slices = team.lanes(slice_space, True) if job.pools_depth else job.rows
    job.row_indices = team.scratch(row_space) if indexed else job.rows
    job.slice_indices = team.scratch(slice_space) if indexed else job.slices


cdef void _pool_tiles(const PoolingLoops[real]* simd, TilePooling* job, int threads) noexcept:
    cdef Index task, tasks = ceil_div(job.planes, job.planes_per_task)
    tasks *= job.tiles[0] * job.tiles[1] * job.tiles[2]
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="guided"):
        _pool_task(simd, job, task)


cdef void _pool_task(const PoolingLoops[real]* simd, TilePooling* job, Index task) noexcept nogil:
    cdef Span spans[3][LONGEST_TILE]
    cdef Tile tile
    cdef Index i, plane
    for i in range(2, -1, -1):
        tile.outputs[i] = take_block(&task, job.tile[i], job.axes[i].outputs)
        if i == 1 and job.joins_rows:
            tile.inputs[i] = tile.outputs[i]
            _find_windows(&UNPOOLED, Span(0, 1), spans[i], tile.windows + i)
        else:
            tile.inputs[i] = _find_windows(job.axes + i, tile.outputs[i], spans[i],
                                           tile.windows + i)
    cdef Span planes = block_of(task, job.planes_per_task, job.planes)
    for plane in range(planes.start, planes.start + planes.count):
        _pool_tile(simd, job, &tile, plane)


cdef Span _find_windows(
    const Axis* axis, Span outputs, Span* spans, Windows* windows
) noexcept nogil:
    """Describe a tile's windows, relative to the inputs that they span, and return those."""
    cdef Index i, first = axis.size, stop = 0
    for i in range(outputs.count):
        spans[i] = window_at(axis, outputs.start + i)
        if spans[i].count:
            first = min(first, spans[i].start)
            stop = max(stop, spans[i].start + (spans[i].count - 1) * axis.dilation + 1)
    first = min(first, stop)
    for i in range(outputs.count):
        spans[i].start = spans[i].start - first if spans[i].count else 0
    windows.count, windows.spans, windows.dilation = outputs.count, spans, axis.dilation
    windows.kernel, windows.stride = axis.kernel, axis.stride if axis.kind == SLIDING else 0
    windows.first = outputs.start * windows.stride - axis.before - first
    return Span(first, stop - first)


cdef void _pool_tile(
    const PoolingLoops[real]* simd, TilePooling* job, Tile* tile, Index plane
) noexcept nogil:
    cdef const Axis* axes = job.axes
    cdef Index height = tile.outputs[1].count, width = tile.outputs[2].count
    cdef Index y_pitch = axes[2].outputs, y_slice = axes[1].outputs * y_pitch
    cdef Index out = (plane * axes[0].outputs + tile.outputs[0].start) * y_slice
    out += tile.outputs[1].start * y_pitch + tile.outputs[2].start
    cdef real* y = <real*>job.y + out
    cdef real* argmax = <real*>job.argmax + out if job.argmax else y

    cdef const real* x = <const real*>job.x + plane * axes[0].size * axes[1].size * axes[2].size
    cdef real* rows = <real*>mine(job.rows)
    cdef real* row_indices = <real*>mine(job.row_indices)
    cdef real* slices = <real*>mine(job.slices) if job.pools_depth else y
    cdef real* slice_indices = <real*>mine(job.slice_indices) if job.pools_depth else argmax
    cdef Index z, row, area = height * width
    for z in range(tile.inputs[0].count):
        row = (tile.inputs[0].start + z) * axes[1].size + tile.inputs[1].start
        simd.pool_columns(job.reduction, tile.windows[2],
                          tile.inputs[1].count, tile.inputs[2].count,
                          x + row * axes[2].size + tile.inputs[2].start, axes[2].size, job.bounds,
                          row * job.index_pitch + tile.inputs[2].start, job.index_pitch,
                          rows, row_indices, job.row_pitch)
        simd.pool_rows(job.reduction, tile.windows[1], area if job.joins_rows else width, rows,
                       row_indices, job.row_pitch, slices + z * area, slice_indices + z * area,
                       width if job.pools_depth else y_pitch)
    if not job.pools_depth:
        return
    if width == y_pitch:
        height, width = 1, area
    for row in range(height):
        simd.pool_rows(job.reduction, tile.windows[0], width,
                       slices + row * width, slice_indices + row * width, area,
                       y + row * y_pitch, argmax + row * y_pitch, y_slice)
