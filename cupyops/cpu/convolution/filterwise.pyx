"""Convolution with vectors across the filters, where a group has enough of them.

Inputs are read one at a time, so no stride, dilation or shape of plane leaves a lane idle. Weights
and outputs go channels-last, a panel at a time. The weight gradient is the same product, with the
tables of pixels and of terms exchanged.
"""

from cupyops.cpu.convolution import steps, tiling

cimport cython
from cython.parallel cimport prange
from libcpp.vector cimport vector
from numpy cimport PyArray_SIZE, import_array, ndarray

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
from cupyops.cpu.convolution.fetching cimport CACHED_WEIGHTS, Stream, fetch_plain_weights
from cupyops.cpu.convolution.images cimport (
    has_more_than_bias,
    load_outputs,
    store_outputs,
    target_of,
)
from cupyops.cpu.convolution.loops cimport ConvolutionLoops, doubles, floats, panel_width
from cupyops.cpu.convolution.packing cimport aligned_zeros, padded_bias
from cupyops.cpu.convolution.patches cimport PatchLayout, copy_inputs, read_layout
from cupyops.cpu.convolution.phases cimport Phase, steps_of_slice
from cupyops.cpu.convolution.walk cimport Buffers, Forward, TiledPlan, WeightGrad
from cupyops.cpu.runtime.boundary cimport advanced, data, is_double
from cupyops.cpu.runtime.channels_last cimport Region, clear, pixels_in
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, even_block, round_up, volume
from cupyops.cpu.runtime.team cimport Team, mine, team_for
from cupyops.cpu.simd.loops cimport Ahead, Index, Row, RowList, Span, Step, Steps, real

import_array()

cdef enum:
    MOST_FILTERS = 64  # in a panel
    FEWEST_TILES = 8  # that repay a packed copy of the weights
    SUMS_BUDGET = 1 << 16  # the elements that a task adds to, which stay in the second-level cache


@cython.final
cdef class Plan(TiledPlan):
    """The tiles and steps of one correlation."""

    cdef PatchLayout layout
    cdef Index lanes
    cdef Index channel_block, panel  # the channels and the filters in one product
    cdef Index panels  # in a group
    cdef Index weights_pitch, outputs_pitch  # between the panels of a task
    cdef Index packed_pitch  # and between those of the packed weights
    cdef bint packs_ahead
    cdef bint in_place  # whether the products take the outputs where they lie in their array
    cdef vector[Step] pixels[2]  # of a tile of the full width, and of the last one in a row

    def __init__(self, correlation, tiles, Index lanes, bint kept=False):
        self.lanes, self.layout = lanes, read_layout(tiles, lanes)
        self.channel_block = tiling.channel_block(correlation, tiles)
        widest = min(panel_width(lanes), MOST_FILTERS)
        self.panel = round_up(even_block(correlation.filters, widest), lanes)
        self.panels = ceil_div(correlation.filters, self.panel)
        self.weights_pitch = self.channel_block * correlation.kernel_size * self.panel
        self.packed_pitch = correlation.channels * correlation.kernel_size * self.panel
        self.outputs_pitch = tiles.pixels * correlation.phases * self.panel
        inputs = steps.in_patch(correlation, tiles, self.layout.channel_pitch)
        weights = steps.in_weights(correlation, correlation.kernel_size, self.panel)
        tables = steps.phase_steps(correlation, self.channel_block, inputs, weights)
        super().__init__(correlation, tiles, tables)
        whole_vectors = correlation.layouts[1] and correlation.filters % lanes == 0
        self.in_place = whole_vectors and correlation.phases == 1
        self.list_pixels(self.dims.tile[2], &self.pixels[0])
        self.list_pixels(self.dims.axes[2].outputs % self.dims.tile[2], &self.pixels[1])
        # Packing for one call pays only if it stays in cache from one tile to the next.
        packed_vectors = correlation.groups * self.panels * self.packed_pitch // lanes
        cached = packed_vectors * floats.lanes * sizeof(float) <= CACHED_WEIGHTS
        self.packs_ahead = kept or (cached and tile_count(&self.dims) >= FEWEST_TILES)
        self.form = ("panels", *correlation.filter_form)

    def pack(self, ndarray w):
        """Give the weights in panels, or as they are if `run` is to pack each block itself."""
        if not self.packs_ahead:
            return w
        cdef ndarray packed = aligned_zeros(self.dims.groups * self.panels * self.packed_pitch, w)
        cdef int threads = team_for(PyArray_SIZE(w), w).threads
        if is_double(w):
            _pack(doubles, self, <double*>data(w), <double*>data(packed), threads)
        else:
            _pack(floats, self, <float*>data(w), <float*>data(packed), threads)
        return packed

    def run(self, ndarray x, ndarray packed, ndarray bias, ndarray residual, activation, ndarray y):
        """Write this correlation's outputs into `y`."""
        cdef Dimensions* dims = &self.dims
        cdef Team team = team_for(work_of(dims), x)
        cdef Index shares = ceil_div(self.panels, max(SUMS_BUDGET // self.outputs_pitch, 1))
        shares *= team.pieces(dims.groups * tile_count(dims) * shares, self.panels // shares)
        cdef Index panels = ceil_div(self.panels, shares)
        cdef Buffers buffers
        buffers.patch = team.scratch(self.channel_block * self.layout.channel_pitch)
        buffers.outputs = team.scratch(panels * self.outputs_pitch)
        if not self.packs_ahead:
            buffers.weights = team.lanes(self.weights_pitch, dims.filters % self.lanes)
        bias = padded_bias(bias, dims.filters, self.lanes)
        self.correlate(team, BlockSize(1, self.channel_block, self.panel, panels), &buffers, x,
                       packed, target_of(bias, residual, activation, y), y)

    def weight_grad(self, ndarray x, ndarray gy, ndarray gw):
        """Write the gradient of the weights into `gw`."""
        cdef Team team = team_for(work_of(&self.dims), x)
        cdef Index panels = even_block(self.panels, SUMS_BUDGET // self.weights_pitch)
        cdef Buffers buffers
        buffers.patch = team.scratch(self.channel_block * self.layout.channel_pitch)
        buffers.outputs = team.lanes(self.outputs_pitch, self.dims.filters % self.lanes)
        buffers.weights = team.scratch(panels * self.weights_pitch)
        self.sum_weights(team, BlockSize(1, self.channel_block, self.panel, panels), &buffers, x,
                         gy, gw)

    cdef void fetch_weights(self, Ahead* ahead, Stream w, Block* block) noexcept nogil:
        cdef Index size = block.channels.count * self.dims.kernel_size * self.panel
        if self.packs_ahead:
            ahead.add(w.bytes + self.in_packed(block) * w.itemsize, size * w.itemsize, 1, 0)
        else:
            fetch_plain_weights(ahead, w, &self.dims, block)

    cdef inline Index in_packed(self, Block* block) noexcept nogil:
        cdef Index number = block.groups.start * self.panels + block.filters.start // self.panel
        cdef Index row = block.channels.start * self.dims.kernel_size
        return number * self.packed_pitch + row * self.panel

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

    cdef void list_pixels(self, Index width, vector[Step]* pixels) except *:
        """Say where each output of a tile's first slices lies in the patch and in the results."""
        cdef const Index* tile = self.dims.tile
        cdef const Index* phases = self.dims.phases
        cdef const Index* size = self.dims.target_size
        cdef Index image, y, x, cell, result
        cdef Index pitch = self.dims.target.pixel if self.in_place else self.panel
        pixels.reserve(self.dims.images * tile[1] * width)
        for image in range(self.dims.images):
            for y in range(tile[1]):
                cell = image * volume(self.layout.shape) + y * self.layout.pitch[1]
                result = image * volume(tile) * volume(phases) + y * phases[1] * width * phases[2]
                if self.in_place:
                    result = image * volume(size) + y * size[2]
                for x in range(width):
                    pixels.push_back(Step(cell + x * self.layout.pitch[2],
                                          (result + x * phases[2]) * pitch))

    cdef inline Index slice_in_target(self, Block* block, Index z) noexcept nogil:
        """Where a block's outputs start in one slice of its tile, if they are `in_place`."""
        cdef Dimensions* dims = &self.dims
        cdef const Span* spans = block.tile.outputs
        cdef Index row = (spans[0].start + z) * dims.target_size[1] + spans[1].start
        cdef Index first = in_target(dims, block.tile.images.start, planes_out(dims, block).start)
        return first + (row * dims.target_size[2] + spans[2].start) * dims.target.pixel

    cdef inline Steps pixels_of(self, Tile* tile) noexcept nogil:
        """Fewer rows or images just end the list early, as a tile of several has them whole."""
        cdef Index width = tile.outputs[2].count
        return Steps(self.pixels[width < self.dims.tile[2]].data(),
                     tile.images.count * tile.outputs[1].count * width)


cdef void _pack(
    const ConvolutionLoops[real]* simd, Plan plan, real* w, real* packed, int threads
) noexcept:
    cdef Dimensions* dims = &plan.dims
    cdef Index i
    cdef Span filters
    for i in prange(dims.groups * plan.panels, nogil=True, num_threads=threads):
        filters = block_of(i % plan.panels, plan.panel, dims.filters)
        _pack_panel(simd, plan, w + in_weights(dims, i // plan.panels, filters.start, 0),
                    filters.count, dims.channels, packed + i * plan.packed_pitch)


cdef void _pack_panel(
    const ConvolutionLoops[real]* simd, Plan plan, real* w, Index filters, Index channels,
    real* panel,
) noexcept nogil:
    """Give each tap of each channel a row of filters."""
    cdef Dimensions* dims = &plan.dims
    cdef Index c, taps = dims.kernel_size
    if dims.channel_pitch == taps:
        simd.transpose(filters, channels * taps, w, dims.filter_pitch, panel, plan.panel)
    elif taps == 1:
        simd.interleave(channels, filters, 1, w, dims.channel_pitch, 0, panel, plan.panel)
    else:
        for c in range(channels):
            simd.transpose(filters, taps, w + c * dims.channel_pitch, taps,
                           panel + c * taps * plan.panel, plan.panel)


cdef inline real* _panel_of(
    const ConvolutionLoops[real]* simd, Plan plan, Forward* call, Block* block
) noexcept nogil:
    """Find a block's weights among the packed ones, or else pack them now."""
    if plan.packs_ahead:
        return <real*>call.w + plan.in_packed(block)
    cdef real* panel = <real*>mine(call.buffers.weights)
    _pack_panel(simd, plan, <real*>call.w + first_weight(&plan.dims, block), block.filters.count,
                block.channels.count, panel)
    return panel


cdef void _correlate_block(
    const ConvolutionLoops[real]* simd, Plan plan, Forward* call, Block* block, Ahead* ahead
) noexcept nogil:
    cdef Dimensions* dims = &plan.dims
    cdef real* patch = <real*>mine(call.buffers.patch)
    if block.panel == 0:
        copy_inputs(simd, dims, &plan.layout, block, call.x, patch)
    cdef real* weights = _panel_of(simd, plan, call, block)
    cdef real* outputs = <real*>mine(call.buffers.outputs) + block.panel * plan.outputs_pitch
    cdef Index first = block.groups.start * round_up(dims.filters, simd.lanes) + block.filters.start
    cdef real* bias = advanced(<real*>call.target.bias, first) if block.last else NULL

    cdef RowList pixels = _as_rows(plan.pixels_of(&block.tile))
    cdef Region results = results_of(dims, &block.tile)
    cdef Span slices = block.tile.outputs[0], planes = planes_out(dims, block)
    cdef Index z, i, result
    cdef Phase* phase
    cdef Steps terms
    cdef real* sums
    for z in range(slices.count):
        for i in range(<Index>plan.phases.size()):
            phase = &plan.phases[i]
            terms = steps_of_slice(phase, block.channels.count < plan.channel_block, dims.axes,
                                   slices.start + z)
            result = (z * dims.phases[0] + phase.place[0]) * results.y.count + phase.place[1]
            result = result * results.x.count + phase.place[2]
            sums = outputs + result * plan.panel
            if plan.in_place:
                sums = <real*>call.target.y + plan.slice_in_target(block, z)
            simd.listed_product(pixels, round_up(planes.count, simd.lanes), terms,
                                patch + z * plan.layout.pitch[0], weights, sums, bias,
                                not block.first, ahead)
    if not block.last or (plan.in_place and not has_more_than_bias(&call.target)):
        return
    for i in range(block.tile.images.count):
        sums = <real*>NULL if plan.in_place else outputs + i * pixels_in(results) * plan.panel
        store_outputs(simd, dims, sums, plan.panel, block.tile.images.start + i, planes, results,
                      &call.target)


cdef void _sum_weight_block(
    const ConvolutionLoops[real]* simd, Plan plan, WeightGrad* call, Block* block, Ahead* ahead
) noexcept nogil:
    cdef Dimensions* dims = &plan.dims
    cdef real* patch = <real*>mine(call.buffers.patch)
    if block.panel == 0:
        copy_inputs(simd, dims, &plan.layout, block, call.x, patch)
    cdef real* gy = <real*>mine(call.buffers.outputs)
    cdef Region results = results_of(dims, &block.tile)
    cdef Span planes = planes_out(dims, block)
    cdef Index i, z
    for i in range(0 if plan.in_place else block.tile.images.count):
        load_outputs(simd, dims, <real*>call.gy, block.tile.images.start + i, planes, results,
                     gy + i * pixels_in(results) * plan.panel, plan.panel)
    cdef real* sums = <real*>mine(call.buffers.weights) + block.panel * plan.weights_pitch
    if block.first:
        clear(sums, plan.weights_pitch)

    cdef Steps terms, pixels = plan.pixels_of(&block.tile)
    cdef const real* upstream
    for z in range(results.z.count):
        upstream = gy + z * results.y.count * results.x.count * plan.panel
        if plan.in_place:
            upstream = <real*>call.gy + plan.slice_in_target(block, z)
        terms = steps_of_slice(&plan.phases[0], block.channels.count < plan.channel_block,
                               dims.axes, results.z.start + z)
        simd.listed_product(_as_rows(terms), round_up(planes.count, simd.lanes), pixels,
                            patch + z * plan.layout.pitch[0], upstream, sums, NULL, True, ahead)
    if block.last:
        simd.transpose(block.channels.count * dims.kernel_size, planes.count, sums, plan.panel,
                       <real*>call.partials + first_weight(dims, block), dims.filter_pitch)


cdef inline RowList _as_rows(Steps table) noexcept nogil:
    """Read a table of steps as rows, so that each step's `right` becomes a row's `out`.

    Forward sums over the terms to give the pixels, and the weight gradient the other way round. So
    each table is one product's steps and the other's rows.
    """
    return RowList(<const Row*>table.at, table.count)
