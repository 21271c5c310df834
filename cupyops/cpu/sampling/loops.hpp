// The table of vector loops for grids and attention.
#pragma once

#include "gathering.hpp"
#include "scattering.hpp"
#include "simd/loops.hpp"

namespace cupyops {

template <class T>
struct SamplingLoops : Loops<T> {
  LOOP(sample_across_channels);
  LOOP(sample_across_positions);
  LOOP(grads_across_channels);
  LOOP(grads_across_positions);
  LOOP(nearest_pixels);

  LOOP(reach);
  LOOP(scatter);
  LOOP(round_sums);
};

}  // namespace cupyops
