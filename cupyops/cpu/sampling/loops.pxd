# The vector loops for grids and attention. The headers beside this file say what each does.

from libcpp cimport bool

from cupyops.cpu.simd.loops cimport Ahead, Index, Loops, Rectangle, Span


cdef extern from "sampling/loops.hpp" namespace "cupyops" nogil:
    const unsigned OUTSIDE "cupyops::kOutside"
    const int WIDEST_BLOCK "cupyops::kWidestBlock"

    enum:
        LONGEST_TILE "cupyops::kLongestTile"

    enum Edge:
        pass

    struct Ruler:
        Index size
        double scale, shift

    struct Level:
        Ruler rulers[3]
        Span pixels

    struct Sampling:
        Index rank, taps, corners
        Edge edge
        int orders[3]
        const Level* levels
        Index points

    cppclass Planes:
        Rectangle array
        Index count, width, height, row, slice
        bool is_even, is_plain
        Index offset_of(unsigned) const

    cppclass Queries[T]:
        Index count, pitch
        Span levels
        const T* positions
        const T* weights
        Ahead* ahead

    cppclass SamplingLoops[T](Loops[T]):
        void sample_across_channels(const Sampling&, const Queries[T]&, Index, const T*, Index,
                                    const T*, T*, Index)
        void sample_across_positions(const Sampling&, const Queries[T]&, const Planes&, T*, Index)
        void grads_across_channels(const Sampling&, const Queries[T]&, Index, const T*, Index,
                                   const T*, const T*, Index, T*, T*)
        void grads_across_positions(const Sampling&, const Queries[T]&, const Planes&, const T*,
                                    Index, T*, T*)
        void nearest_pixels(const Sampling&, const Queries[T]&, unsigned*)
        Span reach(const Sampling&, const Queries[T]&)
        void scatter(const Sampling&, const Queries[T]&, Index, const T*, Index, Span, double*)
        void round_sums(Index, const double*, T*)


cdef const SamplingLoops[float]* floats
cdef const SamplingLoops[double]* doubles
