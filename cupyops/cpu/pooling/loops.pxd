# The vector loops for pooling. The headers beside this file say what each does.

from cupyops.cpu.simd.loops cimport Bounds, Index, Loops, Span


cdef extern from "pooling/loops.hpp" namespace "cupyops" nogil:
    enum class Reduction:
        Sum, Maximum, Argmax

    struct Windows:
        Index count
        const Span* spans
        Index dilation, kernel, stride, first

    cppclass PoolingLoops[T](Loops[T]):
        void pool_columns(Reduction, const Windows&, Index, Index, const T*, Index, Bounds, Index,
                          Index, T*, T*, Index)
        void pool_rows(Reduction, const Windows&, Index, const T*, const T*, Index, T*, T*, Index)


cdef const PoolingLoops[float]* floats
cdef const PoolingLoops[double]* doubles
