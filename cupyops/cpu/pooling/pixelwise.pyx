"""Floating-point pooling of channels-last arrays in place, with vectors across the channels.

A small window is reduced at once. One that overlaps its neighbours much, or is large, is reduced
along x, then y, then z, through rings that hold the latest rows and slices.
"""

from cython.parallel cimport prange
from numpy cimport PyArray_ITEMSIZE, PyArray_SIZE, import_array

from cupyops.cpu.pooling.axes cimport SPREADING, most_taps, window_at
from cupyops.cpu.pooling.divisors cimport factor_of, list_factors
from cupyops.cpu.pooling.loops cimport PixelRow, Pixels, PixelWindows, doubles, floats
from cupyops.cpu.runtime.boundary cimport data, is_double
from cupyops.cpu.runtime.counting cimport (
    ceil_div,
    even_block,
    round_up,
    skewed,
    stop_of,
    take_block,
)
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Span

import_array()

cdef enum:
    LONGEST_TILE = 512  # outputs along x
    MOST_ROWS = 4096  # that are reduced together
    MOST_DIRECT_TAPS = 32  # more would be too many streams for the first cache
    TASK_WORK = 1 << 16  # elements that pay for a tile's tables
    ROW_RING_BYTES = 1 << 16
    SLICE_RING_BYTES = 3 << 16
    NARROWEST_BLOCK = 16  # channels, which fill the widest vector
    LEAD_BYTES = 2048  # how far along a row to prefetch


cdef struct Ring:
    Scratch values, indices
    Index slots, pitch


cdef struct PixelPooling:
    Reduction reduction
    Axis axes[3]
    const Divisors* divisors
    Pixels x, y
    bint is_double, separates, pools_depth
    Index batch, channels, block
    Index tile[3]
    Index row_pitch  # in the rings
    Ring rows, slices
    Scratch window_rows


cdef struct Tile:
    Index image
    Span channels
    Span outputs[3]
    Span spans[LONGEST_TILE]
    Span single_pixels[LONGEST_TILE]  # the spans of the passes along y and z
    double divisors[LONGEST_TILE]
    PixelRow* window_rows


cdef Index window_size(const Axis* axes) noexcept:
    """Bound the number of inputs in one window."""
    return most_taps(axes) * most_taps(axes + 1) * most_taps(axes + 2)


cdef bint _separates(const Axis* axes) noexcept:
    """Say whether to take one axis at a time. Each pass costs its taps, and a store."""
    cdef Index depth = most_taps(axes), height = most_taps(axes + 1)
    if depth * height == 1 or max(axes[0].dilation, axes[1].dilation, axes[2].dilation) > 1:
        return False
    cdef double cost = (most_taps(axes + 2) + 1.0) * axes[1].size / axes[1].outputs + height + 1
    cost = cost * axes[0].size / axes[0].outputs + (depth + 1 if depth > 1 else 0)
    return window_size(axes) > min(cost, <double>MOST_DIRECT_TAPS)


cdef Index _most_rows(const Axis* axes, bint separates) noexcept:
    cdef Index depth = most_taps(axes), height = most_taps(axes + 1)
    return max(depth, height) if separates else depth * height


cdef bint suits(const Axis* axes) noexcept:
    """Say whether the windows have few enough rows to list."""
    return _most_rows(axes, _separates(axes)) <= MOST_ROWS


cdef void pool(
    Reduction reduction, const Axis* axes, const Divisors* divisors, ndarray x, ndarray x_indices,
    ndarray y, ndarray y_indices,
) except *:
    """Pool `x` into `y`. All are dense (N, *spatial, C), and float16 may stand for float32.

    `divisors` may be NULL. A sum with `x_indices` takes only the values whose index names its own
    pixel.
    """
    cdef Team team = team_for(PyArray_SIZE(x) + PyArray_SIZE(y), x)
    cdef PixelPooling call
    call.reduction, call.divisors, call.is_double = reduction, divisors, is_double(x)
    call.axes[0], call.axes[1], call.axes[2] = axes[0], axes[1], axes[2]
    call.batch, call.channels = x.shape[0], x.shape[x.ndim - 1]
    call.x, call.y = _pixels_of(x, x_indices), _pixels_of(y, y_indices)
    call.separates = x_indices is None and _separates(axes)
    call.pools_depth = most_taps(axes) > 1 or axes[0].kind == SPREADING
    team.itemsize = sizeof(double) if call.is_double else sizeof(float)
    if call.separates:
        _choose_ring_tiles(&call, team.itemsize)
    else:
        _choose_direct_tiles(&call)
    _share_out(&call, team)
    if call.separates:
        _make_rings(&call, team)
    cdef Index table_bytes = _most_rows(axes, call.separates) * sizeof(PixelRow)
    call.window_rows = team.scratch(table_bytes // team.itemsize)
    cdef Index task
    cdef int threads = team.threads
    for task in prange(_count_tasks(&call), nogil=True, num_threads=threads, schedule="guided"):
        _pool_task(&call, task)


cdef Pixels _pixels_of(ndarray values, ndarray indices) noexcept:
    cdef Index channels = values.shape[values.ndim - 1], itemsize = PyArray_ITEMSIZE(values)
    return Pixels(data(values), data(indices), itemsize == 2, PyArray_SIZE(values), 0, channels,
                  round_up(LEAD_BYTES // itemsize, channels))


cdef void _choose_direct_tiles(PixelPooling* call) noexcept:
    cdef const Axis* axes = call.axes
    cdef Index i, work = call.channels
    call.block = call.channels
    for i in range(2, -1, -1):
        work *= ceil_div(axes[i].size, axes[i].outputs)
    for i in range(2, -1, -1):
        call.tile[i] = even_block(axes[i].outputs, LONGEST_TILE if i == 2 else TASK_WORK // work)
        work *= call.tile[i]


cdef void _choose_ring_tiles(PixelPooling* call, Index itemsize) noexcept:
    """Keep as many channels together as leave room for a tile twice as wide as its halo."""
    cdef const Axis* axes = call.axes
    cdef Index room = ROW_RING_BYTES // itemsize // most_taps(axes + 1)
    if call.pools_depth:  # narrow rows leave room for tall slices, whose halo is computed twice
        room //= 4
    cdef Index width = min(axes[2].outputs, 2 * most_taps(axes + 2))
    call.block = _channel_block(call.channels, max(room // width, 2 * NARROWEST_BLOCK))
    call.tile[2] = even_block(axes[2].outputs, min(room // call.block, LONGEST_TILE))
    call.tile[0], call.tile[1] = 1, axes[1].outputs
    if call.pools_depth:
        room = SLICE_RING_BYTES // itemsize // (most_taps(axes) * call.tile[2] * call.block)
        call.tile[0] = axes[0].outputs
        call.tile[1] = even_block(axes[1].outputs, max(room, most_taps(axes + 1)))


cdef Index _channel_block(Index channels, Index most) noexcept:
    return min(round_up(even_block(channels, most), NARROWEST_BLOCK), channels)


cdef Index _count_tasks(PixelPooling* call) noexcept nogil:
    cdef Index i, tasks = call.batch * ceil_div(call.channels, call.block)
    for i in range(3):
        tasks *= ceil_div(call.axes[i].outputs, call.tile[i])
    return tasks


cdef void _share_out(PixelPooling* call, Team team) noexcept:
    """Cut the tiles until every thread is busy. No window's order of taps depends on them."""
    cdef Index i, pieces = team.pieces(_count_tasks(call), team.threads)
    if pieces == 1:
        return
    for i in range(3):
        if call.tile[i] >= pieces * (most_taps(call.axes + i) if call.separates else 1):
            call.tile[i] = ceil_div(call.tile[i], pieces)
            return
    call.block = _channel_block(call.channels, ceil_div(call.block, pieces))


cdef void _make_rings(PixelPooling* call, Team team) except *:
    call.row_pitch = skewed(call.tile[2] * call.block)
    call.rows = _ring(call, team, most_taps(call.axes + 1), call.row_pitch)
    if call.pools_depth:
        call.slices = _ring(call, team, most_taps(call.axes), skewed(call.tile[1] * call.row_pitch))
    # The next row of a tile is the next to be read or written.
    call.x.ahead = max(call.x.ahead, call.axes[2].size * call.channels)
    call.y.ahead = max(call.y.ahead, call.axes[2].outputs * call.channels)


cdef Ring _ring(PixelPooling* call, Team team, Index slots, Index pitch) except *:
    cdef bint strays = (call.channels - 1) % call.block + 1 < NARROWEST_BLOCK
    cdef Ring ring = Ring(team.lanes(slots * pitch, strays), Scratch(NULL, 0, False), slots, pitch)
    if call.reduction == Reduction.Argmax:
        ring.indices = team.scratch(slots * pitch)
    return ring


cdef void _pool_task(PixelPooling* call, Index task) noexcept nogil:
    cdef Tile tile
    cdef Index i
    tile.channels = take_block(&task, call.block, call.channels)
    for i in range(2, -1, -1):
        tile.outputs[i] = take_block(&task, call.tile[i], call.axes[i].outputs)
    tile.image, tile.window_rows = task, <PixelRow*>mine(call.window_rows)
    for i in range(tile.outputs[2].count):
        tile.spans[i] = window_at(call.axes + 2, tile.outputs[2].start + i)
        tile.single_pixels[i] = Span(i, 1)
    if call.divisors:
        list_factors(call.divisors.along + 2, tile.outputs[2], 1, &tile.divisors[0])
    if call.separates:
        _pool_separately(call, &tile)
    else:
        _pool_directly(call, &tile)


cdef void _pool_directly(PixelPooling* call, Tile* tile) noexcept nogil:
    cdef const Axis* axes = call.axes
    cdef Index z, y, i, j
    cdef Span depth, rows
    cdef PixelWindows windows = _windows_in_input(call, tile)
    for z in range(tile.outputs[0].start, stop_of(tile.outputs[0])):
        depth = window_at(axes, z)
        for y in range(tile.outputs[1].start, stop_of(tile.outputs[1])):
            rows = window_at(axes + 1, y)
            for i in range(depth.count):
                for j in range(rows.count):
                    tile.window_rows[i * rows.count + j] = _input_row(
                        call, depth.start + i * axes[0].dilation, rows.start + j * axes[1].dilation
                    )
            windows.row_count = depth.count * rows.count
            _finish_row(call, tile, windows, _input(call, tile), z, y)


cdef void _pool_separately(PixelPooling* call, Tile* tile) noexcept nogil:
    cdef Index z, y, i, done = 0
    cdef Span depth
    cdef Pixels slices
    cdef PixelWindows windows
    for z in range(tile.outputs[0].start, stop_of(tile.outputs[0])):
        depth = window_at(call.axes, z)
        if not call.pools_depth:
            _pool_slice(call, tile, depth.start, z)
            continue
        for i in range(max(done, depth.start), stop_of(depth)):
            _pool_slice(call, tile, i, z)
            done = i + 1
        slices, windows = _slot(&call.slices, tile, 0), _windows_in_ring(&call.slices, tile, depth)
        for y in range(tile.outputs[1].start, stop_of(tile.outputs[1])):
            _finish_row(call, tile, windows, slices, z, y)
            slices.first += call.row_pitch


cdef void _pool_slice(PixelPooling* call, Tile* tile, Index source, Index z) noexcept nogil:
    """Pool a slice of the input along x and y: into its ring, or else into slice `z` of results."""
    cdef Index y, i, done = 0
    cdef Span rows
    cdef PixelWindows windows
    cdef Pixels target
    for y in range(tile.outputs[1].start, stop_of(tile.outputs[1])):
        rows = window_at(call.axes + 1, y)
        for i in range(max(done, rows.start), stop_of(rows)):
            tile.window_rows[0], done = _input_row(call, source, i), i + 1
            _pool_row(call, tile, _windows_in_input(call, tile), _input(call, tile),
                      _slot(&call.rows, tile, i))
        windows = _windows_in_ring(&call.rows, tile, rows)
        if call.pools_depth:
            target = _slot(&call.slices, tile, source)
            target.first += (y - tile.outputs[1].start) * call.row_pitch
            _pool_row(call, tile, windows, _slot(&call.rows, tile, 0), target)
        else:
            _finish_row(call, tile, windows, _slot(&call.rows, tile, 0), z, y)


cdef inline void _finish_row(
    PixelPooling* call, Tile* tile, PixelWindows windows, Pixels source, Index z, Index y
) noexcept nogil:
    cdef const Axis* axes = call.axes
    cdef Pixels target = call.y
    cdef Index pixels = axes[0].outputs * axes[1].outputs * axes[2].outputs
    windows.first_index = (z * axes[1].outputs + y) * axes[2].outputs + tile.outputs[2].start
    target.first = (tile.image * pixels + windows.first_index) * call.channels + tile.channels.start
    if call.divisors:
        windows.divisors = &tile.divisors[0]
        windows.divisor = factor_of(call.divisors.along, z) * factor_of(call.divisors.along + 1, y)
    _pool_row(call, tile, windows, source, target)


cdef inline void _pool_row(
    PixelPooling* call, Tile* tile, PixelWindows windows, Pixels source, Pixels target
) noexcept nogil:
    if call.is_double:
        doubles.pool_pixels(call.reduction, windows, tile.channels.count, source, target)
    else:
        floats.pool_pixels(call.reduction, windows, tile.channels.count, source, target)


cdef inline Pixels _input(PixelPooling* call, Tile* tile) noexcept nogil:
    cdef Pixels image = call.x
    image.first = tile.image * call.axes[0].size * call.axes[1].size * call.axes[2].size
    image.first = image.first * call.channels + tile.channels.start
    return image


cdef inline PixelRow _input_row(PixelPooling* call, Index z, Index y) noexcept nogil:
    cdef Index index = (z * call.axes[1].size + y) * call.axes[2].size
    return PixelRow(index * call.channels, index)


cdef inline PixelWindows _windows_in_input(PixelPooling* call, Tile* tile) noexcept nogil:
    return PixelWindows(tile.outputs[2].count, &tile.spans[0], call.axes[2].dilation,
                        tile.window_rows, 1, NULL, 1, 0)


cdef inline Pixels _slot(const Ring* ring, Tile* tile, Index number) noexcept nogil:
    cdef Pixels row = Pixels(mine(ring.values), NULL, False, ring.slots * ring.pitch,
                             number % ring.slots * ring.pitch, tile.channels.count, 0)
    if ring.indices.base:
        row.indices = mine(ring.indices)
    return row


cdef inline PixelWindows _windows_in_ring(const Ring* ring, Tile* tile, Span window) noexcept nogil:
    cdef Index i, slot = window.start % ring.slots
    for i in range(window.count):
        tile.window_rows[i] = PixelRow(slot * ring.pitch, 0)
        slot = slot + 1 if slot + 1 < ring.slots else 0
    return PixelWindows(tile.outputs[2].count, &tile.single_pixels[0], 1, tile.window_rows,
                        window.count, NULL, 1, 0)
