"""Convolution of any shape, with vectors along the pixels.

Each tile's inputs are copied into a patch in which every tap reads consecutive cells. The loops
then take the patch, and the weights as they are. A product shares each input among several filters.
Where a group has too few for that, a stencil shares it among several rows instead.
"""

from cupyops.cpu.convolution import steps, tiling

cimport cython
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
    in_weights,
    read_dimensions,
    results_of,
    tile_count,
    work_of,
)
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, Stencil, doubles, floats
from cupyops.cpu.convolution.patches cimport PatchLayout, copy_inputs, read_layout
from cupyops.cpu.convolution.phases cimport Phase, all_steps, read_phases, steps_of_slice
from cupyops.cpu.convolution.walk cimport walk
from cupyops.cpu.runtime.boundary cimport advanced
from cupyops.cpu.runtime.channels_last cimport Region, clear
from cupyops.cpu.runtime.counting cimport ceil_div, even_block, round_up, skewed, take_digit, volume
from cupyops.cpu.runtime.partials cimport total
from cupyops.cpu.runtime.team cimport Team, mine, team_for
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, Steps, real

import_array()

cdef enum:
    FILTER_BLOCK = 192
    STENCIL_OVERRUN = 7 * 2  # rows read past the last output: the rest of a band of 8, at stride 2


cdef struct Run:
    # One loop's worth of outputs: consecutive pixels for a product, or a slice for a stencil.
    Index length
    Steps steps
    Index in_patch, in_outputs


cdef struct Outputs:
    # Where a tile's outputs lie: in their planes, or else in dense scratch space.
    void* first
    Index filter_pitch, slice_pitch, row_pitch


@cython.final
cdef class Plan:
    """The tiles and steps of one correlation."""

    cdef Dimensions dims
    cdef PatchLayout layout
    cdef Index group_block, channel_block, phase_pitch
    cdef bint stencil
    cdef bint joins_rows, joins_slices  # in one run
    cdef bint in_place  # whether a run is also consecutive in the output array
    cdef list tables
    cdef vector[Phase] phases

    def __init__(self, correlation, tiles, Index lanes, bint stencil=False):
        self.stencil = stencil
        self.dims, self.layout = read_dimensions(correlation, tiles), read_layout(tiles, lanes)
        self.joins_rows = stencil or tiles.joins_rows(correlation)
        self.joins_slices = not stencil and tiles.joins_slices(correlation)
        self.layout.pads_depth = self.joins_slices
        self.in_place = tiles.images == 1 and correlation.phases == 1
        self.group_block = tiling.group_block(correlation, tiles)
        self.channel_block = tiling.channel_block(correlation, tiles)
        self.phase_pitch = skewed(tiles.pixels)
        self.tables = steps.phase_steps(correlation, tiles, self.channel_block,
                                        self.layout.channel_pitch, by_columns=self.stencil)
        read_phases(self.tables, &self.phases)

    def correlate(self, ndarray x, ndarray w, ndarray bias, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Dimensions* dims = &self.dims
        cdef Team team = team_for(4 * work_of(dims), x)
        cdef Index most = max(FILTER_BLOCK // volume(dims.phases), 16)
        cdef Index shares = ceil_div(dims.filters, most)
        shares *= team.pieces(dims.groups * tile_count(dims) * shares,
                              dims.filters // shares // 16)
        cdef Job job = forward_job(dims, self.sizes(ceil_div(dims.filters, shares)), x, w,
                                   bias, y)
        self.run(team, &job)

    def weight_grad(self, ndarray x, ndarray gy, tuple shape):
        """Give the gradient of the weights, which have this shape."""
        assert not self.stencil, "a stencil has no weight gradient"
        cdef BlockSize sizes = self.sizes(even_block(self.dims.filters, 128))
        cdef Job job
        partials = start_weight_grad(&job, &self.dims, sizes, x, gy, shape)
        self.run(team_for(4 * work_of(&self.dims), x), &job)
        return total(partials)

    cdef BlockSize sizes(self, Index filters) noexcept:
        filters = min(round_up(filters, 4), self.dims.filters)
        return BlockSize(self.group_block, self.channel_block, filters, 1)

    cdef void run(self, Team team, Job* job) except *:
        cdef Index inputs = self.group_block * self.channel_block * self.layout.channel_pitch
        cdef Index outputs = self.group_block * job.sizes.filters * self.phases.size()
        inputs += self.stencil * STENCIL_OVERRUN * self.layout.shape[2]
        job.inputs = team.lanes(inputs, True)
        job.outputs = team.scratch(0 if self.in_place else outputs * self.phase_pitch)
        if team.itemsize == sizeof(double):
            walk[double](doubles, <void*>self, job, team.threads, _visit[double])
        else:
            walk[float](floats, <void*>self, job, team.threads, _visit[float])

    cdef inline Index run_count(self, Tile* tile) noexcept nogil:
        if self.joins_slices:
            return 1
        return tile.outputs[0].count * (1 if self.joins_rows else tile.outputs[1].count)

    cdef Run run_at(self, Block* block, Index z, Phase* phase, Outputs* outputs) noexcept nogil:
        cdef const Span* spans = block.tile.outputs
        cdef Index y = 0 if self.joins_rows else take_digit(&z, spans[1].count)
        cdef bint partial = block.channels.count < self.channel_block
        cdef Run run
        run.length = spans[2].count * (spans[1].count if self.joins_rows else 1)
        if self.joins_slices:
            run.length *= spans[0].count * block.tile.images.count
            run.steps = all_steps(phase, partial)
        else:
            run.steps = steps_of_slice(phase, partial, self.dims.axes, spans[0].start + z)
        run.in_patch = z * self.layout.pitch[0] + y * self.layout.pitch[1]
        run.in_outputs = z * outputs.slice_pitch + y * outputs.row_pitch
        return run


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
    cdef real* patch = copy_inputs(simd, job, &plan.layout, block)
    cdef real* w = <real*>job.w + first_weight(job, block)
    cdef Span planes = planes_out(job, block)
    cdef real* bias = advanced(<real*>job.bias, planes.start) if block.last else NULL
    cdef real* y = <real*>job.y + in_target(job.dims, block.tile.images.start, planes.start)
    cdef Outputs outputs = _outputs_of(plan, job, &block.tile, y)
    cdef Index g, filters = block.filters.count
    for g in range(block.groups.count):
        _multiply(simd, plan, block, w + in_weights(job.dims, g, 0, 0),
                  patch + g * block.channels.count * plan.layout.channel_pitch,
                  advanced(bias, g * filters), &outputs,
                  <real*>outputs.first + g * filters * outputs.filter_pitch, ahead)
    if block.last and not plan.in_place:
        _store_outputs(simd, plan, &block.tile, planes.count, &outputs, y)


cdef void _multiply(
    const ConvolutionLoops[real]* simd, Plan plan, Block* block, real* w, real* patch, real* bias,
    Outputs* outputs, real* y, Ahead* ahead,
) noexcept nogil:
    cdef Index i, p, m, filter_pitch = plan.dims.filter_pitch
    cdef Phase* phase
    cdef Run run
    cdef Stencil stencil
    cdef real* out
    for i in range(plan.run_count(&block.tile)):
        for p in range(<Index>plan.phases.size()):
            phase = &plan.phases[p]
            run = plan.run_at(block, i, phase, outputs)
            out = y + p * plan.phase_pitch + run.in_outputs
            if not plan.stencil:
                simd.product(block.filters.count, run.length, run.steps, w, filter_pitch,
                             patch + run.in_patch, out, outputs.filter_pitch, bias, not block.first,
                             ahead)
                continue
            stencil = Stencil(block.tile.outputs[1].count, block.tile.outputs[2].count,
                              plan.layout.spacing[1], run.steps, phase.rows, phase.row_step,
                              plan.layout.shape[2], outputs.row_pitch)
            for m in range(block.filters.count):
                simd.stencil(stencil, w + m * filter_pitch, patch + run.in_patch,
                             out + m * outputs.filter_pitch, bias[m] if bias else 0,
                             not block.first, ahead)


cdef void _sum_weight_block(
    const ConvolutionLoops[real]* simd, Plan plan, Job* job, Block* block, Ahead* ahead
) noexcept nogil:
    cdef Dimensions* dims = job.dims
    cdef real* patch = copy_inputs(simd, job, &plan.layout, block)
    cdef real* gw = <real*>job.w + first_weight(job, block)
    cdef Span planes = planes_out(job, block)
    cdef real* gy = <real*>job.y + in_target(dims, block.tile.images.start, planes.start)
    cdef Outputs outputs = _outputs_of(plan, job, &block.tile, gy)
    cdef Index i, g
    for i in range(planes.count if block.first else 0):
        clear(gw + i * dims.filter_pitch, block.channels.count * dims.channel_pitch)
    for i in range(0 if plan.in_place else block.tile.images.count):  # each is whole in the tile
        simd.interleave(planes.count, volume(dims.tile), 1, gy + in_target(dims, i, 0),
                        volume(dims.tile), 0, <real*>outputs.first + i * volume(dims.tile),
                        outputs.filter_pitch)
    cdef Index filters = block.filters.count
    cdef Run run
    for g in range(block.groups.count):
        for i in range(plan.run_count(&block.tile)):
            run = plan.run_at(block, i, &plan.phases[0], &outputs)
            simd.dots(filters, run.length, run.steps,
                      <real*>outputs.first + g * filters * outputs.filter_pitch + run.in_outputs,
                      outputs.filter_pitch,
                      patch + g * block.channels.count * plan.layout.channel_pitch + run.in_patch,
                      gw + in_weights(dims, g, 0, 0), dims.filter_pitch, ahead)


cdef inline Outputs _outputs_of(Plan plan, Job* job, Tile* tile, real* planes) noexcept nogil:
    cdef const Index* size = plan.dims.tile
    if not plan.in_place:
        return Outputs(mine(job.outputs), plan.phases.size() * plan.phase_pitch,
                       size[1] * size[2], size[2])
    size = plan.dims.target_size
    planes += (tile.outputs[0].start * size[1] + tile.outputs[1].start) * size[2]
    return Outputs(planes + tile.outputs[2].start, volume(size), size[1] * size[2], size[2])


cdef void _store_outputs(
    const ConvolutionLoops[real]* simd, Plan plan, Tile* tile, Index filters, Outputs* outputs,
    real* planes,
) noexcept nogil:
    """Weave a tile's phases together, into their planes."""
    cdef Dimensions* dims = &plan.dims
    cdef const Index* size = dims.target_size
    cdef const Index* phases = dims.phases
    cdef Region results = results_of(dims, tile)
    cdef Index image, m, z, y, row, dense
    cdef Index slices = min(results.z.count, size[0] - results.z.start)
    cdef Index rows = min(results.y.count, size[1] - results.y.start)
    cdef Index columns = min(results.x.count, size[2] - results.x.start)
    cdef real* source
    for image in range(tile.images.count):
        source = <real*>outputs.first + image * volume(dims.tile)
        if plan.phases.size() == 1:  # each image is whole in the tile
            simd.interleave(filters, volume(size), 1, source, outputs.filter_pitch, 0,
                            planes + in_target(dims, image, 0), volume(size))
            continue
        for z in range(slices):
            for y in range(min(phases[1], rows)):
                dense = (z % phases[0] * phases[1] + y) * phases[2] * plan.phase_pitch
                dense += z // phases[0] * outputs.slice_pitch
                row = ((results.z.start + z) * size[1] + results.y.start + y) * size[2]
                for m in range(filters):
                    simd.interleave(ceil_div(rows - y, phases[1]), columns, phases[2],
                                    source + m * outputs.filter_pitch + dense, outputs.row_pitch,
                                    plan.phase_pitch,
                                    planes + in_target(dims, image, m) + row + results.x.start,
                                    phases[1] * size[2])
