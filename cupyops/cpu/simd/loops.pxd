# The vector inner loops. simd/loops.hpp and the headers beside it say what each one does.

from libcpp cimport bool

ctypedef fused real:
    float
    double

cdef extern from "simd/loops.hpp" namespace "cupyops" nogil:
    ctypedef Py_ssize_t Index

    struct Step:
        Index a, b

    struct Steps:
        const Step* at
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

    struct Stencil:
        Index rows, columns, stride
        Steps steps
        Index taps, tap_pitch, x_pitch, y_pitch

    enum class Reduction:
        Sum, Maximum, Argmax

    struct Windows:
        Index count
        const Span* spans
        Index dilation, kernel, stride, first

    struct Tap:
        Index rank, pixels
        Index size[3]
        const int* position[3]
        Index shift[3]
        Index offset_pitch
        unsigned differentiated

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
        void transpose(Index, Index, const T*, Index, T*, Index)
        void interleave(Index, Index, Index, const T*, Index, Index, T*, Index)
        void copy_patch(const Patch&, Index, const T*, Index, Bounds, T*, Index)
        void product(Index, Index, Steps, const T*, Index, const T*, T*, Index, const T*, bool,
                     Ahead*)
        void listed_product(Steps, Index, Steps, const T*, const T*, T*, const T*, bool, Ahead*)
        void dots(Index, Index, Steps, const T*, Index, const T*, T*, Index, Ahead*)
        void stencil(const Stencil&, const T*, const T*, T*, T, bool, Ahead*)
        void lanewise_product(Index, Index, Index, Steps, const T*, const T*, Index, const T*, T*,
                              Index, Index, Ahead*)
        void lanewise_dots(Index, Index, Index, Steps, const T*, const T*, Index, T*,
                           Ahead*)
        void add_magnitudes(Index, Index, const T*, Index, T*)
        void largest_magnitudes(Index, Index, const T*, Index, T*)
        void transform_filters(Index, const T*, Index, T*, Index)
        void transform_inputs(Index, Index, const T*, Index, T*, Index, Index)
        void transform_outputs(Index, Index, const T*, Index, Index, const T*, T*)
        void pool_columns(Reduction, const Windows&, Index, Index, const T*, Index, Bounds, Index,
                          Index, T*, T*, Index)
        void pool_rows(Reduction, const Windows&, Index, const T*, const T*, Index, T*, T*, Index)
        void sample(const Tap&, Index, const T*, const T*, const T*, T*, Index)
        void sample_grads(const Tap&, Index, const T*, const T*, const T*, const T*, Index, T*, T*,
                          T*)
        void ious(Index, const T*, T, const T*, Index, Index, T*)
        bool any_iou_above(Index, const T*, T, const T*, Index, Index, T)
        void bin_maxima(const Bins&, Index, const T*, T*, T*)
        void bin_averages(const Bins&, Index, const Index*, const T*, const T*, T*)
        void spread_bins(const Bins&, Index, const Index*, const T*, const T*, T*)

    struct LoopTable:
        Loops[float] float32
        Loops[double] float64
