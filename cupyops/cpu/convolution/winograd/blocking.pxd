# How Winograd's tiles, channels and filters are cut into blocks that stay in cache.

from libcpp.vector cimport vector

from cupyops.cpu.convolution.dimensions cimport Axis, Dimensions
from cupyops.cpu.convolution.loops cimport panel_width
from cupyops.cpu.runtime.counting cimport even_block, round_up, skewed
from cupyops.cpu.simd.loops cimport Index, Step


cdef enum:
    POINTS = 36


cdef struct Blocking:
    Index all_tiles  # in one slice of all the images
    Index tiles, slices  # in a task
    Index strip  # the tiles along a row that are copied at once
    Index channels, transposed  # of the filters, that are transformed and transposed at once
    Index panel  # its width, in channels for the inputs and in filters for the weights
    # The transformed inputs are [point][panel][slot][tile]. Slice z's tap is in slot z + tap * hop.
    Index hop, panel_tiles
    Index input_pitch, filter_pitch, output_pitch  # between points


cdef inline Blocking blocking_of(Dimensions* dims, Index plane_tiles, Index lanes, most) except *:
    """Fit the largest blocks, a costs.WinogradBlocks, to one correlation."""
    cdef const Axis* depth = dims.axes
    cdef bint shares = depth.taps > 1 and depth.stride == depth.dilation
    cdef Index sharing = min(depth.outputs, most.slices) if shares else 1
    cdef Blocking size
    size.all_tiles = dims.batch * plane_tiles
    size.tiles = even_block(size.all_tiles, most.tiles // sharing)
    size.slices = even_block(depth.outputs, most.tiles // size.tiles)
    size.strip, size.transposed = most.strip, most.transposed
    size.panel = min(panel_width(lanes), round_up(max(dims.channels, dims.filters), lanes))
    size.channels = round_up(even_block(dims.channels, most.channels), size.panel)
    size.hop = 1 if shares else size.slices
    size.panel_tiles = (size.slices + (depth.taps - 1) * size.hop) * size.tiles
    size.input_pitch = skewed(round_up(dims.channels, size.panel) * size.panel_tiles)
    size.filter_pitch = skewed(size.channels * size.panel)
    size.output_pitch = skewed(size.slices * size.tiles * size.panel)
    return size


cdef inline void list_steps(Blocking* size, vector[Step]* steps) except *:
    """Say where each channel of a block lies in the transformed inputs and filters."""
    cdef Index c, lane
    for c in range(size.channels):
        lane = c % size.panel
        steps.push_back(Step((c - lane) * size.panel_tiles + lane, c * size.panel))
