"""Convolution with vectors across the filters, where a group has enough of them.

Inputs are read one at a time, so no stride, dilation or shape of plane leaves a lane idle. Weights
and outputs go channels-last, a block at a time. The weight gradient is the same product, with the
tables of pixels and of terms exchanged.
"""

from cupyops.cpu.convolution import steps, tiling

cimport cython
from libc.string cimport memcpy
from libcpp.vector cimport vector
from numpy cimport import_array, ndarray

from cupyops.cpu.convolution.blocks cimport (
    Block,
    BlockSize,
    Job,
    first_weight,
    forward_job,
    planes_out,
    start_weight_grad,
)
from cupyops.cpu.convolution.dimensions cimport (
    Dimensions,
    Tile,
    in_target,
    read_dimensions,
    results_of,
    tile_count,
    work_of,
)
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, doubles, floats
from cupyops.cpu.convolution.patches cimport PatchLayout, copy_inputs, read_layout
from cupyops.cpu.convolution.phases cimport Phase, read_phases, steps_of_slice
from cupyops.cpu.convolution.walk cimport walk
from cupyops.cpu.runtime.channels_last cimport Region, clear, load_pixels, pixels_in, store_pixels
from cupyops.cpu.runtime.counting cimport ceil_div, even_block, round_up, volume
from cupyops.cpu.runtime.partials cimport total
from cupyops.cpu.runtime.team cimport Team, mine, team_for
from cupyops.cpu.simd.loops cimport Ahead, Index, Row, RowList, Span, Step, Steps, real

import_array()

cdef enum:
    MOST_FILTERS = 64  # in a panel
    SUMS_BUDGET = 1 << 16  # the elements that a task adds to, which stay in the second-level cache


@cython.final
cdef class Plan:
    """The tiles and steps of one correlation."""

    cdef Dimensions dims
    cdef PatchLayout layout
    cdef Index lanes
    cdef Index channel_block, panel  # the channels and the filters in one product
    cdef Index weights_pitch, outputs_pitch  # between panels
    cdef list tables
    cdef vector[Phase] phases

    def __init__(self, correlation, tiles, Index lanes):
        self.dims, self.layout = read_dimensions(correlation, tiles), read_layout(tiles, lanes)
        self.lanes, self.channel_block = lanes, tiling.channel_block(correlation, tiles)
        widest = min(floats.panel // floats.lanes * lanes, MOST_FILTERS)
        self.panel = round_up(even_block(correlation.filters, widest), lanes)
        self.weights_pitch = self.channel_block * correlation.kernel_size * self.panel
        self.outputs_pitch = tiles.pixels * correlation.phases * self.panel

        packed = correlation._replace(channel_pitch=correlation.kernel_size)
        self.tables = steps.phase_steps(packed, tiles, self.channel_block,
                                        self.layout.channel_pitch)
        for phase in self.tables:
            for table in phase.tables:  # the input comes first here, and a weight is a whole row
                table[:] = table[:, ::-1] * [1, self.panel]
        read_phases(self.tables, &self.phases)

    def correlate(self, ndarray x, ndarray w, ndarray bias, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Dimensions* dims = &self.dims
        cdef Team team = team_for(work_of(dims), x)
        cdef Index panels = ceil_div(dims.filters, self.panel)
        cdef Index shares = ceil_div(panels, max(SUMS_BUDGET // self.outputs_pitch, 1))
        shares *= team.pieces(dims.groups * tile_count(dims) * shares, panels // shares)
        cdef Job job = forward_job(dims, self.sizes(ceil_div(panels, shares)), x, w, bias, y)
        self.run(team, &job, 1, job.sizes.panels)

    def weight_grad(self, ndarray x, ndarray gy, tuple shape):
        """Give the gradient of the weights, which have this shape."""
        cdef Index panels = even_block(ceil_div(self.dims.filters, self.panel),
                                       SUMS_BUDGET // self.weights_pitch)
        cdef Job job
        partials = start_weight_grad(&job, &self.dims, self.sizes(panels), x, gy, shape)
        self.run(team_for(work_of(&self.dims), x), &job, panels, 1)
        return total(partials)

    cdef BlockSize sizes(self, Index panels) noexcept:
        return BlockSize(1, self.channel_block, self.panel, panels)

    cdef void run(self, Team team, Job* job, Index weight_panels, Index output_panels) except *:
        job.inputs = team.scratch(self.channel_block * self.layout.channel_pitch)
        cdef bint idle = self.dims.filters % self.lanes
        job.weights = team.lanes(weight_panels * self.weights_pitch, idle and not job.chunks)
        job.outputs = team.lanes(output_panels * self.outputs_pitch, idle and job.chunks)
        cdef Index pixels = self.dims.images * self.dims.tile[1] * self.dims.tile[2]
        job.tables = team.scratch(pixels * sizeof(Step) // team.itemsize)
        if team.itemsize == sizeof(double):
            walk[double](doubles, <void*>self, job, team.threads, _visit[double])
        else:
            walk[float](floats, <void*>self, job, team.threads, _visit[float])

    cdef Steps list_pixels(self, Tile* tile, Step* pixels) noexcept nogil:
        """Say where each output of a tile's first slices lies in the patch and in the results."""
        cdef Region results = results_of(&self.dims, tile)
        cdef const Index* phases = self.dims.phases
        cdef Index image, y, x, cell, result, count = 0
        for image in range(tile.images.count):
            for y in range(tile.outputs[1].count):
                cell = image * volume(self.layout.shape) + y * self.layout.pitch[1]
                result = image * pixels_in(results) + y * phases[1] * results.x.count
                for x in range(tile.outputs[2].count):
                    pixels[count] = Step(cell + x * self.layout.pitch[2],
                                         (result + x * phases[2]) * self.panel)
                    count += 1
        return Steps(pixels, count)


cdef void _visit(
    const ConvolutionLoops[real]* simd, void* plan, Job* job, Block* block, Ahead* ahead
) noexcept nogil:
    if job.chunks:
        _sum_weight_block(simd, <Plan>plan, job, block, ahead)
    else:
        _correlate_block(simd, <Plan>plan, job, block, ahead)


cdef void _correlate_block(
    const ConvolutionLoops[real]* simd, Plan plan, Job* job, Block* block, Ahead* ahead
) noexcept nogil:
    cdef Dimensions* dims = job.dims
    cdef real* patch = _patch_of(simd, plan, job, block)
    cdef real* weights = _pack_weights(simd, plan, job, block)
    cdef real* outputs = <real*>mine(job.outputs) + block.panel * plan.outputs_pitch
    cdef real bias[MOST_FILTERS]
    clear(&bias[0], plan.panel)
    if job.bias:
        memcpy(bias, <real*>job.bias + planes_out(job, block).start,
               block.filters.count * sizeof(real))

    cdef Steps terms, pixels = plan.list_pixels(&block.tile, <Step*>mine(job.tables))
    cdef Region results = results_of(dims, &block.tile)
    cdef Span slices = block.tile.outputs[0]
    cdef Index z, i, result
    cdef Phase* phase
    for z in range(slices.count):
        for i in range(<Index>plan.phases.size()):
            phase = &plan.phases[i]
            terms = steps_of_slice(phase, block.channels.count < plan.channel_block, dims.axes,
                                   slices.start + z)
            result = (z * dims.phases[0] + phase.place[0]) * results.y.count + phase.place[1]
            result = result * results.x.count + phase.place[2]
            simd.listed_product(_as_rows(pixels), round_up(block.filters.count, simd.lanes), terms,
                                patch + z * plan.layout.pitch[0], weights,
                                outputs + result * plan.panel, &bias[0] if block.last else NULL,
                                not block.first, ahead)
    if block.last:
        _move_outputs(simd, plan, job, block, outputs)


cdef void _sum_weight_block(
    const ConvolutionLoops[real]* simd, Plan plan, Job* job, Block* block, Ahead* ahead
) noexcept nogil:
    cdef real* patch = _patch_of(simd, plan, job, block)
    cdef real* sums = <real*>mine(job.weights) + block.panel * plan.weights_pitch
    cdef real* gy = <real*>mine(job.outputs)
    _move_outputs(simd, plan, job, block, gy)
    if block.first:
        clear(sums, plan.weights_pitch)

    cdef Steps terms, pixels = plan.list_pixels(&block.tile, <Step*>mine(job.tables))
    cdef const Span* outputs = block.tile.outputs
    cdef Index z
    for z in range(outputs[0].count):
        terms = steps_of_slice(&plan.phases[0], block.channels.count < plan.channel_block,
                               job.dims.axes, outputs[0].start + z)
        simd.listed_product(_as_rows(terms), round_up(block.filters.count, simd.lanes), pixels,
                            patch + z * plan.layout.pitch[0],
                            gy + z * outputs[1].count * outputs[2].count * plan.panel, sums, NULL,
                            True, ahead)
    if block.last:
        simd.transpose(block.channels.count * job.dims.kernel_size, block.filters.count, sums,
                       plan.panel, <real*>job.w + first_weight(job, block),
                       job.dims.filter_pitch)


cdef inline RowList _as_rows(Steps table) noexcept nogil:
    """Make rows of a product's steps, for the product that gives its right factor's gradient."""
    return RowList(<const Row*>table.at, table.count)


cdef inline real* _patch_of(
    const ConvolutionLoops[real]* simd, Plan plan, Job* job, Block* block
) noexcept nogil:
    """The first panel copies the inputs for all."""
    return <real*>mine(job.inputs) if block.panel else copy_inputs(simd, job, &plan.layout, block)


cdef real* _pack_weights(
    const ConvolutionLoops[real]* simd, Plan plan, Job* job, Block* block
) noexcept nogil:
    """Give each tap of each channel a row of filters."""
    cdef Dimensions* dims = job.dims
    cdef const real* w = <real*>job.w + first_weight(job, block)
    cdef real* packed = <real*>mine(job.weights)
    cdef Index c, channels = block.channels.count, filters = block.filters.count
    cdef Index taps = dims.kernel_size
    if dims.channel_pitch == taps:
        simd.transpose(filters, channels * taps, w, dims.filter_pitch, packed, plan.panel)
    elif taps == 1:
        simd.interleave(channels, filters, 1, w, dims.channel_pitch, 0, packed, plan.panel)
    else:
        for c in range(channels):
            simd.transpose(filters, taps, w + c * dims.channel_pitch, taps,
                           packed + c * taps * plan.panel, plan.panel)
    return packed


cdef void _move_outputs(
    const ConvolutionLoops[real]* simd, Plan plan, Job* job, Block* block, real* pixels
) noexcept nogil:
    """Store a block's results in their planes, or for the weight gradient, load them from there."""
    cdef Dimensions* dims = job.dims
    cdef Region results = results_of(dims, &block.tile)
    cdef Span images = block.tile.images, filters = planes_out(job, block)
    cdef Index image
    cdef real* planes
    for image in range(images.start, images.start + images.count):
        planes = <real*>job.y + in_target(dims, image, filters.start)
        if job.chunks:
            load_pixels(simd, planes, dims.target_size, filters.count, results, pixels,
                        plan.panel)
        else:
            store_pixels(simd, pixels, plan.panel, filters.count, results, planes,
                         dims.target_size)
        pixels += pixels_in(results) * plan.panel
