# The vector loops for the box operators. The headers beside this file say what each does.

from libcpp cimport bool

from cupyops.cpu.simd.loops cimport Bins, Index, Loops


cdef extern from "boxes/loops.hpp" namespace "cupyops" nogil:
    cppclass BoxLoops[T](Loops[T]):
        void ious(Index, const T*, T, const T*, Index, Index, T*)
        bool any_iou_above(Index, const T*, T, const T*, Index, Index, T)
        void thin_maxima(const Bins&, Index, const T*, T*, T*)


cdef const BoxLoops[float]* floats
cdef const BoxLoops[double]* doubles
