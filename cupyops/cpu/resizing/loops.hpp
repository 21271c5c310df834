// The table of vector loops for interpolation and padding.
#pragma once

#include "picking.hpp"
#include "simd/loops.hpp"
#include "weighing.hpp"

namespace cupyops {

template <class T>
struct ResizingLoops : Loops<T> {
  void (*pick_rows)(const Columns&, Span, Index, const Index*, const char*, Bounds, char*,
                    Index) = cupyops::pick_rows;
  LOOP(weigh_runs);
  LOOP(weigh_elements);
  LOOP(weigh_shuffled);
};

}  // namespace cupyops
