"""Pooling of any arrays in cache-sized tiles: along x, then y, then z.

An array that the loops cannot use as it is goes through a thread's scratch, a few rows at a time.
"""

from cython.parallel cimport prange
from libc.string cimport memmove
from numpy cimport PyArray_ISFLOAT, PyArray_ITEMSIZE, PyArray_NBYTES, PyArray_SIZE, import_array

from cupyops.cpu.pooling.axes cimport (
    SLIDING,
    Axis,
    is_unpooled,
    is_whole,
    reach,
    unpooled,
    window_at,
)
from cupyops.cpu.pooling.divisors cimport factor_of, list_factors
from cupyops.cpu.pooling.jobs cimport inputs_of, outputs_of
from cupyops.cpu.pooling.indices cimport Axes
from cupyops.cpu.pooling.loops cimport Sheet, Line, Reduction, Windows
from cupyops.cpu.pooling.tiling cimport (
    COLUMNS,
    LINES,
    MARGIN,
    TASK_WORK,
    UNPOOLED,
    Buffer,
    Tiling,
    choose_methods,
    choose_tiles,
)
from cupyops.cpu.pooling.views cimport Area, View, describe, is_lanes, read, write
from cupyops.cpu.runtime.boundary cimport bounds_of
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, round_up, take_block
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Bounds, Index, Rectangle, Span

import_array()

cdef enum:
    TASKS_PER_THREAD = 8
    FEW_PARTS = 4  # these save less by sharing rows than planes do by sharing tables
    LEAST_ROOM = 1 << 24  # bytes, for all the threads' scratch

cdef Span FIRST_ROW = Span(0, 1)


cdef struct TilePooling:
    Job job
    Tiling plan
    View x, x_indices, y, y_indices
    Bounds bounds
    bint has_indices  # whether the inputs bring their own
    bint joins_rows  # whether the y pass only copies, and may take a tile as one row
    Index planes, planes_per_task
    Index index_pitch  # between rows; 0 where the rows are really planes
    double divisor  # of every sum, in its last pass
    Scratch scratch


cdef struct Tile:
    char* scratch
    Span outputs[3]
    Span inputs[3]
    Windows windows[3]
    Line line
    const View* x  # the input, or its brick
    Index kept  # the first inputs along the outer axis, which the last part has pooled already


cdef void pool(
    const Job* job, ndarray x, ndarray x_indices, ndarray y, ndarray y_indices
) except *:
    """Pool a non-empty `x` into `y`. An Argmax gives positions in `x`, or else `x_indices`."""
    cdef Team team = team_for(PyArray_SIZE(x) + PyArray_SIZE(y), x)
    cdef TilePooling call
    call.job, call.bounds, call.has_indices = job[0], bounds_of(x), x_indices is not None
    call.planes, call.index_pitch = PyArray_SIZE(x) // inputs_of(job), job.axes[2].size
    call.divisor = 1 if job.divides_inputs else job.divisors.common or 1
    describe(x, &call.x)
    describe(y, &call.y)
    if x_indices is not None:
        describe(x_indices, &call.x_indices)
    if y_indices is not None:
        describe(y_indices, &call.y_indices)
    _plan(&call, x, team.threads)

    cdef Index i, task, tasks = ceil_div(call.planes, call.planes_per_task)
    for i in range(3):
        tasks *= ceil_div(call.job.axes[i].outputs, call.plan.tile[i])
    cdef Index room = max(LEAST_ROOM, max(PyArray_NBYTES(x), PyArray_NBYTES(y)) // 12)
    cdef int threads = min(team.threads, tasks, max(room // call.plan.bytes, 2))
    team.threads, team.itemsize = threads, 1
    call.scratch = team.lanes(call.plan.bytes, PyArray_ISFLOAT(x))
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="guided"):
        _pool_task(&call, task)


cdef void _plan(TilePooling* call, ndarray x, Index threads) noexcept:
    cdef Job* job = &call.job
    cdef Tiling* plan = &call.plan
    choose_methods(job, x, call.has_indices, plan)
    if not plan.pools_depth and job.axes[1].size == 1 and is_whole(job.axes + 1):
        job.axes[1] = unpooled(call.planes)
        call.planes, call.index_pitch = 1, 0
    plan.stages_inputs = job.divides_inputs or not is_lanes(&call.x, plan.simd)
    plan.stages_results = not is_lanes(&call.y, plan.simd) or (
        job.reduction == Reduction.Argmax and not is_lanes(&call.y_indices, plan.index_simd)
    )
    plan.is_transposed = _lies_along(call, plan.outer)
    choose_tiles(job, 2 if PyArray_ISFLOAT(x) else PyArray_ITEMSIZE(x), plan)
    cdef Index width = job.axes[2].outputs * job.channels
    call.joins_rows = call.index_pitch == 0 and plan.rows.pitch == width == plan.results.pitch
    if _can_skip_x(call):
        plan.method = UNPOOLED
    _deal_tasks(call, threads)


cdef bint _lies_along(const TilePooling* call, Index axis) noexcept:
    """Say whether the input's elements are neighbours in memory along an axis, and not along x."""
    cdef const Axis* axes = &call.job.axes[0]
    cdef Index loop, inner = 1, wanted = axes[2].size * (axes[1].size if axis == 0 else 1)
    for loop in range(call.x.axes.count if call.job.channels == 1 and axes[axis].size > 1 else 0):
        if inner == wanted:
            return 0 < 4 * abs(call.x.axes.step[loop]) < abs(call.x.axes.step[0])
        inner *= call.x.axes.size[loop]
    return False


cdef bint _can_skip_x(const TilePooling* call) noexcept:
    cdef const Axis* axis = call.job.axes + 2
    cdef const Tiling* plan = &call.plan
    if plan.stages_inputs or call.job.reduction == Reduction.Argmax or call.joins_rows:
        return False
    # No vector may be read past a row's end.
    cdef Index shortest = ((axis.outputs - 1) % plan.tile[2] + 1) * call.job.channels
    return is_unpooled(axis) and not plan.sweeps[1] and shortest >= plan.simd.lanes


cdef void _deal_tasks(TilePooling* call, Index threads) noexcept:
    """Put small planes together, and let a task walk on where that leaves enough of them."""
    cdef const Axis* axes = &call.job.axes[0]
    cdef Tiling* plan = &call.plan
    cdef Index i, inputs = 1, outputs = 1, tiles = call.planes
    for i in range(3):
        inputs, outputs = inputs * reach(axes + i, plan.tile[i]), outputs * plan.tile[i]
        tiles *= ceil_div(axes[i].outputs, plan.tile[i])
    call.planes_per_task = ceil_div(TASK_WORK, max(inputs, outputs) * call.job.channels)
    cdef const Axes* stored = &call.x.axes
    if stored.count > 1 and stored.size[1] <= 4 and 0 < stored.step[1] < stored.step[0]:
        # Planes that share their cache lines, as a photograph's colours do, go together.
        call.planes_per_task = round_up(call.planes_per_task, stored.size[1])
    elif not plan.sweeps[plan.outer] and axes[plan.outer].outputs > FEW_PARTS * plan.part:
        i = max(tiles // (TASKS_PER_THREAD * threads), 1)
        plan.tile[plan.outer] = min(i * plan.part, axes[plan.outer].outputs)
    if plan.part < plan.tile[plan.outer]:
        call.planes_per_task = 1


cdef void _pool_task(TilePooling* call, Index task) noexcept nogil:
    cdef Tile tile
    cdef Index i, plane, outer = call.plan.outer
    tile.scratch = <char*>mine(call.scratch)
    for i in range(2, -1, -1):
        tile.outputs[i] = take_block(&task, call.plan.tile[i], call.job.axes[i].outputs)
        if i != outer:
            _find_inputs(call, &tile, i)
    cdef Span planes = block_of(task, call.planes_per_task, call.planes)
    cdef Span outputs = tile.outputs[outer], held = Span(0, 0)
    for i in range(ceil_div(outputs.count, call.plan.part)):
        tile.outputs[outer] = block_of(i, call.plan.part, outputs.count)
        tile.outputs[outer].start += outputs.start
        _find_inputs(call, &tile, outer)
        _keep_shared_inputs(call, &tile, held)
        if not call.job.divisors.common:
            _list_factors(call, &tile)
        for plane in range(planes.start, planes.start + planes.count):
            _pool_tile(call, &tile, plane)
        held = tile.inputs[outer]


cdef void _find_inputs(const TilePooling* call, Tile* tile, Index axis) noexcept nogil:
    if axis == 2 and call.plan.method == UNPOOLED:
        tile.inputs[2] = tile.outputs[2]
    elif axis == 2 and call.plan.method == LINES:
        _find_line(call, tile)
    elif axis == 1 and call.joins_rows:
        tile.inputs[1], tile.windows[1] = tile.outputs[1], Windows(1, &FIRST_ROW, 1, 1, 1, 0)
    else:
        tile.inputs[axis] = _find_windows(call.job.axes + axis, tile.outputs[axis],
                                          <Span*>(tile.scratch + call.plan.spans[axis]),
                                          tile.windows + axis)


cdef void _keep_shared_inputs(const TilePooling* call, Tile* tile, Span held) noexcept nogil:
    """Move to the front those of the `held` rows or slices with which this part begins."""
    cdef Span wanted = tile.inputs[call.plan.outer]
    cdef Index passed = wanted.start - held.start
    tile.kept = min(held.count - passed, wanted.count) if 0 <= passed < held.count else 0
    if not tile.kept or call.plan.method == UNPOOLED and not call.plan.pools_depth:
        return
    cdef Sheet pooled = _sheet(tile, call.plan.slices if call.plan.pools_depth else call.plan.rows)
    if call.plan.pools_depth:
        pooled.pitch = tile.outputs[1].count * tile.outputs[2].count * call.job.channels
    cdef Sheet shared = _moved(call, pooled, passed * pooled.pitch)
    cdef Index size = tile.kept * pooled.pitch * call.plan.simd.itemsize
    memmove(pooled.values, shared.values, size)
    if call.job.reduction == Reduction.Argmax:
        memmove(pooled.indices, shared.indices, size)


cdef Span _find_windows(
    const Axis* axis, Span outputs, Span* spans, Windows* windows
) noexcept nogil:
    """Describe a tile's windows, relative to the inputs that they span, and return those."""
    cdef Index i, stride = axis.stride if axis.kind == SLIDING else 0, kernel = axis.kernel
    cdef Index start = outputs.start * stride - axis.before, first = start
    cdef Index stop = start + (outputs.count - 1) * stride + (kernel - 1) * axis.dilation + 1
    if stride and first >= 0 and stop <= axis.size:
        for i in range(outputs.count):
            spans[i] = Span(i * stride, kernel)
    else:
        first, stop = axis.size, 0
        for i in range(outputs.count):
            spans[i] = window_at(axis, outputs.start + i)
            if spans[i].count:
                first = min(first, spans[i].start)
                stop = max(stop, spans[i].start + (spans[i].count - 1) * axis.dilation + 1)
        first = min(first, stop)
        for i in range(outputs.count):
            spans[i].start = spans[i].start - first if spans[i].count else 0
    windows[0] = Windows(outputs.count, spans, axis.dilation, kernel, stride, start - first)
    return Span(first, stop - first)


cdef void _find_line(const TilePooling* call, Tile* tile) noexcept nogil:
    """Place a tile's inputs along x in their padded rows."""
    cdef const Axis* axis = call.job.axes + 2
    cdef Index stride = axis.stride if axis.kind == SLIDING else 1, spread = axis.stride // stride
    cdef Index first = tile.outputs[2].start * stride - axis.before, channels = call.job.channels
    cdef Index last = first + (tile.outputs[2].count - 1) * stride
    last += (axis.kernel - 1) * axis.dilation
    cdef Index skip = (first % spread + spread) % spread, origin = (first - skip) // spread
    cdef Index start = max(origin, 0), stop = min(ceil_div(last + 1, spread), axis.size)
    tile.inputs[2] = Span(start, stop - start) if start < stop else Span(0, 0)
    cdef Span filled = Span((start - origin) * channels, (stop - start) * channels)
    tile.line = Line(axis.kernel, axis.dilation * channels, stride, skip, spread,
                     filled if start < stop else Span(0, 0))


cdef void _list_factors(const TilePooling* call, Tile* tile) noexcept nogil:
    cdef const Job* job = &call.job
    cdef const Span* windows = &tile.inputs[0] if job.divides_inputs else &tile.outputs[0]
    cdef char* columns = tile.scratch + call.plan.column_factors
    list_factors(job.divisors.along + 1, windows[1], 1,
                 <double*>(tile.scratch + call.plan.row_factors))
    if call.plan.simd.itemsize == sizeof(double):
        list_factors(job.divisors.along + 2, windows[2], job.channels, <double*>columns)
    else:
        list_factors(job.divisors.along + 2, windows[2], job.channels, <float*>columns)


cdef void _divide(
    const TilePooling* call, Tile* tile, Index z, Span rows, Index width, Sheet sheet
) noexcept nogil:
    if call.job.divisors.common:
        call.plan.simd.divide(rows.count, width, sheet, call.job.divisors.common, NULL, NULL)
        return
    call.plan.simd.divide(rows.count, width, sheet, factor_of(call.job.divisors.along, z),
                          <double*>(tile.scratch + call.plan.row_factors) + rows.start,
                          tile.scratch + call.plan.column_factors)


cdef void _pool_tile(const TilePooling* call, Tile* tile, Index plane) noexcept nogil:
    cdef const Axis* axes = &call.job.axes[0]
    cdef const Tiling* plan = &call.plan
    cdef Index z, height = tile.outputs[1].count, width = tile.outputs[2].count * call.job.channels
    cdef Index pitch = axes[2].outputs * call.job.channels, leap = axes[1].outputs * pitch
    cdef Area stored = Area(plane * outputs_of(&call.job), height, width, pitch)
    stored.first += tile.outputs[0].start * leap + tile.outputs[1].start * pitch
    stored.first += tile.outputs[2].start * call.job.channels

    cdef Sheet results = _sheet(tile, plan.results), slices = _sheet(tile, plan.slices)
    cdef Index results_leap = height * width
    results.pitch = slices.pitch = width
    if not plan.stages_results:
        results = Sheet(call.y.origin.first, call.y.origin.first, pitch)
        if call.job.reduction == Reduction.Argmax:
            results.indices = call.y_indices.origin.first
        results, results_leap = _moved(call, results, stored.first), leap

    cdef View brick
    tile.x = _read_brick(call, tile, plane, &brick) if plan.is_transposed else &call.x
    if plan.pools_depth:
        for z in range(tile.kept, tile.inputs[0].count):
            _pool_slice(call, tile, plane, z, 1, _moved(call, slices, z * height * width))
        _pool_depth(call, tile, slices, results, results_leap)
    else:
        _pool_slice(call, tile, plane, 0, call.divisor, results)

    for z in range(tile.outputs[0].start, tile.outputs[0].start + tile.outputs[0].count):
        if not call.job.divides_inputs and not call.job.divisors.common:
            _divide(call, tile, z, Span(0, height), width, results)
        if plan.stages_results:
            write(plan.simd, &call.y, stored, results.values, width)
            if call.job.reduction == Reduction.Argmax:
                write(plan.index_simd, &call.y_indices, stored, results.indices, width)
        results, stored.first = _moved(call, results, results_leap), stored.first + leap


cdef const View* _read_brick(
    const TilePooling* call, Tile* tile, Index plane, View* brick
) noexcept nogil:
    """Transpose all of a tile's new inputs at once, and give a view that stands for the input."""
    cdef const Axis* axes = &call.job.axes[0]
    cdef const Tiling* plan = &call.plan
    cdef Index i, itemsize = plan.simd.itemsize, inner = 1 - plan.outer
    cdef Index leap[2]
    cdef Index pitch[2]
    leap[0], leap[1] = axes[1].size * axes[2].size, axes[2].size
    pitch[0], pitch[1] = tile.inputs[1].count * tile.inputs[2].count, tile.inputs[2].count
    cdef Index z = plane * axes[0].size + tile.inputs[0].start, y = tile.inputs[1].start
    cdef Area area = Area(z * leap[0] + y * leap[1] + tile.inputs[2].start,
                          tile.inputs[plan.outer].count - tile.kept, pitch[1], leap[plan.outer])
    area.first += tile.kept * area.pitch
    cdef char* lanes = tile.scratch + plan.brick
    for i in range(tile.inputs[inner].count):
        read(plan.simd, &call.x, area,
             lanes + (i * pitch[inner] + tile.kept * pitch[plan.outer]) * itemsize,
             pitch[plan.outer])
        area.first += leap[inner]
    brick.origin = Rectangle(lanes, 0, itemsize, plan.simd.element, False)
    brick.offset = -(z * pitch[0] + y * pitch[1] + tile.inputs[2].start) * itemsize
    brick.axes.count, brick.axes.size[0], brick.axes.size[1] = 3, axes[2].size, axes[1].size
    brick.axes.size[2] = call.planes * axes[0].size
    brick.axes.step[0], brick.axes.step[1] = itemsize, pitch[1] * itemsize
    brick.axes.step[2] = pitch[0] * itemsize
    return brick


cdef void _pool_depth(
    const TilePooling* call, Tile* tile, Sheet slices, Sheet results, Index results_leap
) noexcept nogil:
    cdef Index row, height = tile.outputs[1].count, width = slices.pitch, pitch = results.pitch
    slices.pitch, results.pitch = height * width, results_leap
    if width == pitch and not call.plan.sweeps[0]:
        height, width = 1, height * width
    for row in range(height):
        call.plan.simd.pool_rows(call.job.reduction, tile.windows[0], width,
                                 _moved(call, slices, row * width), call.divisor,
                                 _moved(call, results, row * pitch), _running(call, tile, 0))


cdef void _pool_slice(
    const TilePooling* call, Tile* tile, Index plane, Index z, double divisor, Sheet results
) noexcept nogil:
    """Pool slice `z` of a tile's inputs along x and y."""
    cdef const Axis* axes = &call.job.axes[0]
    cdef const Tiling* plan = &call.plan
    cdef Index channels = call.job.channels, width = tile.outputs[2].count * channels
    cdef Index top = (tile.inputs[0].start + z) * axes[1].size + tile.inputs[1].start
    cdef Area inputs = Area(plane * inputs_of(&call.job), tile.inputs[1].count,
                            tile.inputs[2].count * channels, axes[2].size * channels)
    inputs.first += top * inputs.pitch + tile.inputs[2].start * channels

    cdef Sheet rows = _sheet(tile, plan.rows)
    cdef Span chunk = Span(0 if plan.pools_depth else tile.kept, 0)
    if plan.method == UNPOOLED:
        rows, chunk.start = _in_place(call, inputs), inputs.rows
    while chunk.start < inputs.rows:
        chunk.count = min(plan.chunk, inputs.rows - chunk.start)
        _pool_chunk(call, tile, _fetch(call, tile, inputs, z, chunk), chunk.count,
                    (top + chunk.start) * call.index_pitch + tile.inputs[2].start,
                    _moved(call, rows, chunk.start * rows.pitch))
        chunk.start += chunk.count
    if call.joins_rows:
        width *= tile.outputs[1].count
    plan.simd.pool_rows(call.job.reduction, tile.windows[1], width, rows, divisor, results,
                        _running(call, tile, 1))


cdef Sheet _fetch(
    const TilePooling* call, Tile* tile, Area inputs, Index z, Span chunk
) noexcept nogil:
    """Give some rows for the pass along x: in the input itself, or else on the stage."""
    cdef const Tiling* plan = &call.plan
    cdef Sheet stage = _sheet(tile, plan.stage)
    inputs.first, inputs.rows = inputs.first + chunk.start * inputs.pitch, chunk.count
    if plan.method == COLUMNS and not plan.stages_inputs:
        return _in_place(call, inputs)
    if plan.method == LINES:
        stage.pitch //= tile.line.spread
        stage = _moved(call, stage, tile.line.filled.start)
    else:
        stage.pitch = inputs.columns
    read(plan.simd, tile.x, inputs, stage.values, stage.pitch)
    if call.has_indices:
        read(plan.index_simd, &call.x_indices, inputs, stage.indices, stage.pitch)
    if call.job.divides_inputs:
        _divide(call, tile, tile.inputs[0].start + z, chunk, inputs.columns, stage)
    return stage


cdef void _pool_chunk(
    const TilePooling* call, Tile* tile, Sheet source, Index rows, Index first_index, Sheet pooled
) noexcept nogil:
    """Pool some rows along x."""
    cdef const Tiling* plan = &call.plan
    cdef Reduction reduction = call.job.reduction
    cdef Index row, channels = call.job.channels, pixels = tile.inputs[2].count
    cdef Bounds bounds = call.bounds
    if plan.method == COLUMNS:
        if plan.stages_inputs:
            bounds.begin = source.values - MARGIN
            bounds.end = _moved(call, source, rows * source.pitch).values + MARGIN
        plan.simd.pool_columns(reduction, tile.windows[2], rows, pixels, source, bounds,
                               first_index, call.index_pitch, pooled)
        return
    if reduction == Reduction.Argmax and not call.has_indices:
        plan.simd.number(rows, pixels, channels, first_index, call.index_pitch, source)
    if plan.method == LINES:
        plan.simd.pool_lines(reduction, tile.line, rows, tile.outputs[2].count * channels,
                             _moved(call, source, -tile.line.filled.start), _sheet(tile, plan.work),
                             tile.scratch + plan.running, pooled)
        return
    for row in range(rows):
        plan.simd.pool_rows(reduction, tile.windows[2], channels,
                            _pixels_of(call, source, row), 1, _pixels_of(call, pooled, row),
                            _running(call, tile, 2))


cdef inline Sheet _pixels_of(const TilePooling* call, Sheet sheet, Index row) noexcept nogil:
    sheet = _moved(call, sheet, row * sheet.pitch)
    sheet.pitch = call.job.channels
    return sheet


cdef inline Sheet _in_place(const TilePooling* call, Area area) noexcept nogil:
    return _moved(call, Sheet(call.x.origin.first, call.x.origin.first, area.pitch), area.first)


cdef inline Sheet _sheet(const Tile* tile, Buffer buffer) noexcept nogil:
    return Sheet(tile.scratch + buffer.values, tile.scratch + buffer.indices, buffer.pitch)


cdef inline Sheet _moved(const TilePooling* call, Sheet sheet, Index elements) noexcept nogil:
    cdef Index size = elements * call.plan.simd.itemsize
    return Sheet(sheet.values + size, sheet.indices + size, sheet.pitch)


cdef inline char* _running(const TilePooling* call, const Tile* tile, Index axis) noexcept nogil:
    return tile.scratch + call.plan.running if call.plan.sweeps[axis] else NULL
