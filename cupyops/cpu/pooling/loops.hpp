// The table of vector loops for pooling.
#pragma once

#include "pixels.hpp"
#include "reducing.hpp"
#include "simd/loops.hpp"
#include "squares.hpp"

namespace cupyops {

template <class T>
struct PoolingLoops : Loops<T> {
  LOOP(pool_columns);
  LOOP(pool_rows);
  LOOP(pool_pixels);
  LOOP(average_squares);
  LOOP(spread_squares);
};

}  // namespace cupyops
