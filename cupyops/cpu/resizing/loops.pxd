# The vector loops for interpolation and padding. The headers beside this file say what each does.

from libcpp cimport bool

from cupyops.cpu.simd.loops cimport Bounds, Index, Loops, Span


cdef extern from "resizing/loops.hpp" namespace "cupyops" nogil:
    const Index kFillBytes, kShortSum

    struct Columns:
        Index pixel_bytes, origin
        Span straight
        Index shift
        const Index* sources
        Index element_bytes
        const Index* windows
        const int* lanes
        Index last
        const char* fill

    struct ListedTaps:
        const Index* starts
        const Index* sources
        const void* weights

    struct ShuffledTaps:
        const Index* starts
        const Index* windows
        const void* lanes
        const void* weights
        bool wide

    struct Sweep:
        Span results, sources
        Index length, from_pitch, to_pitch
        Index lines, from_line, to_line
        Index from_lead, to_lead, fresh

    cppclass ResizingLoops[T](Loops[T]):
        bool has_streams
        void pick_rows(const Columns&, Span, Index, const Index*, const char*, Bounds, char*, Index)
        void stream_rows(Index, Index, const char*, char*, Index)
        void finish_streams()
        void weigh_runs(const ListedTaps&, const Sweep&, const T*, T*)
        void weigh_elements(const ListedTaps&, const Sweep&, const T*, T*)
        void weigh_shuffled(const ShuffledTaps&, const Sweep&, const T*, Bounds, T*)


cdef const ResizingLoops[float]* floats
cdef const ResizingLoops[double]* doubles
