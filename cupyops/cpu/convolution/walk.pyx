"""The walk through a plan's blocks, in which each block's loops fetch the memory of the next."""

from cython.parallel cimport prange
from numpy cimport PyArray_SIZE, import_array

from cupyops.cpu.convolution.blocks cimport (
    Schedule,
    forward_block,
    forward_schedule,
    weight_grad_block,
    weight_grad_schedule,
)
from cupyops.cpu.convolution.dimensions cimport read_dimensions
from cupyops.cpu.convolution.fetching cimport (
    CACHED_IMAGES,
    CACHED_WEIGHTS,
    fetch_inputs,
    fetch_outputs,
    fetch_plain_weights,
    stream_of,
)
from cupyops.cpu.convolution.phases cimport read_phases
from cupyops.cpu.runtime.boundary cimport bounds_of, data, is_double
from cupyops.cpu.runtime.partials cimport add_up, partials_for
from cupyops.cpu.simd.loops cimport Index, Span

import_array()

ctypedef fused Call:
    Forward
    WeightGrad


cdef struct Route:
    Schedule schedule
    Stream inputs, weights, outputs


cdef class TiledPlan:
    """The base of the methods that work a block at a time. Each says what it does with one."""

    def __init__(self, correlation, tiles, list tables):
        self.dims, self.tables = read_dimensions(correlation, tiles), tables
        self.layouts, self.form = correlation.layouts, "plain"
        read_phases(tables, &self.phases)

    cdef void correlate(
        self, Team team, BlockSize size, Buffers* buffers, ndarray x, ndarray w, Target target,
        ndarray y,
    ) except *:
        cdef Forward call = Forward(is_double(x), buffers, bounds_of(x), data(w), target)
        cdef Route route = Route(forward_schedule(&self.dims, size), stream_of(x, CACHED_IMAGES),
                                 stream_of(w, CACHED_WEIGHTS), stream_of(y, CACHED_IMAGES))
        _walk(self, &route, &call, team.threads)

    cdef void sum_weights(
        self, Team team, BlockSize size, Buffers* buffers, ndarray x, ndarray gy, ndarray gw
    ) except *:
        cdef Schedule schedule = weight_grad_schedule(&self.dims, size, PyArray_SIZE(gw),
                                                      PyArray_SIZE(x) + PyArray_SIZE(gy))
        cdef Route route = Route(schedule, stream_of(x, CACHED_IMAGES), Stream(NULL, 0),
                                 stream_of(gy, CACHED_IMAGES))
        cdef ndarray partials = partials_for(schedule.chunks, gw)
        cdef WeightGrad call = WeightGrad(is_double(x), buffers, bounds_of(x), data(gy),
                                          data(partials))
        _walk(self, &route, &call, team.threads)
        add_up(partials, gw)

    cdef void fetch_weights(self, Ahead* ahead, Stream w, Block* block) noexcept nogil:
        fetch_plain_weights(ahead, w, &self.dims, block)

    cdef void correlate_block(self, Forward* call, Block* block, Ahead* ahead) noexcept nogil:
        pass

    cdef void sum_weight_block(self, WeightGrad* call, Block* block, Ahead* ahead) noexcept nogil:
        pass


cdef void _walk(TiledPlan plan, Route* route, Call* call, int threads) noexcept:
    cdef Index task
    for task in prange(route.schedule.tasks, nogil=True, num_threads=threads, schedule="guided"):
        _walk_task(plan, route, call, task)


cdef void _walk_task(TiledPlan plan, Route* route, Call* call, Index task) noexcept nogil:
    cdef bint fetches = route.inputs.bytes or route.weights.bytes or route.outputs.bytes
    cdef Block block, following = _block_at(route, call, task, 0)
    cdef Index number = 0
    cdef Ahead ahead
    while True:
        block, number = following, number + 1
        # Taps in the padding are skipped, so the fetches aim to end early.
        ahead.restart(0.8 * _work_in(&plan.dims, &block))
        if not block.ends_task:
            following = _block_at(route, call, task, number)
            _fetch(plan, &ahead, route, call, &following)
        elif fetches and task + 1 < route.schedule.tasks:
            following = _block_at(route, call, task + 1, 0)
            _fetch(plan, &ahead, route, call, &following)
        if Call is Forward:
            plan.correlate_block(call, &block, &ahead)
        else:
            plan.sum_weight_block(call, &block, &ahead)
        if block.ends_task:
            return


cdef inline Block _block_at(Route* route, Call* call, Index task, Index number) noexcept nogil:
    if Call is Forward:
        return forward_block(&route.schedule, task, number)
    else:
        return weight_grad_block(&route.schedule, task, number)


cdef inline void _fetch(
    TiledPlan plan, Ahead* ahead, Route* route, Call* call, Block* block
) noexcept nogil:
    cdef Dimensions* dims = route.schedule.dims
    if route.weights.bytes:
        plan.fetch_weights(ahead, route.weights, block)
    if route.inputs.bytes and block.panel == 0:
        fetch_inputs(ahead, route.inputs, dims, block)
    if route.outputs.bytes and (Call is WeightGrad or block.last):
        fetch_outputs(ahead, route.outputs, dims, block)


cdef inline double _work_in(Dimensions* dims, Block* block) noexcept nogil:
    cdef const Span* outputs = block.tile.outputs
    cdef double pixels = outputs[0].count * outputs[1].count * outputs[2].count
    pixels *= block.tile.images.count * block.groups.count
    return pixels * block.channels.count * block.filters.count * dims.kernel_size
