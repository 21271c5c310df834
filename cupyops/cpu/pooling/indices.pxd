# The loops through stored indices. indices.hpp says what each does.

from libc.stdint cimport uint64_t
from libcpp cimport bool

from cupyops.cpu.simd.loops cimport Index, Rectangle, Span


cdef extern from "pooling/indices.hpp" namespace "cupyops" nogil:
    struct Indices:
        Rectangle at
        Index rows, columns
        bool by_pixel, repeats
        Index ahead

    struct Reach:
        Index low, high
        uint64_t stripes

    struct Axes:
        Index count, elements
        Index size[64]
        Index step[64]

    struct Target:
        Rectangle at
        Span cells
        Index lanes
        bool by_pixel
        Index cleared

    bool has_bad_index(Indices, Index)
    Reach reach_of(Indices, Index, int)
    Index offset_of(const Axes&, Index)
    void read_words[W](Indices, Rectangle, const Axes&, Index, Rectangle)
    Index clear_up_to(Target&, Index)
    void write_words[W](Indices, Rectangle, Index, Target&)
    void add_terms[Sum, Term](Indices, Rectangle, Index, Target&)
    void keep_last_writers(Indices, Index, Target&, Rectangle)
