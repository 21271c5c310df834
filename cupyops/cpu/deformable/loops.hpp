// The table of vector loops for deformable convolution.
#pragma once

#include "sampling.hpp"
#include "simd/loops.hpp"

namespace cupyops {

template <class T>
struct DeformableLoops : Loops<T> {
  LOOP(sample);
  LOOP(sample_grads);
};

}  // namespace cupyops
