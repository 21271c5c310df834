"""Floating-point pooling in cache-sized tiles: along x, then y, then z."""

from cython.parallel cimport prange
from numpy cimport PyArray_SIZE

from cupyops.cpu.pooling cimport across_planes
from cupyops.cpu.pooling.axes cimport SLIDING, is_whole, reach, unpooled, window_at
from cupyops.cpu.pooling.loops cimport PoolingLoops, Windows, doubles, floats
from cupyops.cpu.runtime.boundary cimport bounds_of, data, is_double
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, even_block, round_up, take_block
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bounds, Index, Span, real


cdef enum:
    ROWS_BUDGET = 1 << 12  # elements between the x and y passes
    SLICES_BUDGET = 1 << 15  # elements between the y and z passes
    TASK_WORK = 1 << 14  # elements that pay for a tile's tables

cdef Axis UNPOOLED = unpooled(1)


cdef struct TilePooling:
    Reduction reduction
    Axis axes[3]
    double divisor  # of each sum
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
    Reduction reduction, const Axis* axes, double divisor, ndarray x, ndarray y, ndarray argmax
) except *:
    """Pool the planes of a dense, non-empty `x` into `y`, and `argmax` if the reduction has one."""
    if across_planes.suits(reduction, axes, x):
        across_planes.pool(reduction, axes, divisor, x, y, argmax)
        return
    cdef Team team = team_for(PyArray_SIZE(x) + PyArray_SIZE(y), x)
    cdef TilePooling call
    call.reduction, call.divisor, call.bounds = reduction, divisor, bounds_of(x)
    call.x, call.y, call.argmax = data(x), data(y), data(argmax)
    call.axes[0], call.axes[1], call.axes[2] = axes[0], axes[1], axes[2]
    call.planes = PyArray_SIZE(x) // (axes[0].size * axes[1].size * axes[2].size)
    call.index_pitch = axes[2].size
    call.pools_depth = not _is_unpooled(axes)
    if not call.pools_depth and _is_unpooled(axes + 1):
        call.axes[1] = unpooled(call.planes)
        call.planes, call.index_pitch = 1, 0
    _choose_tiles(&call, team)
    call.joins_rows = call.index_pitch == 0 and call.row_pitch == axes[2].outputs
    if is_double(x):
        _pool_tiles(doubles, &call, team.threads)
    else:
        _pool_tiles(floats, &call, team.threads)


cdef Index _tile_within(const Axis* axis, Index inputs) noexcept:
    """The longest even tile that spans at most `inputs`, or else just twice a window."""
    cdef Index tile = min(axis.outputs, LONGEST_TILE)
    inputs = max(inputs, 2 * reach(axis, 1))
    while reach(axis, tile) > inputs:
        tile = tile * 3 // 4
    return even_block(axis.outputs, tile)


cdef void _choose_tiles(TilePooling* call, Team team) except *:
    cdef const Axis* axes = call.axes
    cdef Index lanes = doubles.lanes if team.itemsize == 8 else floats.lanes
    call.tile[2] = min(axes[2].outputs, LONGEST_TILE)
    # Rows shorter than a vector are written in order, so each may spill into the next.
    call.row_pitch = round_up(call.tile[2], lanes) if call.tile[2] >= lanes else call.tile[2]
    cdef Index rows = 4 * TASK_WORK // reach(axes + 2, call.tile[2])
    call.tile[1] = _tile_within(axes + 1, min(rows, ROWS_BUDGET // call.row_pitch))
    call.tile[0] = _tile_within(axes, SLICES_BUDGET // (call.tile[1] * call.tile[2]))

    cdef Index i, work = 1
    for i in range(3):
        call.tiles[i] = ceil_div(axes[i].outputs, call.tile[i])
        work *= reach(axes + i, call.tile[i])
    call.planes_per_task = ceil_div(TASK_WORK, work)

    cdef Index row_space = reach(axes + 1, call.tile[1]) * call.row_pitch
    cdef Index depth = reach(axes, call.tile[0]) if call.pools_depth else 0
    cdef Index slice_space = depth * call.tile[1] * call.tile[2]
    cdef bint indexed = call.reduction == Reduction.Argmax
    call.rows = team.lanes(row_space, True)
    call.slices = team.lanes(slice_space, True) if call.pools_depth else call.rows
    call.row_indices = team.scratch(row_space) if indexed else call.rows
    call.slice_indices = team.scratch(slice_space) if indexed else call.slices


cdef void _pool_tiles(const PoolingLoops[real]* simd, TilePooling* call, int threads) noexcept:
    cdef Index task, tasks = ceil_div(call.planes, call.planes_per_task)
    tasks *= call.tiles[0] * call.tiles[1] * call.tiles[2]
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="guided"):
        _pool_task(simd, call, task)


cdef void _pool_task(const PoolingLoops[real]* simd, TilePooling* call, Index task) noexcept nogil:
    cdef Span spans[3][LONGEST_TILE]
    cdef Tile tile
    cdef Index i, plane
    for i in range(2, -1, -1):
        tile.outputs[i] = take_block(&task, call.tile[i], call.axes[i].outputs)
        if i == 1 and call.joins_rows:
            tile.inputs[i] = tile.outputs[i]
            _find_windows(&UNPOOLED, Span(0, 1), spans[i], tile.windows + i)
        else:
            tile.inputs[i] = _find_windows(call.axes + i, tile.outputs[i], spans[i],
                                           tile.windows + i)
    cdef Span planes = block_of(task, call.planes_per_task, call.planes)
    for plane in range(planes.start, planes.start + planes.count):
        _pool_tile(simd, call, &tile, plane)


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
    const PoolingLoops[real]* simd, TilePooling* call, Tile* tile, Index plane
) noexcept nogil:
    cdef const Axis* axes = call.axes
    cdef Index height = tile.outputs[1].count, width = tile.outputs[2].count
    cdef Index y_pitch = axes[2].outputs, y_slice = axes[1].outputs * y_pitch
    cdef Index out = (plane * axes[0].outputs + tile.outputs[0].start) * y_slice
    out += tile.outputs[1].start * y_pitch + tile.outputs[2].start
    cdef real* y = <real*>call.y + out
    cdef real* argmax = <real*>call.argmax + out if call.argmax else y

    cdef const real* x = <const real*>call.x + plane * axes[0].size * axes[1].size * axes[2].size
    cdef real* rows = <real*>mine(call.rows)
    cdef real* row_indices = <real*>mine(call.row_indices)
    cdef real* slices = <real*>mine(call.slices) if call.pools_depth else y
    cdef real* slice_indices = <real*>mine(call.slice_indices) if call.pools_depth else argmax
    cdef Index z, row, area = height * width
    for z in range(tile.inputs[0].count):
        row = (tile.inputs[0].start + z) * axes[1].size + tile.inputs[1].start
        simd.pool_columns(call.reduction, tile.windows[2],
                          tile.inputs[1].count, tile.inputs[2].count,
                          x + row * axes[2].size + tile.inputs[2].start, axes[2].size, call.bounds,
                          row * call.index_pitch + tile.inputs[2].start, call.index_pitch,
                          rows, row_indices, call.row_pitch)
        simd.pool_rows(call.reduction, tile.windows[1], area if call.joins_rows else width, rows,
                       row_indices, call.row_pitch, <real>(1 if call.pools_depth else call.divisor),
                       slices + z * area, slice_indices + z * area,
                       width if call.pools_depth else y_pitch)
    if not call.pools_depth:
        return
    if width == y_pitch:
        height, width = 1, area
    for row in range(height):
        simd.pool_rows(call.reduction, tile.windows[0], width,
                       slices + row * width, slice_indices + row * width, area, <real>call.divisor,
                       y + row * y_pitch, argmax + row * y_pitch, y_slice)
