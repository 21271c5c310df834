# The vector loops for activations and softmax. The headers beside this file say what each does.

from libcpp cimport bool

from cupyops.cpu.simd.activations cimport Activation
from cupyops.cpu.simd.loops cimport Index, Loops


cdef extern from "elementwise/loops.hpp" namespace "cupyops" nogil:
    struct LineTile:
        Index rows, columns, pitch
        bool along_rows

    cppclass ElementwiseLoops[T](Loops[T]):
        void activate(Activation, Index, const T*, T*)
        void activation_grad(Activation, Index, const T*, const T*, T*)
        void softmax(LineTile, bool, T*)
        void softmax_grad(LineTile, bool, T*, T*)
        void turn_lines(Index, Index, const T*, Index, T*, Index)


cdef const ElementwiseLoops[float]* floats
cdef const ElementwiseLoops[double]* doubles
