# The C form of core.activations.Activation.

cdef extern from "simd/activations.hpp" namespace "cupyops" nogil:
    struct Activation:
        int kind
        double parameter
