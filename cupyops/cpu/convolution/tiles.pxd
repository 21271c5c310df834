# A Correlation (see correlation.py) and its tiles, as the kernels read them.

from cupyops.cpu.runtime.channels_last cimport Region
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, steps_inside, take_block, volume
from cupyops.cpu.simd.loops cimport Index, Span


cdef struct Axis:
    Index size, outputs, taps, stride, dilation, shift


cdef struct Problem:
    Index batch, groups, channels, filters, kernel_size, channel_pitch, filter_pitch
    Axis axes[3]
    Index size[3]
    Index target_size[3]
    Index phases[3]
    Index images  # in one tile
    Index tile[3]
    Index tiles_per_image


cdef struct Tile:
    Span images
    Span outputs[3]


cdef inline Problem read_problem(correlation, tiling) except *:
    """With no tiling, a tile is one output."""
    cdef Problem problem
    cdef Index i
    problem.batch, problem.groups = correlation.batch, correlation.groups
    problem.channels, problem.filters = correlation.channels, correlation.filters
    problem.kernel_size = correlation.kernel_size
    problem.images = tiling.images if tiling else 1
    problem.channel_pitch = correlation.channel_pitch
    problem.filter_pitch = correlation.filter_pitch
    problem.tiles_per_image = 1
    for i in range(3):
        axis = correlation.axes[i]
        problem.axes[i] = axis._asdict()
        problem.size[i], problem.target_size[i] = axis.size, axis.target_size
        problem.phases[i], problem.tile[i] = len(axis.phases), tiling.tile[i] if tiling else 1
        problem.tiles_per_image *= ceil_div(axis.outputs, problem.tile[i])
    return problem


cdef inline double work_of(Problem* problem) noexcept:
    """Multiply-adds, counted eight to an element visit."""
    cdef double work = problem.batch * problem.groups * (problem.channels * problem.filters / 8.0)
    cdef Index i
    for i in range(3):
        work *= problem.axes[i].outputs
    return work * problem.kernel_size


cdef inline Index tile_count(Problem* problem) noexcept nogil:
    return ceil_div(problem.batch, problem.images) * problem.tiles_per_image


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


cdef inline Region results_of(Problem* problem, Tile* tile) noexcept nogil:
    """Where all the phases of a tile's outputs lie in their planes, which they may overhang."""
    cdef Span spans[3]
    cdef Index i
    for i in range(3):
        spans[i] = Span(tile.outputs[i].start * problem.phases[i],
                        tile.outputs[i].count * problem.phases[i])
    return Region(spans[0], spans[1], spans[2])
