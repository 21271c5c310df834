# The vector loops for normalisation. The headers beside this file say what each does.

from cupyops.cpu.simd.loops cimport Index, Loops


cdef extern from "normalization/loops.hpp" namespace "cupyops" nogil:
    enum:
        SHIFT, LINEAR, SQUARE, OTHER, PRODUCT, SUMS

    enum:
        CENTRE, SLOPE, OFFSET, FIRST, SECOND, SCALE, RESIDUE, TERMS

    struct Extent:
        Index images, rows, columns

    struct Block:
        void* at
        Index image_pitch, row_pitch

    struct Combination:
        Block x, g, h, out
        const void* weight
        const void* bias

    cppclass NormalizationLoops[T](Loops[T]):
        void sum_rows(Extent, Block, Block, const T*, T*, Index)
        void sum_columns(Extent, Block, Block, T*, Index)
        void combine_rows(Extent, const Combination&, const T*, Index)
        void combine_columns(Extent, const Combination&, const T*, Index)
        void sum_parameter_grads(Extent, Block, Block, const T*, Index, T*, T*)


cdef const NormalizationLoops[float]* floats
cdef const NormalizationLoops[double]* doubles
