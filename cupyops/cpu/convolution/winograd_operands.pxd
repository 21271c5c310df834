# One call of Winograd's method, as its transforms and its safeguards read it.

from cupyops.cpu.convolution.tiles cimport Problem
from cupyops.cpu.simd.loops cimport Index


cdef struct Taps:
    Index first, in_depth, in_row  # where the first weight lies in a filter, and the steps from it


cdef struct Operands:
    Problem* problem
    Taps taps
    Index tiles_y, tiles_x  # in a slice
    const void* x
    const void* w
    const void* bias
    void* y
