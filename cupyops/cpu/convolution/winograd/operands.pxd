# One call of Winograd's method, as its transforms and its safeguards read it.

from cupyops.cpu.convolution.dimensions cimport Dimensions
from cupyops.cpu.simd.loops cimport Index


cdef struct TapOrder:
    Index first, in_depth, in_row  # where the first weight lies in a filter, and the steps from it


cdef struct Operands:
    Dimensions* dims
    TapOrder taps
    Index tiles_y, tiles_x  # in a slice
    const void* x
    const void* w
    const void* bias
    void* y
