# A Correlation (see correlation.py) and its tiles, as the kernels read them.

from cupyops.cpu.runtime.channels_last cimport Region
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, steps_inside, take_block, volume
from cupyops.cpu.simd.loops cimport Index, Span


cdef struct Axis:
    Index size, outputs, taps, stride, dilation, shift


cdef struct Pitches:
    Index channel, pixel


cdef struct Dimensions:
    Index batch, groups, channels, filters, kernel_size, channel_pitch, filter_pitch
    Axis axes[3]
    Index size[3]
    Index target_size[3]
    Pitches source, target
    Index phases[3]
    Index images  # in one tile
    Index tile[3]
    Index tiles_per_image


cdef struct Tile:
    Span images
    Span outputs[3]


cdef inline Dimensions read_dimensions(correlation, tiling) except *:
    """With no tiling, a tile is one output."""
    cdef Dimensions dims
    cdef Index i
    dims.batch, dims.groups = correlation.batch, correlation.groups
    dims.channels, dims.filters = correlation.channels, correlation.filters
    dims.kernel_size = correlation.kernel_size
    dims.images = tiling.images if tiling else 1
    dims.channel_pitch = correlation.channel_pitch
    dims.filter_pitch = correlation.filter_pitch
    dims.tiles_per_image = 1
    for i in range(3):
        axis = correlation.axes[i]
        dims.axes[i] = axis._asdict()
        dims.size[i], dims.target_size[i] = axis.size, axis.target_size
        dims.phases[i], dims.tile[i] = len(axis.phases), tiling.tile[i] if tiling else 1
        dims.tiles_per_image *= ceil_div(axis.outputs, dims.tile[i])
    input_last, output_last = correlation.layouts
    dims.source = _pitches(input_last, dims.groups * dims.channels, dims.size)
    dims.target = _pitches(output_last, dims.groups * dims.filters, dims.target_size)
    return dims


cdef inline Pitches _pitches(bint channels_last, Index planes, const Index* size) noexcept:
    return Pitches(1, planes) if channels_last else Pitches(volume(size), 1)


cdef inline double work_of(Dimensions* dims) noexcept:
    """Multiply-adds, counted eight to an element visit."""
    cdef double work = dims.batch * dims.groups * (dims.channels * dims.filters / 8.0)
    cdef Index i
    for i in range(3):
        work *= dims.axes[i].outputs
    return work * dims.kernel_size


cdef inline Index tile_count(Dimensions* dims) noexcept nogil:
    return ceil_div(dims.batch, dims.images) * dims.tiles_per_image


cdef inline Tile tile_at(Dimensions* dims, Index number) noexcept nogil:
    cdef Tile tile
    cdef Index i
    for i in range(2, -1, -1):
        tile.outputs[i] = take_block(&number, dims.tile[i], dims.axes[i].outputs)
    tile.images = block_of(number, dims.images, dims.batch)
    return tile


cdef inline Index in_source(Dimensions* dims, Index image, Index channel) noexcept nogil:
    """Where an input plane starts. Channels count across the groups."""
    return image * dims.groups * dims.channels * volume(dims.size) + channel * dims.source.channel


cdef inline Index in_target(Dimensions* dims, Index image, Index filter) noexcept nogil:
    """Where an output plane starts. Filters count across the groups."""
    cdef Index planes = dims.groups * dims.filters
    return image * planes * volume(dims.target_size) + filter * dims.target.channel


cdef inline Index in_weights(
    Dimensions* dims, Index group, Index filter, Index channel
) noexcept nogil:
    cdef Index first = group * dims.filters * dims.channels * dims.kernel_size
    return first + filter * dims.filter_pitch + channel * dims.channel_pitch


cdef inline Span taps_inside(const Axis* axis, Index output) noexcept nogil:
    """The taps of an output that read the input and not its padding."""
    return steps_inside(output * axis.stride + axis.shift, axis.dilation, axis.taps, axis.size)


cdef inline Region results_of(Dimensions* dims, Tile* tile) noexcept nogil:
    """Where all the phases of a tile's outputs lie in their planes, which they may overhang."""
    cdef Span spans[3]
    cdef Index i
    for i in range(3):
        spans[i] = Span(tile.outputs[i].start * dims.phases[i],
                        tile.outputs[i].count * dims.phases[i])
    return Region(spans[0], spans[1], spans[2])
