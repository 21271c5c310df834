# The vector loops for pooling. The headers beside this file say what each does.

from libcpp cimport bool

from cupyops.cpu.simd.loops cimport Bounds, Element, Index, Loops, Rectangle, Span


cdef extern from "pooling/loops.hpp" namespace "cupyops" nogil:
    enum class Reduction:
        Sum, Maximum, Argmax

    struct Windows:
        Index count
        const Span* spans
        Index dilation, kernel, stride, first

    struct Sheet:
        char* values
        char* indices
        Index pitch

    struct Line:
        Index taps, step, stride, skip, spread
        Span filled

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

    cppclass TileLoops:
        Element element
        Index itemsize, lanes
        void read(const Rectangle&, Index, Index, char*, Index)
        void write(Index, Index, const char*, Index, const Rectangle&)
        void pool_lines(Reduction, const Line&, Index, Index, Sheet, Sheet, char*, Sheet)
        void pool_rows(Reduction, const Windows&, Index, Sheet, double, Sheet, char*)
        void pool_columns(Reduction, const Windows&, Index, Index, Sheet, Bounds, Index, Index,
                          Sheet)
        void number(Index, Index, Index, Index, Index, Sheet)
        void divide(Index, Index, Sheet, double, const double*, const void*)

    cppclass PoolingLoops[T](Loops[T]):
        TileLoops real_tiles, integer_tiles
        TileLoops narrow_tiles[4]
        void pool_pixels(Reduction, const PixelWindows&, Index, const Pixels&, const Pixels&)
        void average_squares(Index, Index, const T*, T*)
        void spread_squares(Index, Index, const T*, T*)


cdef const PoolingLoops[float]* floats
cdef const PoolingLoops[double]* doubles
