"""Convolution with one channel and one filter per group, with vectors across the groups.

There is too little arithmetic per input to pay for direct.pyx's copy per tap. Here each tile goes
channels-last once, whatever the kernel, and no row is too short to fill a vector.
"""

import math

import numpy as np

from cupyops.cpu.convolution import tiling

cimport cython
from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, PyArray_TYPE, import_array, ndarray

from cupyops.cpu.channels_last cimport Region, clear, load_pixels, store_pixels
from cupyops.cpu.convolution.tiles cimport (
    Axis,
    Operands,
    Problem,
    Tile,
    in_source,
    in_target,
    read_problem,
    taps_inside,
    target_of,
    tile_at,
    tile_count,
    work_of,
)
from cupyops.cpu.counting cimport ceil_div, share_of, steps_inside, take_block, take_digit, volume
from cupyops.cpu.loops cimport Index, Loops, Span, Step, Steps, real
from cupyops.cpu.partials cimport chunk_count, total
from cupyops.cpu.runtime cimport (
    Scratch,
    Team,
    data,
    doubles,
    empty,
    floats,
    is_double,
    mine,
    team_for,
)

import_array()


def suits(correlation, lanes):
    """Say whether the groups fill most of a vector, and the taps use most of a tile's inputs."""
    if correlation.channels != 1 or correlation.filters != 1 or 2 * correlation.groups <= lanes:
        return False
    if correlation.axes[2].stride > 2 or correlation.kernel_size > 1024:
        return False
    pairs = list(zip(correlation.axes, tiling.depthwise_tile(correlation, lanes)))
    copied = math.prod([axis.reach(tile) for axis, tile in pairs])
    read = math.prod([axis.taps * tile for axis, tile in pairs])
    return copied <= 4 * read


cdef struct Job:
    Operands operands  # for the weight gradient, y is read and the partial sums are in `gw`
    void* gw
    Index chunks
    Scratch inputs, outputs, filters


@cython.final
cdef class Plan:
    """The tiles and steps of one correlation."""

    cdef Problem problem
    cdef Index lanes
    cdef Index reach[3]  # of a tile's inputs
    cdef ndarray table
    cdef const Step* steps

    def __init__(self, correlation, Index lanes):
        tile = tiling.depthwise_tile(correlation, lanes)
        reach = [axis.reach(length) for axis, length in zip(correlation.axes, tile)]
        self.problem, self.lanes, self.reach = read_problem(correlation, 1, tile), lanes, reach
        inputs = [
            np.arange(axis.taps) * axis.dilation * math.prod(reach[i + 1 :])
            for i, axis in enumerate(correlation.axes)
        ]
        self.table = tiling.step_table(tiling.weight_offsets(correlation), inputs) * lanes
        self.steps = <Step*>data(self.table)

    def correlate(self, ndarray x, ndarray w, ndarray bias, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Operands operands = Operands(data(x), data(w), data(bias), data(y))
        self.run(x, operands, NULL, tile_count(&self.problem))

    def weight_grad(self, ndarray x, ndarray gy, tuple shape):
        """Give the gradient of the weights, which have this shape."""
        cdef Problem* problem = &self.problem
        cdef Index chunks = chunk_count(tile_count(problem), ceil_div(problem.groups, self.lanes),
                                        problem.groups * problem.kernel_size, PyArray_SIZE(x))
        cdef ndarray partials = empty((chunks,) + shape, PyArray_TYPE(x))
        self.run(x, Operands(data(x), NULL, NULL, data(gy)), data(partials), chunks)
        return total(partials)

    cdef void run(self, ndarray x, Operands operands, void* gw, Index chunks) except *:
        cdef Team team = team_for(4 * work_of(&self.problem), x)
        cdef Job job = Job(
            operands, gw, chunks,
            team.scratch(volume(self.reach) * self.lanes),
            team.scratch(volume(self.problem.tile) * self.lanes),
            team.scratch((self.problem.kernel_size + 1) * self.lanes),
        )
        if is_double(x):
            _run(doubles, self, &job, team.threads)
        else:
            _run(floats, self, &job, team.threads)

    cdef inline Steps steps_at(self, Index z) noexcept nogil:
        """The steps of an output slice, without the taps in the depth's padding."""
        cdef const Axis* axes = self.problem.axes
        cdef Span taps = taps_inside(axes, z)
        cdef Index terms = axes[1].taps * axes[2].taps
        return Steps(self.steps + taps.start * terms, taps.count * terms)


cdef void _run(const Loops[real]* simd, Plan plan, Job* job, int threads) noexcept:
    cdef Index task, tasks = job.chunks * ceil_div(plan.problem.groups, plan.lanes)
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="guided"):
        if job.gw:
            _sum_weight_block(simd, plan, job, task)
        else:
            _correlate_tile(simd, plan, job, task)


cdef void _correlate_tile(
    const Loops[real]* simd, Plan plan, Job* job, Index task
) noexcept nogil:
    cdef Problem* problem = &plan.problem
    cdef const Axis* axes = problem.axes
    # Tiles of the same planes follow each other, since they share their halos.
    cdef Index lanes = plan.lanes, tiles = job.chunks // problem.batch
    cdef Index i, number = take_digit(&task, tiles)
    cdef Span groups = take_block(&task, lanes, problem.groups)
    cdef Tile tile = tile_at(problem, task * tiles + number)

    cdef real* filters = <real*>mine(job.filters)
    cdef real* bias = filters + problem.kernel_size * lanes
    simd.transpose(groups.count, problem.kernel_size,
                   <const real*>job.operands.w + groups.start * problem.kernel_size,
                   problem.kernel_size, filters, lanes)
    for i in range(groups.count):
        bias[i] = (<const real*>job.operands.bias)[groups.start + i] if job.operands.bias else 0

    cdef real* inputs = _load_inputs(simd, plan, job, &tile, groups)
    cdef real* outputs = <real*>mine(job.outputs)
    cdef real* y = <real*>job.operands.y + in_target(problem, tile.images.start, groups.start)
    cdef Index row_pitch = plan.reach[2] * lanes
    cdef Region region
    for i in range(tile.outputs[0].count):
        region = Region(Span(tile.outputs[0].start + i, 1), tile.outputs[1], tile.outputs[2])
        simd.lanewise_product(region.y.count, region.x.count, axes[2].stride,
                              plan.steps_at(region.z.start), filters,
                              inputs + i * axes[0].stride * plan.reach[1] * row_pitch,
                              axes[1].stride * row_pitch, bias, outputs)
        if axes[0].target_step == axes[1].target_step == axes[2].target_step == 1:
            store_pixels(simd, outputs, lanes, groups.count, region, y, problem.target_size)
        else:
            _store_phase(problem, &tile, i, outputs, lanes, groups.count, y)


cdef void _sum_weight_block(
    const Loops[real]* simd, Plan plan, Job* job, Index task
) noexcept nogil:
    cdef Problem* problem = &plan.problem
    cdef const Axis* axes = problem.axes
    cdef Index i, number, lanes = plan.lanes, row_pitch = plan.reach[2] * lanes
    cdef Span groups = take_block(&task, lanes, problem.groups)
    cdef Span tiles = share_of(task, job.chunks, tile_count(problem))
    cdef real* sums = <real*>mine(job.filters)
    cdef real* outputs = <real*>mine(job.outputs)
    cdef real* inputs
    cdef real* gy
    cdef Tile tile
    cdef Region region
    clear(sums, problem.kernel_size * lanes)
    for number in range(tiles.start, tiles.start + tiles.count):
        tile = tile_at(problem, number)
        inputs = _load_inputs(simd, plan, job, &tile, groups)
        gy = <real*>job.operands.y + in_target(problem, tile.images.start, groups.start)
        for i in range(tile.outputs[0].count):
            region = Region(Span(tile.outputs[0].start + i, 1), tile.outputs[1], tile.outputs[2])
            load_pixels(simd, gy, problem.target_size, groups.count, region, outputs, lanes)
            simd.lanewise_dots(region.y.count, region.x.count, axes[2].stride,
                               plan.steps_at(region.z.start), outputs,
                               inputs + i * axes[0].stride * plan.reach[1] * row_pitch,
                               axes[1].stride * row_pitch, sums)
    simd.transpose(problem.kernel_size, groups.count, sums, lanes,
                   <real*>job.gw + (task * problem.groups + groups.start) * problem.kernel_size,
                   problem.kernel_size)


cdef real* _load_inputs(
    const Loops[real]* simd, Plan plan, Job* job, Tile* tile, Span groups
) noexcept nogil:
    """Copy a tile's inputs, but for the slices of padding, which no step reads."""
    cdef Problem* problem = &plan.problem
    cdef Span spans[3]
    cdef Index i
    for i in range(3):
        spans[i].start = tile.outputs[i].start * problem.axes[i].stride + problem.axes[i].shift
        spans[i].count = plan.reach[i]
    cdef Span slices = steps_inside(spans[0].start, 1, spans[0].count, problem.size[0])
    cdef real* inputs = <real*>mine(job.inputs)
    cdef real* x = <real*>job.operands.x + in_source(problem, tile.images.start, groups.start)
    load_pixels(simd, x, problem.size, groups.count,
                Region(Span(spans[0].start + slices.start, slices.count), spans[1], spans[2]),
                inputs + slices.start * plan.reach[1] * plan.reach[2] * plan.lanes, plan.lanes)
    return inputs


cdef void _store_phase(
    Problem* problem, Tile* tile, Index z, real* outputs, Index lanes, Index channels, real* planes
) noexcept nogil:
    """Store a slice of outputs that lie a stride apart."""
    cdef Index y, c, j, width = tile.outputs[2].count, step = problem.axes[2].target_step
    cdef real* row
    for y in range(tile.outputs[1].count):
        row = planes + target_of(problem, tile, z, y)
        for c in range(channels):
            for j in range(width):
                row[j * step] = outputs[(y * width + j) * lanes + c]
            row += volume(problem.target_size)
