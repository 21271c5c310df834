# The vector loops for pooling. The headers beside this file say what each does.

from libcpp cimport bool

from cupyops.cpu.simd.loops cimport Bounds, Index, Loops, Span


cdef extern from "pooling/loops.hpp" namespace "cupyops" nogil:
    enum class Reduction:
        Sum, Maximum, Argmax

    struct Windows:
        Index count
        const Span* spans
        Index dilation, kernel, stride, first

    struct Pixels:
        void* values
        void* indices
        bool half
        Index size, first, pitch, ahead

    struct PixelRow:
        Index offset, index

    struct PixelWindows:
        Index count
        const Span* spans
        Index dilation
        const PixelRow* rows
        Index row_count
        const double* divisors
        double divisor
        Index first_index

    cppclass PoolingLoops[T](Loops[T]):
        void pool_columns(Reduction, const Windows&, Index, Index, const T*, Index, Bounds, Index,
                          Index, T*, T*, Index)
        void pool_rows(Reduction, const Windows&, Index, const T*, const T*, Index, T, T*, T*,
                       Index)
        void pool_pixels(Reduction, const PixelWindows&, Index, const Pixels&, const Pixels&)
        void average_squares(Index, Index, const T*, T*)
        void spread_squares(Index, Index, const T*, T*)


cdef const PoolingLoops[float]* floats
cdef const PoolingLoops[double]* doubles
