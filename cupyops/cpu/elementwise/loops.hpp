// The table of vector loops for activations and softmax.
#pragma once

#include "probabilities.hpp"
#include "simd/loops.hpp"
#include "slopes.hpp"

namespace cupyops {

template <class T>
struct ElementwiseLoops : Loops<T> {
  LOOP(activate);
  LOOP(activation_grad);

  LOOP(softmax);
  LOOP(softmax_grad);
  LOOP(turn_lines);
};

}  // namespace cupyops
