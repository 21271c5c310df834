// The table of vector loops for normalisation.
#pragma once

#include "combining.hpp"
#include "simd/loops.hpp"
#include "summing.hpp"

namespace cupyops {

template <class T>
struct NormalizationLoops : Loops<T> {
  LOOP(sum_rows);
  LOOP(sum_columns);
  LOOP(combine_rows);
  LOOP(combine_columns);
  LOOP(sum_parameter_grads);
};

}  // namespace cupyops
