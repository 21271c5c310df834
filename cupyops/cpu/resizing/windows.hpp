// Gathering elements that lie near each other, with a load and a shuffle.
#pragma once

#include "simd/vector.hpp"

namespace cupyops {

// Lane i is element lanes[i] of a window of one vector, or if it is Wide of two.
template <bool Wide, class T>
INLINE Vector<T> from_window(Vector<T> low, Vector<T> high, Integers<T> lanes) {
#ifdef __clang__
  Vector<T> a, b;
  UNROLL for (int i = 0; i < kLanes<T>; ++i) {
    a[i] = low[lanes[i] & (kLanes<T> - 1)], b[i] = high[lanes[i] & (kLanes<T> - 1)];
  }
  return Wide ? (lanes < kLanes<T> ? a : b) : a;
#else
  return Wide ? __builtin_shuffle(low, high, lanes) : __builtin_shuffle(low, lanes);
#endif
}

template <bool Wide, class T>
INLINE Vector<T> gather_near(const T* window, Integers<T> lanes) {
  const Vector<T> low = load(window);
  return from_window<Wide, T>(low, Wide ? load(window + kLanes<T>) : low, lanes);
}

// The same for a window that may run past the end of its array.
template <class T>
INLINE Vector<T> gather_within(Bounds bounds, const T* window, Integers<T> lanes) {
  const Index left = static_cast<const T*>(bounds.end) - window;
  const Vector<T> high =
      left > kLanes<T> ? load_up_to(window + kLanes<T>, left - kLanes<T>) : Vector<T>{};
  return from_window<true, T>(load_up_to(window, left), high, lanes);
}

}  // namespace cupyops
