# Winograd's method proper: transform, multiply at each of the 36 points, and transform back.
#
# Taps in depth count as further channels. Each task takes the same tiles of several slices, which
# share their transformed inputs. It transforms them just before it uses them, so nothing larger
# than the caches is ever built.

from cython.parallel cimport prange

from cupyops.cpu.convolution.dimensions cimport Axis, Dimensions, in_source, in_target
from cupyops.cpu.convolution.images cimport Target, epilogue_at, load_inputs, store_outputs
from cupyops.cpu.convolution.loops cimport (
    IDENTITY,
    ConvolutionLoops,
    Epilogue,
    StripPixels,
    is_rectifier,
)
from cupyops.cpu.convolution.winograd.blocking cimport POINTS, Blocking
from cupyops.cpu.convolution.winograd.filters cimport (
    TRANSFORMED,
    FilterBlock,
    Filters,
    fetch_following,
    transformed,
)
from cupyops.cpu.convolution.winograd.operands cimport Operands
from cupyops.cpu.runtime.channels_last cimport Region, clear
from cupyops.cpu.runtime.counting cimport (
    block_of,
    ceil_div,
    round_up,
    share_of,
    steps_inside,
    take_block,
    take_digit,
)
from cupyops.cpu.runtime.team cimport Scratch, Team, mine
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, Step, Steps, real


cdef struct Products:
    Operands* operands
    Filters* weights
    Blocking* size
    const Step* steps
    Index pieces  # the tasks that share the filters of the same tiles
    Scratch pixels  # channels-last, on their way into or out of a transform
    Scratch inputs, filters, outputs  # transformed


cdef struct Strip:
    Index image, y, x, tiles


cdef inline void multiply_tiles(
    const ConvolutionLoops[real]* simd, Operands* operands, Filters* weights, const Step* steps,
    Team team,
) except *:
    cdef Dimensions* dims = operands.dims
    cdef Products call
    cdef Blocking* size = weights.size
    call.operands, call.weights, call.size, call.steps = operands, weights, size, steps
    cdef bint idle = dims.channels % simd.lanes or dims.filters % simd.lanes
    call.pixels = team.lanes(max(6 * (4 * size.strip + 2), 9 * size.transposed) * size.panel, idle)
    call.inputs = team.scratch(POINTS * size.input_pitch)
    call.filters = team.scratch(0 if weights.form == TRANSFORMED else POINTS * size.filter_pitch)
    call.outputs = team.scratch(POINTS * size.output_pitch)

    cdef Index blocks = dims.groups * ceil_div(size.all_tiles, size.tiles)
    blocks *= ceil_div(dims.axes[0].outputs, size.slices)
    call.pieces = team.pieces(blocks, ceil_div(dims.filters, size.panel))
    cdef Index task, tasks = blocks * call.pieces
    for task in prange(tasks, nogil=True, num_threads=team.threads, schedule="dynamic"):
        _multiply_task(simd, &call, task)


cdef inline void _multiply_task(
    const ConvolutionLoops[real]* simd, Products* call, Index task
) noexcept nogil:
    cdef Dimensions* dims = call.operands.dims
    cdef Blocking* size = call.size
    cdef Span panels = share_of(take_digit(&task, call.pieces), call.pieces,
                                ceil_div(dims.filters, size.panel))
    cdef Span tiles = take_block(&task, size.tiles, size.all_tiles)
    cdef const Axis* depth = dims.axes
    cdef Span filters, inside, slices = take_block(&task, size.slices, depth.outputs)
    cdef Index panel, tap, i, z, point, group = task, area = tiles.count * size.panel
    cdef real* inputs = <real*>mine(call.inputs)
    cdef real* outputs = <real*>mine(call.outputs)
    cdef Index filled = 0  # slots
    cdef bint fresh
    for tap in range(depth.taps):
        inside = _slices_inside(depth, slices, tap)
        for z in range(max(inside.start, filled - tap * size.hop), inside.start + inside.count):
            i = (slices.start + z) * depth.stride + tap * depth.dilation + depth.shift
            _transform_inputs(simd, call, group, tiles, i,
                              inputs + (z + tap * size.hop) * area)
            filled = z + tap * size.hop + 1

    for panel in range(panels.start, panels.start + panels.count):
        filters = block_of(panel, size.panel, dims.filters)
        # The middle tap usually serves every slice, so it goes first and need not add.
        inside = _slices_inside(depth, slices, depth.taps // 2)
        fresh = inside.count == slices.count
        for point in range(0 if fresh else POINTS):
            clear(outputs + point * size.output_pitch, slices.count * area)
        for i in range(depth.taps):
            tap = (i + depth.taps // 2) % depth.taps
            inside = _slices_inside(depth, slices, tap)
            if inside.count:
                _multiply_tap(simd, call, group, filters, tap, inside.count * tiles.count,
                              inputs + (inside.start + tap * size.hop) * area,
                              outputs + inside.start * area, i > 0 or not fresh)
        for z in range(slices.count):
            _transform_outputs(simd, call, group, tiles, slices.start + z, filters,
                               outputs + z * area)


cdef inline Span _slices_inside(const Axis* depth, Span slices, Index tap) noexcept nogil:
    """Those of these output slices for which a tap reads the input and not its padding."""
    return steps_inside(slices.start * depth.stride + tap * depth.dilation + depth.shift,
                        depth.stride, slices.count, depth.size)


cdef inline void _multiply_tap(
    const ConvolutionLoops[real]* simd, Products* call, Index group, Span filters, Index tap,
    Index tiles, real* inputs, real* outputs, bint accumulate,
) noexcept nogil:
    cdef Blocking* size = call.size
    cdef const real* weights
    cdef FilterBlock part
    cdef Ahead room
    cdef Ahead* ahead
    cdef Index block, point
    cdef Span channels
    for block in range(ceil_div(call.operands.dims.channels, size.channels)):
        channels = block_of(block, size.channels, call.operands.dims.channels)
        part = FilterBlock(group, tap, filters, channels)
        weights = transformed(simd, call.weights, part, <real*>mine(call.pixels),
                              <real*>mine(call.filters))
        ahead = fetch_following(&room, call.weights, part, tiles, sizeof(real))
        for point in range(POINTS):
            simd.product(tiles, round_up(filters.count, simd.lanes),
                         Steps(call.steps, channels.count),
                         inputs + channels.start * size.panel_tiles + point * size.input_pitch,
                         size.panel, weights + point * size.filter_pitch,
                         outputs + point * size.output_pitch, size.panel, NULL,
                         accumulate or block > 0, ahead)


cdef inline Strip _strip_at(Products* call, Index tile, Index most) noexcept nogil:
    """The tiles from this one on that lie in one row."""
    cdef Index across = call.operands.tiles_x, column = take_digit(&tile, across)
    cdef Index row = take_digit(&tile, call.operands.tiles_y)
    return Strip(tile, 4 * row, 4 * column, min(most, across - column, call.size.strip))


cdef inline void _transform_inputs(
    const ConvolutionLoops[real]* simd, Products* call, Index group, Span tiles, Index z,
    real* inputs,
) noexcept nogil:
    cdef Dimensions* dims = call.operands.dims
    cdef Blocking* size = call.size
    cdef const Axis* axes = dims.axes
    cdef bint in_place = dims.source.pixel > 1 and dims.channels % simd.lanes == 0
    cdef const real* x = <const real*>call.operands.x
    cdef real* buffer = <real*>mine(call.pixels)
    cdef Index block, done
    cdef Span channels, planes
    cdef Strip strip
    cdef Region region
    cdef StripPixels pixels
    for block in range(ceil_div(dims.channels, size.panel)):
        channels, done = block_of(block, size.panel, dims.channels), 0
        planes = Span(group * dims.channels + channels.start, channels.count)
        while done < tiles.count:
            strip = _strip_at(call, tiles.start + done, tiles.count - done)
            region = Region(
                Span(z, 1),
                Span(strip.y + axes[1].shift, 6),
                Span(strip.x + axes[2].shift, 4 * strip.tiles + 2),
            )
            if in_place:
                pixels = _in_image(region, dims.size, dims.source.pixel)
                pixels.origin += in_source(dims, strip.image, planes.start)
            else:
                load_inputs(simd, dims, x, strip.image, planes, region, buffer, size.panel)
                pixels = _in_buffer(region, size.panel)
            simd.transform_inputs(strip.tiles, channels.count, x if in_place else buffer, pixels,
                                  inputs + channels.start * size.panel_tiles + done * size.panel,
                                  size.panel, size.input_pitch)
            done += strip.tiles


cdef inline void _transform_outputs(
    const ConvolutionLoops[real]* simd, Products* call, Index group, Span tiles, Index z,
    Span filters, real* outputs,
) noexcept nogil:
    cdef Dimensions* dims = call.operands.dims
    cdef Blocking* size = call.size
    cdef Target* target = &call.operands.target
    cdef bint in_place = dims.target.pixel > 1 and filters.count % simd.lanes == 0
    cdef Span planes = Span(group * dims.filters + filters.start, filters.count)
    cdef real* buffer = <real*>mine(call.pixels)
    cdef Epilogue[real] last
    epilogue_at(target, planes.start, 0, &last)
    in_place &= is_rectifier(last.activation)
    if not in_place:
        last.residual = NULL
        last.activation.kind = IDENTITY
    cdef Index done = 0
    cdef Strip strip
    cdef Region region
    cdef StripPixels pixels
    while done < tiles.count:
        strip = _strip_at(call, tiles.start + done, tiles.count - done)
        region = Region(Span(z, 1), Span(strip.y, 4), Span(strip.x, 4 * strip.tiles))
        if in_place:
            pixels = _in_image(region, dims.target_size, dims.target.pixel)
            pixels.origin += in_target(dims, strip.image, planes.start)
        else:
            pixels = _in_buffer(region, size.panel)
        simd.transform_outputs(strip.tiles, filters.count, outputs + done * size.panel, size.panel,
                               size.output_pitch, last, <real*>target.y if in_place else buffer,
                               pixels)
        if not in_place:
            store_outputs(simd, dims, buffer, size.panel, strip.image, planes, region, target)
        done += strip.tiles


cdef inline StripPixels _in_image(Region region, const Index* size, Index pitch) noexcept nogil:
    cdef Index first = (region.z.start * size[1] + region.y.start) * size[2] + region.x.start
    return StripPixels(first * pitch, pitch, size[2] * pitch,
                       steps_inside(region.y.start, 1, region.y.count, size[1]),
                       steps_inside(region.x.start, 1, region.x.count, size[2]))


cdef inline StripPixels _in_buffer(Region region, Index pitch) noexcept nogil:
    cdef Index columns = region.x.count
    return StripPixels(0, pitch, columns * pitch, Span(0, region.y.count), Span(0, columns))
