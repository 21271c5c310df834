# The vector loops for the box operators. The headers beside this file say what each does.

from libcpp cimport bool

from cupyops.cpu.simd.loops cimport Index, Loops


cdef extern from "boxes/loops.hpp" namespace "cupyops" nogil:
    cppclass BoxLoops[T](Loops[T]):
        void ious(Index, const T*, T, const T*, Index, Index, T*)
        bool any_iou_above(Index, const T*, T, const T*, Index, Index, T)


cdef const BoxLoops[float]* floats
cdef const BoxLoops[double]* doubles
