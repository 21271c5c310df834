"""Convolution with one channel and one filter per group, with vectors across the groups.

This serves planes that are a poor fit for direct.pyx's stencil. Each tile goes channels-last, so no
row is too short to fill a vector.
"""

from cupyops.cpu.convolution import steps

cimport cython
from numpy cimport import_array, ndarray

from cupyops.cpu.convolution.blocks cimport Block, BlockSize, first_weight
from cupyops.cpu.convolution.dimensions cimport (
    Axis,
    Dimensions,
    in_source,
    in_target,
    results_of,
    work_of,
)
from cupyops.cpu.convolution.images cimport store_outputs, target_of
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, doubles, floats
from cupyops.cpu.convolution.phases cimport steps_of_slice
from cupyops.cpu.convolution.walk cimport Buffers, Forward, TiledPlan, WeightGrad
from cupyops.cpu.runtime.channels_last cimport Region, clear, load_pixels
from cupyops.cpu.runtime.counting cimport steps_inside, volume
from cupyops.cpu.runtime.team cimport Team, mine, team_for
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, Steps, real

import_array()


@cython.final
cdef class Plan(TiledPlan):
    """The tiles and steps of one correlation."""

    cdef Index lanes
    cdef Index reach[3]  # of a tile's inputs

    def __init__(self, correlation, tiles, Index lanes):
        self.lanes, self.reach = lanes, tiles.shape
        weights = steps.in_weights(correlation, 0, lanes)
        inputs = steps.in_patch(correlation, tiles, 0, lanes)
        super().__init__(correlation, tiles, steps.phase_steps(correlation, 1, weights, inputs))

    def pack(self, w):
        """Give the weights as they are. Each block transposes its own, which is faster."""
        return w

    def run(self, ndarray x, ndarray packed, ndarray bias, ndarray residual, activation, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Team team = team_for(4 * work_of(&self.dims), x)
        cdef Buffers buffers
        self.allocate(&buffers, team)
        self.correlate(team, BlockSize(self.lanes, 1, 1, 1), &buffers, x, packed,
                       target_of(bias, residual, activation, y), y)

    def weight_grad(self, ndarray x, ndarray gy, ndarray gw):
        """Write the gradient of the weights into `gw`."""
        cdef Team team = team_for(4 * work_of(&self.dims), x)
        cdef Buffers buffers
        self.allocate(&buffers, team)
        self.sum_weights(team, BlockSize(self.lanes, 1, 1, 1), &buffers, x, gy, gw)

    cdef void allocate(self, Buffers* buffers, Team team) except *:
        cdef const Index* tile = self.dims.tile
        cdef bint idle = self.dims.groups % self.lanes
        buffers.patch = team.lanes(volume(self.reach) * self.lanes, idle)
        buffers.weights = team.lanes((self.dims.kernel_size + 1) * self.lanes, idle)  # and a bias
        buffers.outputs = team.lanes(tile[1] * tile[2] * self.phases.size() * self.lanes, idle)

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

    cdef inline Steps steps_at(self, Index phase, Index z) noexcept nogil:
        return steps_of_slice(&self.phases[phase], False, self.dims.axes, z)


cdef void _correlate_block(
    const ConvolutionLoops[real]* simd, Plan plan, Forward* call, Block* block, Ahead* ahead
) noexcept nogil:
    cdef Dimensions* dims = &plan.dims
    cdef const Axis* axes = dims.axes
    cdef Index i, lanes = plan.lanes
    cdef Span groups = block.groups
    cdef real* filters = <real*>mine(call.buffers.weights)
    simd.transpose(groups.count, dims.kernel_size, <real*>call.w + first_weight(dims, block),
                   dims.kernel_size, filters, lanes)
    cdef real* bias = filters + dims.kernel_size * lanes
    for i in range(groups.count):
        bias[i] = (<const real*>call.target.bias)[groups.start + i] if call.target.bias else 0

    cdef real* patch = <real*>mine(call.buffers.patch)
    _load_patch(simd, plan, block, <real*>call.x.begin, patch)
    cdef real* outputs = <real*>mine(call.buffers.outputs)
    cdef Index z, result, row_pitch = plan.reach[2] * lanes
    cdef const Index* place
    cdef const Span* spans = block.tile.outputs
    cdef Region results = results_of(dims, &block.tile)
    for z in range(spans[0].start, spans[0].start + spans[0].count):
        for i in range(<Index>plan.phases.size()):
            place = plan.phases[i].place
            result = (place[0] * results.y.count + place[1]) * results.x.count + place[2]
            simd.lanewise_product(spans[1].count, spans[2].count, axes[2].stride,
                                  plan.steps_at(i, z), filters, patch, axes[1].stride * row_pitch,
                                  bias, outputs + result * lanes,
                                  dims.phases[1] * results.x.count * lanes,
                                  dims.phases[2] * lanes, ahead)
        results.z = Span(z * dims.phases[0], dims.phases[0])
        store_outputs(simd, dims, outputs, lanes, block.tile.images.start, groups, results,
                      &call.target)
        patch += axes[0].stride * plan.reach[1] * row_pitch


cdef void _sum_weight_block(
    const ConvolutionLoops[real]* simd, Plan plan, WeightGrad* call, Block* block, Ahead* ahead
) noexcept nogil:
    cdef Dimensions* dims = &plan.dims
    cdef const Axis* axes = dims.axes
    cdef const Span* spans = block.tile.outputs
    cdef Index z, lanes = plan.lanes, row_pitch = plan.reach[2] * lanes
    cdef real* sums = <real*>mine(call.buffers.weights)
    cdef real* outputs = <real*>mine(call.buffers.outputs)
    cdef real* patch = <real*>mine(call.buffers.patch)
    _load_patch(simd, plan, block, <real*>call.x.begin, patch)
    cdef real* gy = <real*>call.gy + in_target(dims, block.tile.images.start, block.groups.start)
    if block.first:
        clear(sums, dims.kernel_size * lanes)
    for z in range(spans[0].start, spans[0].start + spans[0].count):
        load_pixels(simd, gy, dims.target_size, block.groups.count,
                    Region(Span(z, 1), spans[1], spans[2]), outputs, lanes)
        simd.lanewise_dots(spans[1].count, spans[2].count, axes[2].stride, plan.steps_at(0, z),
                           outputs, patch, axes[1].stride * row_pitch, sums, ahead)
        patch += axes[0].stride * plan.reach[1] * row_pitch
    if block.last:
        simd.transpose(dims.kernel_size, block.groups.count, sums, lanes,
                       <real*>call.partials + first_weight(dims, block), dims.kernel_size)


cdef void _load_patch(
    const ConvolutionLoops[real]* simd, Plan plan, Block* block, real* x, real* patch
) noexcept nogil:
    """Copy a tile's inputs, but for the slices of padding, which no step reads."""
    cdef Dimensions* dims = &plan.dims
    cdef const Axis* axes = dims.axes
    cdef Span spans[3]
    cdef Index i
    for i in range(3):
        spans[i] = Span(block.tile.outputs[i].start * axes[i].stride + axes[i].shift, plan.reach[i])
    cdef Span slices = steps_inside(spans[0].start, 1, spans[0].count, dims.size[0])
    x += in_source(dims, block.tile.images.start, block.groups.start)
    load_pixels(simd, x, dims.size, block.groups.count,
                Region(Span(spans[0].start + slices.start, slices.count), spans[1], spans[2]),
                patch + slices.start * plan.reach[1] * plan.reach[2] * plan.lanes, plan.lanes)
