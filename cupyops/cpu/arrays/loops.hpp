// The table of vector loops for plain arrays. Each takes every float type, so one table will do.
#pragma once

#include "arithmetic.hpp"
#include "simd/loops.hpp"
#include "sums.hpp"

namespace cupyops {

template <class T>
struct ArrayLoops : Loops<T> {
  decltype(&cupyops::combine) combine = cupyops::combine;
  decltype(&cupyops::sum_rows) sum_rows = cupyops::sum_rows;
  decltype(&cupyops::add_rows) add_rows = cupyops::add_rows;
};

}  // namespace cupyops
