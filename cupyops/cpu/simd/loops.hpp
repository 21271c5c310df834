// The vector loops that every family may use, as a table with one entry for each. A family's own
// loops.hpp extends it.
//
// A loop knows only pointers, counts and pitches. Pitches count elements, not bytes. An `ahead` may
// be null.
#pragma once

#include "bins.hpp"
#include "elements.hpp"
#include "half.hpp"
#include "lanewise.hpp"
#include "layout.hpp"
#include "product.hpp"

// An entry that points to the function template of the same name. Only module.cpp makes a table, so
// only there is the loop compiled.
#define LOOP(name) decltype(&cupyops::name<T>) name = cupyops::name<T>

namespace cupyops {

template <class T>
struct Loops {
  Index lanes = kLanes<T>;
  Index panel = tile_vectors(6) * kLanes<T>;  // the columns of the product's usual register tile

  void (*widen)(Index count, const Half* from, float* to) = convert<Half, float>;
  void (*narrow)(Index count, const float* from, Half* to) = convert<float, Half>;

  LOOP(read);
  LOOP(write);
  LOOP(transpose);
  LOOP(interleave);
  LOOP(copy_patch);

  LOOP(product);
  LOOP(listed_product);
  LOOP(dots);
  LOOP(lanewise_product);
  LOOP(lanewise_dots);

  LOOP(bin_maxima);
  LOOP(bin_averages);
  LOOP(spread_bins);
};

}  // namespace cupyops
