# The vector loops for convolution. The headers beside this file say what each does.

from libcpp cimport bool

from cupyops.cpu.simd.activations cimport Activation
from cupyops.cpu.simd.loops cimport Ahead, Index, Loops, Span, Steps


cdef extern from "convolution/loops.hpp" namespace "cupyops" nogil:
    const int IDENTITY "cupyops::kIdentity"
    const Index NARROW_ROWS "cupyops::kNarrowRows"

    cppclass Epilogue[T]:
        const T* bias
        const T* residual
        Activation activation

    bool is_rectifier(Activation)

    struct WindowTable:
        Index outputs
        Steps taps
        const void* const* sources
        const Index* targets

    struct Upcoming:
        const void* first
        Index bytes

    cppclass PanelProduct[T]:
        Span channels
        Index filters
        const T* weights
        T* y
        bool accumulate
        Epilogue[T] last

    struct Slide:
        Index outputs, taps, stride
        Span columns
        Steps rows
        Index channels, tap_pitch

    struct StripPixels:
        Index origin, pixel_pitch, row_pitch
        Span rows, columns

    struct Stencil:
        Index rows, columns, stride
        Steps steps
        Index taps, tap_pitch, x_pitch, y_pitch

    cppclass ConvolutionLoops[T](Loops[T]):
        void finish(Index, Index, const T*, Index, const Epilogue[T]&, T*, Index)
        void stencil(const Stencil&, const T*, const T*, T*, T, bool, Ahead*)
        void panel_product(const WindowTable&, const PanelProduct[T]&, Upcoming)
        void panel_dots(const WindowTable&, Span, Index, Index, const T*, T*)
        void narrow_product(const WindowTable&, Index, Index, const T*, Index, const Epilogue[T]&,
                            T*)
        void narrow_dots(const WindowTable&, Index, Index, const T*, T*, Index)
        void sliding_product(const Slide&, const T*, const T*, const Epilogue[T]&, T*)
        void add_magnitudes(Index, Index, const T*, Index, T*)
        void largest_magnitudes(Index, Index, const T*, Index, T*)
        void largest_in_rows(Index, Index, const T*, Index, T*)
        void transform_filters(Index, const T*, Index, T*, Index)
        void transform_inputs(Index, Index, const T*, const StripPixels&, T*, Index, Index)
        void transform_outputs(Index, Index, const T*, Index, Index, const Epilogue[T]&, T*,
                               const StripPixels&)


cdef const ConvolutionLoops[float]* floats
cdef const ConvolutionLoops[double]* doubles


cdef inline Index panel_width(Index lanes) noexcept:
    """The columns of the product's usual register tile, in the dtype that has this many lanes."""
    return floats.panel // floats.lanes * lanes
