# The vector loops for plain arrays. The headers beside this file say what each does.

from cupyops.cpu.simd.loops cimport Index, Loops


cdef extern from "arrays/loops.hpp" namespace "cupyops" nogil:
    enum Operation:
        kAdd, kSubtract, kMultiply, kDivide, kNegate, kPower

    struct Strip:
        void* first
        Index pitch, step

    cppclass ArrayLoops[T](Loops[T]):
        void combine(Operation, double, Index, Index, Index, Strip, Strip, Strip)
        void sum_rows(Index, Index, Index, const void*, Index, double*, Index)
        void add_rows(Index, Index, Index, const void*, Index, double*)


cdef const ArrayLoops[float]* simd
