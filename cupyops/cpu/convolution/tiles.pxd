# A Correlation (see correlation.py) and its tiles, as the kernels read them.

from cupyops.cpu.counting cimport block_of, ceil_div, steps_inside, take_block, volume
from cupyops.cpu.loops cimport Index, Span


cdef struct Axis:
    Index size, outputs, taps, stride, dilation, shift
    Index weight_first, weight_step, target_size, target_first, target_step


cdef struct Problem:
    Index batch, groups, channels, filters, kernel_size, channel_pitch, filter_pitch
    Axis axes[3]
    Index size[3]
    Index target_size[3]
    Index images  # in one tile
    Index tile[3]


cdef struct Tile:
    Span images
    Span outputs[3]


cdef struct Operands:
    const void* x
    const void* w
    const void* bias
    void* y


cdef inline Problem read_problem(correlation, Index images, tile) except *:
    cdef Problem problem
    cdef Index i
    problem.batch, problem.groups = correlation.batch, correlation.groups
    problem.channels, problem.filters = correlation.channels, correlation.filters
    problem.kernel_size, problem.images = correlation.kernel_size, images
    problem.channel_pitch = correlation.channel_pitch
    problem.filter_pitch = correlation.filter_pitch
    for i in range(3):
        problem.axes[i] = correlation.axes[i]._asdict()
        problem.size[i], problem.target_size[i] = problem.axes[i].size, problem.axes[i].target_size
        problem.tile[i] = tile[i]
    return problem


cdef inline double work_of(Problem* problem) noexcept:
    """Multiply-adds, counted eight to an element visit."""
    cdef double work = problem.batch * problem.groups * (problem.channels * problem.filters / 8.0)
    cdef Index i
    for i in range(3):
        work *= problem.axes[i].outputs * <double>problem.axes[i].taps
    return work


cdef inline Index tile_count(Problem* problem) noexcept nogil:
    cdef Index i, count = ceil_div(problem.batch, problem.images)
    for i in range(3):
        count *= ceil_div(problem.axes[i].outputs, problem.tile[i])
    return count


cdef inline Tile tile_at(Problem* problem, Index number) noexcept nogil:
    cdef Tile tile
    cdef Index i
    for i in range(2, -1, -1):
        tile.outputs[i] = take_block(&number, problem.tile[i], problem.axes[i].outputs)
    tile.images = block_of(number, problem.images, problem.batch)
    return tile


cdef inline Index in_source(Problem* problem, Index image, Index channel) noexcept nogil:
    """Where an input plane starts. Channels count across the groups."""
    return (image * problem.groups * problem.channels + channel) * volume(problem.size)


cdef inline Index in_target(Problem* problem, Index image, Index filter) noexcept nogil:
    """Where an output plane starts. Filters count across the groups."""
    return (image * problem.groups * problem.filters + filter) * volume(problem.target_size)


cdef inline Index in_weights(
    Problem* problem, Index group, Index filter, Index channel
) noexcept nogil:
    cdef Index first = group * problem.filters * problem.channels * problem.kernel_size
    return first + filter * problem.filter_pitch + channel * problem.channel_pitch


cdef inline Span taps_inside(const Axis* axis, Index output) noexcept nogil:
    """The taps of an output that read the input and not its padding."""
    return steps_inside(output * axis.stride + axis.shift, axis.dilation, axis.taps, axis.size)


cdef inline Index target_of(Problem* problem, Tile* tile, Index z, Index y) noexcept nogil:
    """Where a row of a tile's outputs starts in its plane."""
    cdef const Axis* axes = problem.axes
    z = axes[0].target_first + (tile.outputs[0].start + z) * axes[0].target_step
    y = axes[1].target_first + (tile.outputs[1].start + y) * axes[1].target_step
    cdef Index x = axes[2].target_first + tile.outputs[2].start * axes[2].target_step
    return (z * axes[1].target_size + y) * axes[2].target_size + x
