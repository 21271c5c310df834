# A patch is a zero-padded copy of a tile's inputs, laid out as a Tiling says (see tiling.py).

from cupyops.cpu.convolution.blocks cimport Block, planes_in
from cupyops.cpu.convolution.dimensions cimport Axis, Dimensions, Tile, in_source
from cupyops.cpu.convolution.loops cimport ConvolutionLoops
from cupyops.cpu.runtime.counting cimport skewed, steps_inside, take_digit, volume
from cupyops.cpu.simd.loops cimport Bounds, Index, Patch, Span, real


cdef struct PatchLayout:
    Index lines[3]
    Index halo[3]
    Index spacing[3]
    Index shape[3]  # of one image's cells, in one combination of lines
    Index pitch[3]  # between the cells of neighbouring outputs
    Index channel_pitch
    bint pads_depth  # if not, slices of padding are left unwritten


cdef inline PatchLayout read_layout(tiling, Index lanes) except *:
    cdef PatchLayout layout
    cdef Index i, cells = 1
    layout.pads_depth = False
    layout.channel_pitch = skewed(tiling.cells + lanes)
    for i in range(2, -1, -1):
        axis = tiling.axes[i]
        layout.lines[i], layout.halo[i], layout.spacing[i] = axis.lines, axis.halo, axis.spacing
        layout.shape[i], layout.pitch[i] = tiling.shape[i], cells * layout.spacing[i]
        cells *= layout.shape[i]
    return layout


cdef inline void copy_inputs(
    const ConvolutionLoops[real]* simd, Dimensions* dims, PatchLayout* layout, Block* block,
    Bounds inputs, real* patch,
) noexcept nogil:
    """Fill the patch in order, since each copy may spill into the place of the next."""
    cdef const Axis* axes = dims.axes
    cdef Tile* tile = &block.tile
    cdef Span planes = planes_in(dims, block)
    cdef real* x = <real*>inputs.begin + in_source(dims, tile.images.start, planes.start)
    cdef Index first[3]
    cdef Index step[3]
    cdef Index cells[3]
    cdef Span inside[3]
    cdef Index line, rest, i, image, z, number
    cdef bint padding
    for i in range(3):
        step[i] = axes[i].stride if layout.spacing[i] == 1 else 1
        cells[i] = (tile.outputs[i].count - 1) * layout.spacing[i] + 1 + layout.halo[i]
    cdef Patch shape
    shape.rows, shape.columns = cells[1], layout.shape[2]
    shape.row_step, shape.column_step = step[1] * axes[2].size, step[2]
    for line in range(volume(layout.lines)):
        rest = line
        for i in range(2, -1, -1):
            first[i] = tile.outputs[i].start * axes[i].stride + axes[i].shift
            first[i] += take_digit(&rest, layout.lines[i]) * axes[i].dilation
            inside[i] = steps_inside(first[i], step[i], cells[i], axes[i].size)
        shape.valid_columns = inside[2]
        for image in range(tile.images.count):
            for z in range(cells[0]):
                padding = not inside[0].start <= z < inside[0].start + inside[0].count
                if padding and not layout.pads_depth:
                    continue
                shape.valid_rows = Span(0, 0) if padding else inside[1]
                if shape.valid_rows.count:
                    shape.origin = (first[0] + z * step[0]) * axes[1].size + first[1]
                    shape.origin = shape.origin * axes[2].size + first[2]
                number = (line * dims.images + image) * layout.shape[0] + z
                simd.copy_patch(shape, planes.count, x + in_source(dims, image, 0),
                                volume(dims.size), inputs,
                                patch + number * layout.shape[1] * layout.shape[2],
                                layout.channel_pitch)
