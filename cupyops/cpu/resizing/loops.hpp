// The table of vector loops for interpolation and padding.
#pragma once

#include "picking.hpp"
#include "simd/loops.hpp"
#include "weighing.hpp"

namespace cupyops {

template <class T>
struct ResizingLoops : Loops<T> {
  bool has_streams = kHasStreams;
  decltype(&cupyops::pick_rows) pick_rows = cupyops::pick_rows;
  decltype(&cupyops::stream_rows) stream_rows = cupyops::stream_rows;
  decltype(&cupyops::finish_streams) finish_streams = cupyops::finish_streams;
  LOOP(weigh_runs);
  LOOP(weigh_elements);
  LOOP(weigh_shuffled);
};

}  // namespace cupyops
