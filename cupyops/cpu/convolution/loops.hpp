// The table of vector loops for convolution.
#pragma once

#include "epilogue.hpp"
#include "indirect/narrow.hpp"
#include "indirect/panels.hpp"
#include "indirect/sliding.hpp"
#include "simd/loops.hpp"
#include "stencil.hpp"
#include "winograd/magnitudes.hpp"
#include "winograd/transforms.hpp"

namespace cupyops {

template <class T>
struct ConvolutionLoops : Loops<T> {
  LOOP(finish);
  LOOP(stencil);
  LOOP(panel_product);
  LOOP(panel_dots);
  LOOP(narrow_product);
  LOOP(narrow_dots);
  LOOP(sliding_product);
  LOOP(add_magnitudes);
  LOOP(largest_magnitudes);
  LOOP(largest_in_rows);
  LOOP(transform_filters);
  LOOP(transform_inputs);
  LOOP(transform_outputs);
};

}  // namespace cupyops
