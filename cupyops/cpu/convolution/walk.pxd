# The walk through a job's blocks, in which each block's loops fetch the memory of the next.

from cython.parallel cimport prange

from cupyops.cpu.convolution.blocks cimport (
    Block,
    Job,
    block_at,
    first_weight,
    planes_in,
    planes_out,
)
from cupyops.cpu.convolution.dimensions cimport Axis, Dimensions, Tile, results_of
from cupyops.cpu.convolution.loops cimport ConvolutionLoops
from cupyops.cpu.runtime.channels_last cimport Region
from cupyops.cpu.runtime.counting cimport steps_inside, volume
from cupyops.cpu.simd.loops cimport Ahead, Index, Span, real


cdef inline void walk(
    const ConvolutionLoops[real]* simd, void* plan, Job* job, int threads,
    void (*visit)(const ConvolutionLoops[real]*, void*, Job*, Block*, Ahead*) noexcept nogil,
) noexcept:
    cdef Index task
    for task in prange(job.tasks, nogil=True, num_threads=threads, schedule="guided"):
        _walk_task(simd, plan, job, task, visit)


cdef inline void _walk_task(
    const ConvolutionLoops[real]* simd, void* plan, Job* job, Index task,
    void (*visit)(const ConvolutionLoops[real]*, void*, Job*, Block*, Ahead*) noexcept nogil,
) noexcept nogil:
    cdef bint fetches = job.fetches_x or job.fetches_w or job.fetches_y
    cdef Block block, following = block_at(job, task, 0)
    cdef Index number = 0
    cdef Ahead ahead
    while True:
        block, number = following, number + 1
        # Taps in the padding are skipped, so the fetches aim to end early.
        ahead.restart(0.8 * _work_in(job.dims, &block))
        if not block.ends_task:
            following = block_at(job, task, number)
            _add_block(&ahead, job, &following, <real*>job.x)
        elif fetches and task + 1 < job.tasks:
            following = block_at(job, task + 1, 0)
            _add_block(&ahead, job, &following, <real*>job.x)
        visit(simd, plan, job, &block, &ahead)
        if block.ends_task:
            return


cdef inline void _add_block(Ahead* ahead, Job* job, Block* block, const real* x) noexcept nogil:
    cdef Dimensions* dims = job.dims
    if job.fetches_w:
        _add_weights(ahead, dims, block, <real*>job.w + first_weight(job, block))
    if job.fetches_x and block.panel == 0:
        _add_inputs(ahead, dims, &block.tile, planes_in(job, block), x)
    if job.fetches_y and (job.chunks or block.last):
        _add_region(ahead, <real*>job.y, dims.target_size, dims.groups * dims.filters,
                    block.tile.images, planes_out(job, block), results_of(dims, &block.tile))


cdef inline double _work_in(Dimensions* dims, Block* block) noexcept nogil:
    cdef const Span* outputs = block.tile.outputs
    cdef double pixels = outputs[0].count * outputs[1].count * outputs[2].count
    pixels *= block.tile.images.count * block.groups.count
    return pixels * block.channels.count * block.filters.count * dims.kernel_size


cdef inline void _add_weights(
    Ahead* ahead, Dimensions* dims, Block* block, const real* w
) noexcept nogil:
    cdef Index taps = dims.kernel_size
    if dims.channel_pitch == taps:
        ahead.add(w, block.channels.count * taps, block.filters.count, dims.filter_pitch)
    else:
        ahead.add(w, block.filters.count * taps, block.channels.count, dims.channel_pitch)


cdef inline void _add_inputs(
    Ahead* ahead, Dimensions* dims, Tile* tile, Span planes, const real* x
) noexcept nogil:
    cdef Span spans[3]
    cdef const Axis* axis
    cdef Index i, count
    for i in range(3):
        axis, count = dims.axes + i, tile.outputs[i].count
        spans[i] = Span(tile.outputs[i].start * axis.stride + axis.shift,
                        (count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1)
        if spans[i].count > 2 * count * axis.taps:  # most of it would go unread
            return
    _add_region(ahead, x, dims.size, dims.groups * dims.channels, tile.images, planes,
                Region(spans[0], spans[1], spans[2]))


cdef inline void _add_region(
    Ahead* ahead, const real* array, const Index* size, Index all_planes, Span images, Span planes,
    Region region,
) noexcept nogil:
    cdef Span z = _clipped(region.z, size[0]), y = _clipped(region.y, size[1])
    cdef Span x = _clipped(region.x, size[2])
    if not (z.count and y.count and x.count):
        return
    array += (z.start * size[1] + y.start) * size[2] + x.start
    if x.count == size[2]:
        x.count, y.count = x.count * y.count, 1
        if x.count == size[1] * size[2]:
            x.count, z.count = x.count * z.count, 1
    cdef Index image, i, j, first
    for image in range(images.start, images.start + images.count):
        first = (image * all_planes + planes.start) * volume(size)
        for i in range(z.count):
            for j in range(0 if ahead.full() else y.count):
                ahead.add(array + first + (i * size[1] + j) * size[2], x.count, planes.count,
                          volume(size))


cdef inline Span _clipped(Span span, Index size) noexcept nogil:
    cdef Span inside = steps_inside(span.start, 1, span.count, size)
    return Span(span.start + inside.start, inside.count)
