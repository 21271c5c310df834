"""Convolution of any shape, with vectors along the pixels.

Each tile's inputs are copied into a zero-padded patch in which every tap reads consecutive cells
(see tiling.py). The products then take the patch, and the weights as they are.
"""

import numpy as np

from cupyops.cpu.convolution import tiling

cimport cython
from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, PyArray_TYPE, import_array, ndarray

from cupyops.cpu.channels_last cimport clear
from cupyops.cpu.convolution.tiles cimport (
    Axis,
    Operands,
    Problem,
    Tile,
    in_source,
    in_target,
    in_weights,
    read_problem,
    taps_inside,
    target_of,
    tile_at,
    tile_count,
    work_of,
)
from cupyops.cpu.counting cimport (
    block_of,
    ceil_div,
    even_block,
    round_up,
    share_of,
    skewed,
    steps_inside,
    take_block,
    take_digit,
    volume,
)
from cupyops.cpu.loops cimport Bounds, Index, Loops, Patch, Span, Step, Steps, real
from cupyops.cpu.partials cimport chunk_count, total
from cupyops.cpu.runtime cimport (
    Scratch,
    Team,
    advanced,
    bounds_of,
    data,
    doubles,
    empty,
    floats,
    is_double,
    mine,
    team_for,
)

import_array()

cdef enum:
    FILTER_BLOCK = 192


cdef struct Job:
    Operands operands  # for the weight gradient, y is read and the partial sums are in `gw`
    void* gw
    Bounds bounds
    Index filter_block, chunks
    Scratch patches, outputs


cdef struct Run:
    # Consecutive output pixels: one product's worth.
    Index length
    Steps steps
    Index in_patch, in_tile, in_plane


@cython.final
cdef class Plan:
    """The tiles and steps of one correlation."""

    cdef Problem problem
    cdef Index lines[3]
    cdef Index halo[3]
    cdef Index channel_block, patch_pitch, tile_pitch
    cdef bint joins_rows, joins_slices  # in one run
    cdef bint in_place  # whether a run is also consecutive in the output array
    cdef list tables
    cdef const Step* steps[2]  # for a whole block of channels, and for the last

    def __init__(self, correlation, Index lanes, bint for_weight_grad=False):
        tiles = tiling.direct_tiling(correlation, lanes, for_weight_grad)
        self.problem = read_problem(correlation, tiles.images, [axis.tile for axis in tiles.axes])
        cdef bint whole[3]
        cdef Index i
        for i in range(3):
            self.lines[i], self.halo[i] = tiles.axes[i].lines, tiles.axes[i].halo
            whole[i] = self.halo[i] == 0 and self.problem.tile[i] == self.problem.axes[i].outputs
        self.joins_rows, self.joins_slices = whole[2], whole[2] and whole[1] and self.halo[0] == 0
        self.in_place = tiles.images == 1 and all(a.target_step == 1 for a in correlation.axes)
        self.channel_block = tiling.channel_block(correlation, tiles)
        self.patch_pitch = skewed(tiles.cells + lanes)
        self.tile_pitch = skewed(tiles.images * volume(self.problem.tile))

        # Depth is the slowest axis, so that the taps in its padding can be left out.
        weights = tiling.weight_offsets(correlation)
        inputs = tiling.patch_offsets(correlation, tiles)
        self.tables = [
            tiling.step_table(
                [weights[0], np.arange(count) * correlation.channel_pitch, *weights[1:]],
                [inputs[0], np.arange(count) * self.patch_pitch, *inputs[1:]],
            )
            for count in (self.channel_block, correlation.channels % self.channel_block)
        ]
        self.steps[0], self.steps[1] = <Step*>data(self.tables[0]), <Step*>data(self.tables[1])

    def correlate(self, ndarray x, ndarray w, ndarray bias, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Team team = team_for(work_of(&self.problem), x)
        cdef Index filters = self.problem.filters, blocks = ceil_div(filters, FILTER_BLOCK)
        cdef Index tiles = self.problem.groups * tile_count(&self.problem)
        blocks *= team.pieces(tiles * blocks, filters // blocks // 16)
        cdef Job job = self.start(team, x, y, round_up(ceil_div(filters, blocks), 4))
        job.operands.w, job.operands.bias = data(w), data(bias)
        if is_double(x):
            _run(doubles, self, &job, tiles * ceil_div(filters, job.filter_block), team.threads)
        else:
            _run(floats, self, &job, tiles * ceil_div(filters, job.filter_block), team.threads)

    def weight_grad(self, ndarray x, ndarray gy, tuple shape):
        """Give the gradient of the weights, which have this shape."""
        cdef Problem* problem = &self.problem
        cdef Team team = team_for(work_of(problem), x)
        cdef Job job = self.start(team, x, gy, round_up(even_block(problem.filters, 128), 4))
        cdef Index owners = problem.groups * ceil_div(problem.filters, job.filter_block)
        owners *= ceil_div(problem.channels, self.channel_block)
        job.chunks = chunk_count(tile_count(problem), owners, shape[0] * problem.filter_pitch,
                                 PyArray_SIZE(x) + PyArray_SIZE(gy))
        cdef ndarray partials = empty((job.chunks,) + shape, PyArray_TYPE(x))
        job.gw = data(partials)
        if is_double(x):
            _run(doubles, self, &job, job.chunks * owners, team.threads)
        else:
            _run(floats, self, &job, job.chunks * owners, team.threads)
        return total(partials)

    cdef Job start(self, Team team, ndarray x, ndarray y, Index filter_block) except *:
        return Job(
            Operands(data(x), NULL, NULL, data(y)), NULL, bounds_of(x), filter_block, 1,
            team.scratch(self.channel_block * self.patch_pitch),
            team.scratch(0 if self.in_place else filter_block * self.tile_pitch),
        )

    cdef inline Index run_count(self, Tile* tile) noexcept nogil:
        if self.joins_slices:
            return 1
        return tile.outputs[0].count * (1 if self.joins_rows else tile.outputs[1].count)

    cdef Run run_at(self, Tile* tile, Index z, Index channels) noexcept nogil:
        cdef Problem* problem = &self.problem
        cdef const Span* outputs = tile.outputs
        cdef Index y = 0 if self.joins_rows else take_digit(&z, outputs[1].count)
        cdef Span taps = Span(0, problem.axes[0].taps)
        cdef Run run
        run.length = outputs[2].count * (outputs[1].count if self.joins_rows else 1)
        if self.joins_slices:
            run.length *= outputs[0].count * tile.images.count
        else:
            taps = taps_inside(problem.axes, outputs[0].start + z)
        cdef Index terms = channels * problem.axes[1].taps * problem.axes[2].taps
        run.steps.at = self.steps[channels < self.channel_block] + taps.start * terms
        run.steps.count = taps.count * terms
        run.in_patch = (z * (problem.tile[1] + self.halo[1]) + y) * (problem.tile[2] + self.halo[2])
        run.in_tile = (z * problem.tile[1] + y) * problem.tile[2]
        run.in_plane = target_of(problem, tile, z, y)
        return run


cdef void _run(const Loops[real]* simd, Plan plan, Job* job, Index tasks, int threads) noexcept:
    cdef Index task
    for task in prange(tasks, nogil=True, num_threads=threads, schedule="guided"):
        if job.gw:
            _sum_weight_block(simd, plan, job, task)
        else:
            _correlate_tile(simd, plan, job, task)


cdef void _correlate_tile(
    const Loops[real]* simd, Plan plan, Job* job, Index task
) noexcept nogil:
    cdef Problem* problem = &plan.problem
    cdef Span filters = take_block(&task, job.filter_block, problem.filters)
    cdef Tile tile = tile_at(problem, take_digit(&task, tile_count(problem)))
    cdef Index i, block, group = task, first_filter = group * problem.filters + filters.start
    cdef const real* w = <const real*>job.operands.w
    cdef const real* bias = advanced(<real*>job.operands.bias, first_filter)
    cdef real* y = <real*>job.operands.y + in_target(problem, tile.images.start, first_filter)
    cdef real* patch = <real*>mine(job.patches)
    cdef real* outputs = <real*>mine(job.outputs)
    cdef Span channels
    cdef Run run
    for block in range(ceil_div(problem.channels, plan.channel_block)):
        channels = block_of(block, plan.channel_block, problem.channels)
        _copy_inputs(simd, plan, job, &tile, group, channels, patch)
        for i in range(plan.run_count(&tile)):
            run = plan.run_at(&tile, i, channels.count)
            simd.product(filters.count, run.length, run.steps,
                         w + in_weights(problem, group, filters.start, channels.start),
                         problem.filter_pitch, patch + run.in_patch,
                         y + run.in_plane if plan.in_place else outputs + run.in_tile,
                         volume(problem.target_size) if plan.in_place else plan.tile_pitch,
                         bias, block > 0)
        bias = NULL
    if not plan.in_place:
        _move_outputs(plan, &tile, filters.count, outputs, y, True)


cdef void _sum_weight_block(
    const Loops[real]* simd, Plan plan, Job* job, Index task
) noexcept nogil:
    cdef Problem* problem = &plan.problem
    cdef Span filters = take_block(&task, job.filter_block, problem.filters)
    cdef Span channels = take_block(&task, plan.channel_block, problem.channels)
    cdef real* gw = <real*>job.gw + in_weights(problem, task, filters.start, channels.start)
    cdef Index i, number, group = take_digit(&task, problem.groups)
    cdef Index first_filter = group * problem.filters + filters.start
    cdef Span tiles = share_of(task, job.chunks, tile_count(problem))
    cdef real* patch = <real*>mine(job.patches)
    cdef real* outputs = <real*>mine(job.outputs)
    cdef real* gy
    cdef Tile tile
    cdef Run run
    for i in range(filters.count):
        clear(gw + i * problem.filter_pitch, channels.count * problem.channel_pitch)
    for number in range(tiles.start, tiles.start + tiles.count):
        tile = tile_at(problem, number)
        gy = <real*>job.operands.y + in_target(problem, tile.images.start, first_filter)
        if not plan.in_place:
            _move_outputs(plan, &tile, filters.count, outputs, gy, False)
        _copy_inputs(simd, plan, job, &tile, group, channels, patch)
        for i in range(plan.run_count(&tile)):
            run = plan.run_at(&tile, i, channels.count)
            simd.dots(filters.count, run.length, run.steps,
                      gy + run.in_plane if plan.in_place else outputs + run.in_tile,
                      volume(problem.target_size) if plan.in_place else plan.tile_pitch,
                      patch + run.in_patch, gw, problem.filter_pitch)


cdef void _copy_inputs(
    const Loops[real]* simd, Plan plan, Job* job, Tile* tile, Index group, Span channels,
    real* patch,
) noexcept nogil:
    """Fill the patch in order, since each copy may spill into the place of the next."""
    cdef Problem* problem = &plan.problem
    cdef const Axis* axes = problem.axes
    cdef const real* x = <const real*>job.operands.x
    x += in_source(problem, tile.images.start, group * problem.channels + channels.start)
    cdef Index depth = problem.tile[0] + plan.halo[0]
    cdef Patch shape
    shape.columns = problem.tile[2] + plan.halo[2]
    shape.row_step, shape.column_step = axes[1].stride * axes[2].size, axes[2].stride
    cdef Index area = (problem.tile[1] + plan.halo[1]) * shape.columns
    cdef Index first[3]
    cdef Span inside[3]
    cdef Index line, rest, i, image, z
    cdef bint padding
    for line in range(volume(plan.lines)):
        rest = line
        for i in range(2, -1, -1):
            first[i] = tile.outputs[i].start * axes[i].stride + axes[i].shift
            first[i] += take_digit(&rest, plan.lines[i]) * axes[i].dilation
            inside[i] = steps_inside(first[i], axes[i].stride, tile.outputs[i].count + plan.halo[i],
                                     axes[i].size)
        shape.rows, shape.valid_columns = tile.outputs[1].count + plan.halo[1], inside[2]
        for image in range(tile.images.count):
            for z in range(tile.outputs[0].count + plan.halo[0]):
                padding = not inside[0].start <= z < inside[0].start + inside[0].count
                if padding and not plan.joins_slices:
                    continue
                shape.valid_rows = Span(0, 0) if padding else inside[1]
                if shape.valid_rows.count:
                    shape.origin = (first[0] + z * axes[0].stride) * axes[1].size + first[1]
                    shape.origin = shape.origin * axes[2].size + first[2]
                simd.copy_patch(shape, channels.count, x + in_source(problem, image, 0),
                                volume(problem.size), job.bounds,
                                patch + ((line * problem.images + image) * depth + z) * area,
                                plan.patch_pitch)


cdef void _move_outputs(
    Plan plan, Tile* tile, Index filters, real* outputs, real* planes, bint outward
) noexcept nogil:
    """Copy a tile's dense outputs to their places in the planes, or from there."""
    cdef Problem* problem = &plan.problem
    cdef const Span* spans = tile.outputs
    cdef Index step = problem.axes[2].target_step
    cdef Index image, m, z, y, j, rows = spans[1].count, length = spans[2].count
    if plan.joins_rows and step == problem.axes[1].target_step == 1:
        rows, length = 1, rows * length
    cdef real* dense
    cdef real* row
    for m in range(filters):
        for image in range(tile.images.count):
            for z in range(spans[0].count):
                for y in range(rows):
                    dense = outputs + m * plan.tile_pitch
                    dense += ((image * problem.tile[0] + z) * problem.tile[1] + y) * problem.tile[2]
                    row = planes + in_target(problem, image, m) + target_of(problem, tile, z, y)
                    for j in range(length):
                        if outward:
                            row[j * step] = dense[j]
                        else:
                            dense[j] = row[j * step]
