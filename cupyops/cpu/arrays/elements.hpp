// The three stored types, which this family's loops tell apart at run time.
#pragma once

#include "simd/half.hpp"

namespace cupyops {

template <class Stored>
using Computed = std::conditional_t<std::is_same_v<Stored, Half>, float, Stored>;

// Calls `body` with a value of the float type that has this size.
template <class Body>
INLINE void with_float_of_size(Index itemsize, Body body) {
  if (itemsize == sizeof(Half)) return body(Half{});
  if (itemsize == sizeof(float)) return body(float{});
  body(double{});
}

}  // namespace cupyops
