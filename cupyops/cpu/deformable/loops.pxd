# The vector loops for deformable convolution. The headers beside this file say what each does.

from cupyops.cpu.simd.loops cimport Index, Loops


cdef extern from "deformable/loops.hpp" namespace "cupyops" nogil:
    struct Tap:
        Index rank, pixels
        Index size[3]
        const int* position[3]
        Index shift[3]
        Index offset_pitch
        unsigned differentiated

    cppclass DeformableLoops[T](Loops[T]):
        void sample(const Tap&, Index, const T*, const T*, const T*, T*, Index)
        void sample_grads(const Tap&, Index, const T*, const T*, const T*, const T*, Index, T*, T*,
                          T*)


cdef const DeformableLoops[float]* floats
cdef const DeformableLoops[double]* doubles
