# One call of Winograd's method, as its transforms and its safeguards read it.

from libc.stdint cimport uint16_t

from cupyops.cpu.convolution.dimensions cimport Dimensions, in_target
from cupyops.cpu.convolution.images cimport Target
from cupyops.cpu.runtime.counting cimport take_digit
from cupyops.cpu.simd.loops cimport Index

ctypedef uint16_t Marks  # bit 4 * i + j stands for a tile's output in row i and column j


cdef struct Place:
    Index group, image, z, y, x


cdef struct TapOrder:
    Index first, in_depth, in_row  # where the first weight lies in a filter, and the steps from it


cdef struct Operands:
    Dimensions* dims
    TapOrder taps
    Index tiles_y, tiles_x  # in a slice
    const void* x
    const void* w
    Target target


cdef inline Index all_slices(Operands* operands) noexcept nogil:
    return operands.dims.groups * operands.dims.batch * operands.dims.axes[0].outputs


cdef inline Index all_tiles(Operands* operands) noexcept nogil:
    return all_slices(operands) * operands.tiles_y * operands.tiles_x


cdef inline Place first_output(Operands* operands, Index number) noexcept nogil:
    """Where a tile's first output lies. A group's tiles are consecutive."""
    cdef Place tile
    tile.x = 4 * take_digit(&number, operands.tiles_x)
    tile.y = 4 * take_digit(&number, operands.tiles_y)
    tile.z = take_digit(&number, operands.dims.axes[0].outputs)
    tile.image = take_digit(&number, operands.dims.batch)
    tile.group = number
    return tile


cdef inline Index in_outputs(Dimensions* dims, Place output) noexcept nogil:
    """Where the result of a group's first filter lies."""
    cdef const Index* size = dims.target_size
    cdef Index plane = in_target(dims, output.image, output.group * dims.filters)
    return plane + ((output.z * size[1] + output.y) * size[2] + output.x) * dims.target.pixel
