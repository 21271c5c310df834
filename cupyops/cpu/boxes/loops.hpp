// The table of vector loops for the box operators.
#pragma once

#include "overlap.hpp"
#include "simd/loops.hpp"
#include "thin.hpp"

namespace cupyops {

template <class T>
struct BoxLoops : Loops<T> {
  LOOP(ious);
  LOOP(any_iou_above);
  LOOP(thin_maxima);
};

}  // namespace cupyops
