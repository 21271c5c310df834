# The vector loops that every family may use. The headers beside this file say what each one does.

from libcpp cimport bool

ctypedef fused real:
    float
    double

cdef extern from "simd/loops.hpp" namespace "cupyops" nogil:
    ctypedef Py_ssize_t Index

    struct Half:
        pass

    enum class Element:
        Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Half, Float, Double

    struct Rectangle:
        char* first
        Index pitch, step
        Element element
        bool swapped

    T element_at[T](const char*, Element, bool)

    struct Step:
        Index left, right

    struct Steps:
        const Step* at
        Index count

    struct Row:
        Index left, out

    struct RowList:
        const Row* at
        Index count

    struct Span:
        Index start, count

    struct Bounds:
        const void* begin
        const void* end

    struct Patch:
        Index rows, columns
        Span valid_rows, valid_columns
        Index origin, row_step, column_step

    struct Bins:
        Index count[3]
        const Span* spans[3]
        Index origin
        Index pitch[3]
        Index image_pitch[3]
        const void* ahead[2]

    cppclass Ahead:
        void restart(double)
        bool full()
        void fetch(Index)
        void add[T](const T*, Index, Index, Index)

    cppclass Loops[T]:
        Index lanes, panel
        void widen(Index, const Half*, float*)
        void narrow(Index, const float*, Half*)
        void read(const Rectangle&, Index, Index, T*, Index)
        void write(Index, Index, const T*, Index, const Rectangle&)
        void transpose(Index, Index, const T*, Index, T*, Index)
        void interleave(Index, Index, Index, const T*, Index, Index, T*, Index)
        void copy_patch(const Patch&, Index, const T*, Index, Bounds, T*, Index)
        void product(Index, Index, Steps, const T*, Index, const T*, T*, Index, const T*, bool,
                     Ahead*)
        void listed_product(RowList, Index, Steps, const T*, const T*, T*, const T*, bool, Ahead*)
        void dots(Index, Index, Steps, const T*, Index, const T*, T*, Index, Ahead*)
        void lanewise_product(Index, Index, Index, Steps, const T*, const T*, Index, const T*, T*,
                              Index, Index, Ahead*)
        void lanewise_dots(Index, Index, Index, Steps, const T*, const T*, Index, T*,
                           Ahead*)
        void bin_maxima(const Bins&, Index, const T*, T*, T*)
        void bin_averages(const Bins&, Index, const Index*, const T*, const T*, T*)
        void spread_bins(const Bins&, Index, const Index*, const T*, const T*, T*)


cdef const Loops[float]* floats
cdef const Loops[double]* doubles

cdef const void* table_named(str name) except NULL
