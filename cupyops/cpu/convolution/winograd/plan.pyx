"""3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

Taps in depth count as further channels. Each task takes the same tiles of several slices, which
share their transformed inputs. It transforms them and the filters just before it uses them, so
nothing larger than the caches is ever built. Then the outputs that the transforms cannot give
accurately are computed again; see winograd/mending.pxd.
"""

import math

cimport cython
from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, import_array, ndarray

from cupyops.cpu.convolution.dimensions cimport (
    Axis,
    Dimensions,
    in_source,
    in_target,
    in_weights,
    read_dimensions,
)
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, doubles, floats
from cupyops.cpu.convolution.winograd.limits cimport Limits, limits_of
from cupyops.cpu.convolution.winograd.mending cimport mend_outputs, survey_pixels
from cupyops.cpu.convolution.winograd.operands cimport Operands, TapOrder
from cupyops.cpu.runtime.boundary cimport advanced, data, is_double
from cupyops.cpu.runtime.channels_last cimport Region, clear, load_pixels, store_pixels
from cupyops.cpu.runtime.counting cimport (
    block_of,
    ceil_div,
    even_block,
    round_up,
    share_of,
    skewed,
    steps_inside,
    take_block,
    take_digit,
)
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Index, Span, Step, Steps, real

import_array()

cdef enum:
    POINTS = 36
    TILE_BLOCK = 64  # tiles in one task; the filters' transform is repeated for each
    SHARING = 8  # slices in one task, where they share inputs
    STRIP = 16  # tiles along a row that are copied at once
    CHANNEL_BLOCK = 64  # filter channels that are transformed at once
    FILTER_RUN = 8  # filter channels that are transposed at once


def suits(correlation):
    """Say whether the shape allows the method, and the channels pay for the transforms."""
    z, y, x = correlation.axes
    if correlation.phases > 1 or correlation.kernel_size != 9 * z.taps or correlation.channels < 16:
        return False
    if any([(a.taps, a.stride, a.dilation) != (3, 1, 1) for a in (y, x)]):
        return False
    # Costs in multiply-adds per channel and filter.
    slices = correlation.batch * z.outputs
    tiles = slices * math.ceil(y.outputs / 4) * math.ceil(x.outputs / 4)
    per_tile = POINTS + 400 / correlation.filters + 400 / correlation.channels
    cost = tiles * per_tile + 250 * math.ceil(tiles / <double>TILE_BLOCK)
    return cost < 0.9 * 9 * slices * y.outputs * x.outputs


cdef struct Job:
    Dimensions* dims
    Operands operands
    Index tiles  # in one slice of all the images
    Index tile_block, slice_block, channel_block
    Index panel, pieces  # the filters in one product, and the tasks that share a block's panels
    # The transformed inputs are [point][panel][slot][tile]. Slice z's tap is in slot z + tap * hop.
    Index hop, panel_tiles
    Index input_pitch, filter_pitch, output_pitch  # between points
    const Step* steps
    Scratch pixels, inputs, filters, outputs


cdef struct Strip:
    Index image, y, x, tiles


@cython.final
cdef class Plan:
    """One correlation, and the direct plan that serves it where the filters are unfit."""

    cdef Dimensions dims
    cdef TapOrder taps
    cdef object fallback

    def __init__(self, correlation, fallback):
        self.dims, self.fallback = read_dimensions(correlation, None), fallback
        z, y, x = [axis.phases[0].weights for axis in correlation.axes]
        self.taps = TapOrder(z.start + y.start + x.start, z.step, x.step)

    def correlate(self, ndarray x, ndarray w, ndarray bias, ndarray y):
        """Write this correlation's outputs into `y`, and give the share of tiles that fell back."""
        cdef Dimensions* dims = &self.dims
        cdef Operands operands = Operands(
            dims, self.taps, ceil_div(dims.axes[1].outputs, 4),
            ceil_div(dims.axes[2].outputs, 4), data(x), data(w), data(bias), data(y),
        )
        cdef Team team = team_for(PyArray_SIZE(y) * dims.channels / 4.0, x)
        cdef Limits limits
        if is_double(x):
            limits = limits_of(doubles, dims, <double*>operands.w, team)
        else:
            limits = limits_of(floats, dims, <float*>operands.w, team)
        if limits.spread == 0:
            self.fallback.correlate(x, w, bias, y)
            return 1.0
        if is_double(x):
            return _correlate(doubles, &operands, limits, team)
        return _correlate(floats, &operands, limits, team)


cdef double _correlate(
    const ConvolutionLoops[real]* simd, Operands* operands, Limits limits, Team team
) except -1:
    cdef real* magnitudes = survey_pixels(simd, operands.dims, <real*>operands.x, team)
    _correlate_tiles(simd, operands, team)
    return mend_outputs(simd, operands, limits, magnitudes, team)


cdef void _correlate_tiles(
    const ConvolutionLoops[real]* simd, Operands* operands, Team team
) except *:
    cdef Dimensions* dims = operands.dims
    cdef const Axis* axes = dims.axes
    cdef Job job
    job.dims, job.operands = dims, operands[0]
    job.tiles = dims.batch * operands.tiles_y * operands.tiles_x
    cdef bint shares = axes[0].taps > 1 and axes[0].stride == axes[0].dilation
    cdef Index sharing = min(axes[0].outputs, SHARING) if shares else 1
    job.tile_block = even_block(job.tiles, TILE_BLOCK // sharing)
    job.slice_block = even_block(axes[0].outputs, TILE_BLOCK // job.tile_block)
    job.hop = 1 if shares else job.slice_block
    job.panel = min(simd.panel, round_up(max(dims.channels, dims.filters), simd.lanes))
    job.channel_block = round_up(even_block(dims.channels, CHANNEL_BLOCK), job.panel)

    job.panel_tiles = (job.slice_block + (axes[0].taps - 1) * job.hop) * job.tile_block
    job.input_pitch = skewed(round_up(dims.channels, job.panel) * job.panel_tiles)
    job.filter_pitch = skewed(job.channel_block * job.panel)
    job.output_pitch = skewed(job.slice_block * job.tile_block * job.panel)
    cdef Step* steps = <Step*>team.shared(job.channel_block * sizeof(Step) // sizeof(real))
    cdef Index c
    for c in range(job.channel_block):
        steps[c] = Step((c - c % job.panel) * job.panel_tiles + c % job.panel, c * job.panel)
    job.steps = steps
    cdef bint idle = dims.channels % simd.lanes or dims.filters % simd.lanes
    job.pixels = team.lanes(max(6 * (4 * STRIP + 2), FILTER_RUN * 9) * job.panel, idle)
    job.inputs = team.scratch(POINTS * job.input_pitch)
    job.filters = team.scratch(POINTS * job.filter_pitch)
    job.outputs = team.scratch(POINTS * job.output_pitch)

    cdef Index task, blocks = dims.groups * ceil_div(job.tiles, job.tile_block)
    blocks *= ceil_div(axes[0].outputs, job.slice_block)
    job.pieces = team.pieces(blocks, ceil_div(dims.filters, job.panel))
    cdef Index tasks = blocks * job.pieces
    for task in prange(tasks, nogil=True, num_threads=team.threads, schedule="dynamic"):
        _correlate_block(simd, &job, task)


cdef void _correlate_block(const ConvolutionLoops[real]* simd, Job* job, Index task) noexcept nogil:
    cdef Dimensions* dims = job.dims
    cdef Span panels = share_of(take_digit(&task, job.pieces), job.pieces,
                                ceil_div(dims.filters, job.panel))
    cdef Span tiles = take_block(&task, job.tile_block, job.tiles)
    cdef const Axis* depth = dims.axes
    cdef Span filters, inside, slices = take_block(&task, job.slice_block, depth.outputs)
    cdef Index panel, tap, i, z, point, group = task, area = tiles.count * job.panel
    cdef real* inputs = <real*>mine(job.inputs)
    cdef real* outputs = <real*>mine(job.outputs)
    cdef Index filled = 0  # slots
    cdef bint fresh
    for tap in range(depth.taps):
        inside = _slices_inside(depth, slices, tap)
        for z in range(max(inside.start, filled - tap * job.hop), inside.start + inside.count):
            i = (slices.start + z) * depth.stride + tap * depth.dilation + depth.shift
            _transform_inputs(simd, job, group, tiles, i,
                              inputs + (z + tap * job.hop) * area)
            filled = z + tap * job.hop + 1

    for panel in range(panels.start, panels.start + panels.count):
        filters = block_of(panel, job.panel, dims.filters)
        # The middle tap usually serves every slice, so it goes first and need not add.
        inside = _slices_inside(depth, slices, depth.taps // 2)
        fresh = inside.count == slices.count
        for point in range(0 if fresh else POINTS):
            clear(outputs + point * job.output_pitch, slices.count * area)
        for i in range(depth.taps):
            tap = (i + depth.taps // 2) % depth.taps
            inside = _slices_inside(depth, slices, tap)
            if inside.count:
                _multiply(simd, job, group, filters, tap, inside.count * tiles.count,
                          inputs + (inside.start + tap * job.hop) * area,
                          outputs + inside.start * area, i > 0 or not fresh)
        for z in range(slices.count):
            _transform_outputs(simd, job, group, tiles, slices.start + z, filters,
                               outputs + z * area)


cdef inline Span _slices_inside(const Axis* depth, Span slices, Index tap) noexcept nogil:
    """Those of these output slices for which a tap reads the input and not its padding."""
    return steps_inside(slices.start * depth.stride + tap * depth.dilation + depth.shift,
                        depth.stride, slices.count, depth.size)


cdef void _multiply(
    const ConvolutionLoops[real]* simd, Job* job, Index group, Span filters, Index tap, Index tiles,
    real* inputs, real* outputs, bint accumulate,
) noexcept nogil:
    cdef real* weights = <real*>mine(job.filters)
    cdef Index block, point
    cdef Span channels
    for block in range(ceil_div(job.dims.channels, job.channel_block)):
        channels = block_of(block, job.channel_block, job.dims.channels)
        _transform_filters(simd, job, group, filters, channels, tap, weights)
        for point in range(POINTS):
            simd.product(
                tiles, round_up(filters.count, simd.lanes), Steps(job.steps, channels.count),
                inputs + channels.start * job.panel_tiles + point * job.input_pitch, job.panel,
                weights + point * job.filter_pitch, outputs + point * job.output_pitch, job.panel,
                NULL, accumulate or block > 0, NULL,
            )


cdef Strip _strip_at(Job* job, Index tile, Index most) noexcept nogil:
    """The tiles from this one on that lie in one row."""
    cdef Index across = job.operands.tiles_x, column = take_digit(&tile, across)
    cdef Index row = take_digit(&tile, job.operands.tiles_y)
    return Strip(tile, 4 * row, 4 * column, min(most, across - column, STRIP))


cdef void _transform_inputs(
    const ConvolutionLoops[real]* simd, Job* job, Index group, Span tiles, Index z, real* inputs
) noexcept nogil:
    cdef Dimensions* dims = job.dims
    cdef const Axis* axes = dims.axes
    cdef real* pixels = <real*>mine(job.pixels)
    cdef Index block, plane, done
    cdef Span channels
    cdef Strip strip
    cdef Region region
    for block in range(ceil_div(dims.channels, job.panel)):
        channels, done = block_of(block, job.panel, dims.channels), 0
        while done < tiles.count:
            strip = _strip_at(job, tiles.start + done, tiles.count - done)
            region = Region(
                Span(z, 1),
                Span(strip.y + axes[1].shift, 6),
                Span(strip.x + axes[2].shift, 4 * strip.tiles + 2),
            )
            plane = in_source(dims, strip.image, group * dims.channels + channels.start)
            load_pixels(simd, <const real*>job.operands.x + plane, dims.size, channels.count,
                        region, pixels, job.panel)
            simd.transform_inputs(strip.tiles, channels.count, pixels, job.panel,
                                  inputs + channels.start * job.panel_tiles + done * job.panel,
                                  job.panel, job.input_pitch)
            done += strip.tiles


cdef void _transform_filters(
    const ConvolutionLoops[real]* simd, Job* job, Index group, Span filters, Span channels,
    Index tap, real* weights,
) noexcept nogil:
    cdef Dimensions* dims = job.dims
    cdef const real* w = <const real*>job.operands.w
    w += in_weights(dims, group, filters.start, channels.start)
    cdef TapOrder order = job.operands.taps
    cdef Index first = order.first % 9
    w += order.first - first + tap * order.in_depth
    cdef real* taps = <real*>mine(job.pixels)
    cdef Index i, c, together = FILTER_RUN if dims.channel_pitch == 9 else 1
    cdef Span run
    for i in range(ceil_div(channels.count, together)):
        run = block_of(i, together, channels.count)
        simd.transpose(filters.count, 9 * run.count, w + run.start * dims.channel_pitch,
                       dims.filter_pitch, taps, job.panel)
        for c in range(run.count):
            simd.transform_filters(filters.count, taps + (9 * c + first) * job.panel,
                                   order.in_row * job.panel,
                                   weights + (run.start + c) * job.panel, job.filter_pitch)


cdef void _transform_outputs(
    const ConvolutionLoops[real]* simd, Job* job, Index group, Span tiles, Index z, Span filters,
    real* outputs,
) noexcept nogil:
    cdef Dimensions* dims = job.dims
    cdef Index plane, done = 0, first_filter = group * dims.filters + filters.start
    cdef const real* bias = advanced(<real*>job.operands.bias, first_filter)
    cdef real* pixels = <real*>mine(job.pixels)
    cdef Strip strip
    while done < tiles.count:
        strip = _strip_at(job, tiles.start + done, tiles.count - done)
        simd.transform_outputs(strip.tiles, filters.count, outputs + done * job.panel, job.panel,
                               job.output_pitch, bias, pixels)
        plane = in_target(dims, strip.image, first_filter)
        store_pixels(simd, pixels, job.panel, filters.count,
                     Region(Span(z, 1), Span(strip.y, 4), Span(strip.x, 4 * strip.tiles)),
                     <real*>job.operands.y + plane, dims.target_size)
        done += strip.tiles
