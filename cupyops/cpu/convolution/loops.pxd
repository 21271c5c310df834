# The vector loops for convolution. The headers beside this file say what each does.

from libcpp cimport bool

from cupyops.cpu.simd.loops cimport Ahead, Index, Loops, Steps


cdef extern from "convolution/loops.hpp" namespace "cupyops" nogil:
    struct Stencil:
        Index rows, columns, stride
        Steps steps
        Index taps, tap_pitch, x_pitch, y_pitch

    cppclass ConvolutionLoops[T](Loops[T]):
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


cdef const ConvolutionLoops[float]* floats
cdef const ConvolutionLoops[double]* doubles


cdef inline Index panel_width(Index lanes) noexcept:
    """The columns of the product's usual register tile, in the dtype that has this many lanes."""
    return floats.panel // floats.lanes * lanes
