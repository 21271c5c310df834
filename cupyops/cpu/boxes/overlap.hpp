// The intersection over union of one box with many, which are held as columns: a row for each
// coordinate, and one for the sizes. Rows must be readable up to a whole vector.
#pragma once

#include "simd/vector.hpp"

namespace cupyops {

// Keeps a product from fusing with a later sum, so that every build keeps the same boxes.
template <class V>
INLINE V rounded(V v) {
  if constexpr (kNamesRegisters) return in_register(v);
  asm("" : "+m"(v));
  return v;
}

template <class T>
INLINE Vector<T> iou_with(Index rank, const T* box, T size, const T* others, Index pitch) {
  Vector<T> shared = splat(T(1));
  for (Index axis = 0; axis < rank; ++axis) {
    const Vector<T> start = splat(box[axis]), other_start = load(others + axis * pitch);
    const Vector<T> end = splat(box[rank + axis]), other_end = load(others + (rank + axis) * pitch);
    const Vector<T> overlap =
        (other_end < end ? other_end : end) - (other_start > start ? other_start : start);
    shared *= keep<T>(overlap > 0, overlap);
  }
  shared = rounded(shared);
  const Vector<T> both = size + load(others + 2 * rank * pitch) - shared;
  return keep<T>(both != 0, shared / both);
}

template <class T>
void ious(Index rank, const T* box, T size, const T* others, Index pitch, Index count, T* to) {
  with_constant<2>(rank - 1, [&](auto more) INLINED {
    for (Index j = 0; j < count; j += kLanes<T>) {
      store_up_to(to + j, iou_with(more + 1, box, size, others + j, pitch), count - j);
    }
  });
}

template <class T>
bool any_iou_above(Index rank, const T* box, T size, const T* others, Index pitch, Index count,
                   T threshold) {
  constexpr Index block = 256;  // boxes tried before asking whether one was above
  for (Index first = 0; first < count; first += block) {
    const Integer<T> length = min(block, count - first);
    Integers<T> above = {};
    with_constant<2>(rank - 1, [&](auto more) INLINED {
      for (Integer<T> j = 0; j < length; j += kLanes<T>) {
        const Vector<T> iou = iou_with(more + 1, box, size, others + first + j, pitch);
        above |= (iou > threshold) & (iota<T>() < length - j);
      }
    });
    if (any(above)) return true;
  }
  return false;
}

}  // namespace cupyops
