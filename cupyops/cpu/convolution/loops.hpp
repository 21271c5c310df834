// The table of vector loops for convolution.
#pragma once

#include "depthwise.hpp"
#include "simd/loops.hpp"
#include "stencil.hpp"
#include "winograd/magnitudes.hpp"
#include "winograd/transforms.hpp"

namespace cupyops {

template <class T>
struct ConvolutionLoops : Loops<T> {
  LOOP(stencil);
  LOOP(lanewise_product);
  LOOP(lanewise_dots);
  LOOP(add_magnitudes);
  LOOP(largest_magnitudes);
  LOOP(transform_filters);
  LOOP(transform_inputs);
  LOOP(transform_outputs);
};

}  // namespace cupyops
