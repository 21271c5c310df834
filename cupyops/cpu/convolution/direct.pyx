"""Convolution of any shape, with vectors along the pixels.

Each tile's inputs are copied into a patch in which every tap reads consecutive cells. The loops
then take the patch, and the weights as they are. A product shares each input among several filters.
Where a group has too few for that, a stencil shares it among several rows instead.
"""

from cupyops.cpu.convolution import steps, tiling

cimport cython
from numpy cimport import_array, ndarray

from cupyops.cpu.convolution.blocks cimport Block, BlockSize, first_weight, planes_out
from cupyops.cpu.convolution.dimensions cimport (
    Dimensions,
    Tile,
    in_target,
    in_weights,
    results_of,
    tile_count,
    work_of,
)
from cupyops.cpu.convolution.images cimport finish_planes, target_of
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, Stencil, doubles, floats
from cupyops.cpu.convolution.patches cimport PatchLayout, copy_inputs, read_layout
from cupyops.cpu.convolution.phases cimport Phase, all_steps, steps_of_slice
from cupyops.cpu.convolution.walk cimport Buffers, Forward, TiledPlan, WeightGrad
from cupyops.cpu.runtime.boundary cimport advanced
from cupyops.cpu.runtime.channels_last cimport Region, clear
from cupyops.cpu.runtime.counting cimport ceil_div, even_block, round_up, skewed, take_digit, volume
from cupyops.cpu.runtime.team cimport Team, mine, team_for
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, Steps, real

import_array()

cdef enum:
    FORWARD_FILTERS = 192  # in a block, counted once for each phase
    WEIGHT_GRAD_FILTERS = 128
    FEWEST_FILTERS = 16  # that are worth a patch of their own
    STENCIL_OVERRUN = 7 * 2  # rows read past the last output: the rest of a band of 8, at stride 2


cdef struct Run:
    Index length
    Steps steps
    Index in_patch, in_outputs


cdef struct Outputs:
    # Where a tile's outputs lie: in their planes, or else in dense scratch space.
    void* first
    Index filter_pitch, slice_pitch, row_pitch


@cython.final
cdef class Plan(TiledPlan):
    """The tiles and steps of one correlation."""

    cdef PatchLayout layout
    cdef Index group_block, channel_block, phase_pitch
    cdef bint stencil
    cdef bint joins_rows, joins_slices  # in one run
    cdef bint in_place  # whether a run is also consecutive in the output array

    def __init__(self, correlation, tiles, Index lanes, bint stencil=False):
        self.stencil, self.layout = stencil, read_layout(tiles, lanes)
        self.joins_rows = stencil or tiles.joins_rows(correlation)
        self.joins_slices = not stencil and tiles.joins_slices(correlation)
        self.layout.pads_depth = self.joins_slices
        self.in_place = tiles.images == 1 and correlation.phases == 1
        self.group_block = tiling.group_block(correlation, tiles)
        self.channel_block = tiling.channel_block(correlation, tiles)
        self.phase_pitch = skewed(tiles.pixels)
        weights = steps.in_weights(correlation, correlation.channel_pitch)
        inputs = steps.in_patch(correlation, tiles, self.layout.channel_pitch)
        tables = steps.phase_steps(correlation, self.channel_block, weights, inputs, stencil)
        super().__init__(correlation, tiles, tables)

    def pack(self, w):
        """Give the weights as they are, since the steps find them there."""
        return w

    def run(self, ndarray x, ndarray packed, ndarray bias, ndarray residual, activation, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Dimensions* dims = &self.dims
        cdef Team team = team_for(4 * work_of(dims), x)
        cdef Index most = max(FORWARD_FILTERS // volume(dims.phases), FEWEST_FILTERS)
        cdef Index shares = ceil_div(dims.filters, most)
        shares *= team.pieces(dims.groups * tile_count(dims) * shares,
                              dims.filters // shares // FEWEST_FILTERS)
        cdef BlockSize size = self.block_size(ceil_div(dims.filters, shares))
        cdef Buffers buffers
        self.allocate(&buffers, team, size)
        self.correlate(team, size, &buffers, x, packed, target_of(bias, residual, activation, y), y)

    def weight_grad(self, ndarray x, ndarray gy, ndarray gw):
        """Write the gradient of the weights into `gw`."""
        assert not self.stencil, "a stencil has no weight gradient"
        cdef Team team = team_for(4 * work_of(&self.dims), x)
        cdef BlockSize size = self.block_size(even_block(self.dims.filters, WEIGHT_GRAD_FILTERS))
        cdef Buffers buffers
        self.allocate(&buffers, team, size)
        self.sum_weights(team, size, &buffers, x, gy, gw)

    cdef BlockSize block_size(self, Index filters) noexcept:
        filters = min(round_up(filters, 4), self.dims.filters)
        return BlockSize(self.group_block, self.channel_block, filters, 1)

    cdef void allocate(self, Buffers* buffers, Team team, BlockSize size) except *:
        cdef Index overrun = self.stencil * STENCIL_OVERRUN * self.layout.shape[2]
        cdef Index cells = size.groups * size.channels * self.layout.channel_pitch
        buffers.patch = team.lanes(cells + overrun, True)
        cdef Index planes = size.groups * size.filters * self.phases.size()
        if not self.in_place:
            buffers.outputs = team.scratch(planes * self.phase_pitch)

    cdef void correlate_block(self, Forward* call, Block* block, Ahead* ahead) noexcept nogil:
        if call.is_double:
            _correlate_block(doubles, self, call, block, ahead)
        else:
            _correlate_block(floats, self, call, block, ahead)

    cdef void sum_weight_block(self, WeightGrad* call, Block* block, Ahead* ahead) noexcept nogil:
        if call.is_double:
            _sum_weight_block(doubles, self, call, block, ahead)
        else:
            _sum_weight_block(floats, self, call, block, ahead)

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


cdef void _correlate_block(
    const ConvolutionLoops[real]* simd, Plan plan, Forward* call, Block* block, Ahead* ahead
) noexcept nogil:
    cdef Dimensions* dims = &plan.dims
    cdef real* patch = <real*>mine(call.buffers.patch)
    copy_inputs(simd, dims, &plan.layout, block, call.x, patch)
    cdef real* w = <real*>call.w + first_weight(dims, block)
    cdef Span planes = planes_out(dims, block)
    cdef real* bias = advanced(<real*>call.target.bias, planes.start) if block.last else NULL
    cdef real* y = <real*>call.target.y + in_target(dims, block.tile.images.start, planes.start)
    cdef Outputs outputs = _outputs_of(plan, call.buffers, &block.tile, y)
    cdef Index g, image, filters = block.filters.count
    for g in range(block.groups.count):
        _multiply(simd, plan, block, w + in_weights(dims, g, 0, 0),
                  patch + g * block.channels.count * plan.layout.channel_pitch,
                  advanced(bias, g * filters), &outputs,
                  <real*>outputs.first + g * filters * outputs.filter_pitch, ahead)
    if block.last and not plan.in_place:
        _store_outputs(simd, plan, &block.tile, planes.count, &outputs, y)
    for image in range(block.tile.images.count if block.last else 0):
        finish_planes(simd, dims, block.tile.images.start + image, planes,
                      results_of(dims, &block.tile), &call.target)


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
    const ConvolutionLoops[real]* simd, Plan plan, WeightGrad* call, Block* block, Ahead* ahead
) noexcept nogil:
    cdef Dimensions* dims = &plan.dims
    cdef real* patch = <real*>mine(call.buffers.patch)
    copy_inputs(simd, dims, &plan.layout, block, call.x, patch)
    cdef real* gw = <real*>call.partials + first_weight(dims, block)
    cdef Span planes = planes_out(dims, block)
    cdef real* gy = <real*>call.gy + in_target(dims, block.tile.images.start, planes.start)
    cdef Outputs outputs = _outputs_of(plan, call.buffers, &block.tile, gy)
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


cdef inline Outputs _outputs_of(
    Plan plan, Buffers* buffers, Tile* tile, real* planes
) noexcept nogil:
    cdef const Index* size = plan.dims.tile
    if not plan.in_place:
        return Outputs(mine(buffers.outputs), plan.phases.size() * plan.phase_pitch,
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
