"""Convolution with one channel and one filter per group, with vectors across the groups.

This serves planes that are a poor fit for direct.pyx's stencil. Each tile goes channels-last, so no
row is too short to fill a vector.
"""

from cupyops.cpu.convolution import steps

cimport cython
from libcpp.vector cimport vector
from numpy cimport import_array, ndarray

from cupyops.cpu.convolution.blocks cimport (
    Block,
    BlockSize,
    Job,
    first_weight,
    forward_job,
    start_weight_grad,
)
from cupyops.cpu.convolution.dimensions cimport (
    Axis,
    Dimensions,
    in_source,
    in_target,
    read_dimensions,
    results_of,
    work_of,
)
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, doubles, floats
from cupyops.cpu.convolution.phases cimport Phase, read_phases, steps_of_slice
from cupyops.cpu.convolution.walk cimport walk
from cupyops.cpu.runtime.channels_last cimport Region, clear, load_pixels, store_pixels
from cupyops.cpu.runtime.counting cimport steps_inside, volume
from cupyops.cpu.runtime.partials cimport total
from cupyops.cpu.runtime.team cimport Team, mine, team_for
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, Steps, real

import_array()


@cython.final
cdef class Plan:
    """The tiles and steps of one correlation."""

    cdef Dimensions dims
    cdef Index lanes
    cdef Index reach[3]  # of a tile's inputs
    cdef list tables
    cdef vector[Phase] phases

    def __init__(self, correlation, tiles, Index lanes):
        self.dims, self.lanes, self.reach = read_dimensions(correlation, tiles), lanes, tiles.shape
        self.tables = steps.phase_steps(correlation, tiles, 1, 0)
        for phase in self.tables:
            phase.tables[0][:] *= lanes
        read_phases(self.tables, &self.phases)

    def correlate(self, ndarray x, ndarray w, ndarray bias, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Job job = forward_job(&self.dims, BlockSize(self.lanes, 1, 1, 1), x, w, bias, y)
        self.run(team_for(4 * work_of(&self.dims), x), &job)

    def weight_grad(self, ndarray x, ndarray gy, tuple shape):
        """Give the gradient of the weights, which have this shape."""
        cdef Job job
        partials = start_weight_grad(&job, &self.dims, BlockSize(self.lanes, 1, 1, 1), x, gy, shape)
        self.run(team_for(4 * work_of(&self.dims), x), &job)
        return total(partials)

    cdef void run(self, Team team, Job* job) except *:
        cdef const Index* tile = self.dims.tile
        cdef bint idle = self.dims.groups % self.lanes
        job.inputs = team.lanes(volume(self.reach) * self.lanes, idle)
        job.weights = team.lanes((self.dims.kernel_size + 1) * self.lanes, idle)
        job.outputs = team.lanes(tile[1] * tile[2] * self.phases.size() * self.lanes, idle)
        if team.itemsize == sizeof(double):
            walk[double](doubles, <void*>self, job, team.threads, _visit[double])
        else:
            walk[float](floats, <void*>self, job, team.threads, _visit[float])

    cdef inline Steps steps_at(self, Index phase, Index z) noexcept nogil:
        return steps_of_slice(&self.phases[phase], False, self.dims.axes, z)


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
    cdef const Axis* axes = dims.axes
    cdef Index i, lanes = plan.lanes
    cdef Span groups = block.groups
    cdef real* filters = <real*>mine(job.weights)
    cdef real* bias = filters + dims.kernel_size * lanes
    simd.transpose(groups.count, dims.kernel_size, <real*>job.w + first_weight(job, block),
                   dims.kernel_size, filters, lanes)
    for i in range(groups.count):
        bias[i] = (<const real*>job.bias)[groups.start + i] if job.bias else 0

    cdef real* inputs = _load_inputs(simd, plan, job, block)
    cdef real* outputs = <real*>mine(job.outputs)
    cdef real* y = <real*>job.y + in_target(dims, block.tile.images.start, groups.start)
    cdef Index z, result, row_pitch = plan.reach[2] * lanes
    cdef const Index* place
    cdef const Span* spans = block.tile.outputs
    cdef Region results = results_of(dims, &block.tile)
    for z in range(spans[0].start, spans[0].start + spans[0].count):
        for i in range(<Index>plan.phases.size()):
            place = plan.phases[i].place
            result = (place[0] * results.y.count + place[1]) * results.x.count + place[2]
            simd.lanewise_product(spans[1].count, spans[2].count, axes[2].stride,
                                  plan.steps_at(i, z), filters, inputs, axes[1].stride * row_pitch,
                                  bias, outputs + result * lanes,
                                  dims.phases[1] * results.x.count * lanes,
                                  dims.phases[2] * lanes, ahead)
        results.z = Span(z * dims.phases[0], dims.phases[0])
        store_pixels(simd, outputs, lanes, groups.count, results, y, dims.target_size)
        inputs += axes[0].stride * plan.reach[1] * row_pitch


cdef void _sum_weight_block(
    const ConvolutionLoops[real]* simd, Plan plan, Job* job, Block* block, Ahead* ahead
) noexcept nogil:
    cdef Dimensions* dims = job.dims
    cdef const Axis* axes = dims.axes
    cdef const Span* spans = block.tile.outputs
    cdef Index z, lanes = plan.lanes, row_pitch = plan.reach[2] * lanes
    cdef real* sums = <real*>mine(job.weights)
    cdef real* outputs = <real*>mine(job.outputs)
    cdef real* inputs = _load_inputs(simd, plan, job, block)
    cdef real* gy = <real*>job.y + in_target(dims, block.tile.images.start, block.groups.start)
    if block.first:
        clear(sums, dims.kernel_size * lanes)
    for z in range(spans[0].start, spans[0].start + spans[0].count):
        load_pixels(simd, gy, dims.target_size, block.groups.count,
                    Region(Span(z, 1), spans[1], spans[2]), outputs, lanes)
        simd.lanewise_dots(spans[1].count, spans[2].count, axes[2].stride, plan.steps_at(0, z),
                           outputs, inputs, axes[1].stride * row_pitch, sums, ahead)
        inputs += axes[0].stride * plan.reach[1] * row_pitch
    if block.last:
        simd.transpose(dims.kernel_size, block.groups.count, sums, lanes,
                       <real*>job.w + first_weight(job, block), dims.kernel_size)


cdef real* _load_inputs(
    const ConvolutionLoops[real]* simd, Plan plan, Job* job, Block* block
) noexcept nogil:
    """Copy a tile's inputs, but for the slices of padding, which no step reads."""
    cdef Dimensions* dims = job.dims
    cdef const Axis* axes = dims.axes
    cdef Span spans[3]
    cdef Index i
    for i in range(3):
        spans[i] = Span(block.tile.outputs[i].start * axes[i].stride + axes[i].shift, plan.reach[i])
    cdef Span slices = steps_inside(spans[0].start, 1, spans[0].count, dims.size[0])
    cdef real* inputs = <real*>mine(job.inputs)
    cdef real* x = <real*>job.x + in_source(dims, block.tile.images.start, block.groups.start)
    load_pixels(simd, x, dims.size, block.groups.count,
                Region(Span(spans[0].start + slices.start, slices.count), spans[1], spans[2]),
                inputs + slices.start * plan.reach[1] * plan.reach[2] * plan.lanes, plan.lanes)
    return inputs
