// Surveys of the magnitudes down each column of a matrix. They read it in the order of its memory.
// The row of results must have room for a whole number of vectors.
#pragma once

#include "simd/vector.hpp"

namespace cupyops {

// The bits of the magnitudes. As integers they keep their order, with NaN above infinity.
template <class T>
INLINE Integers<T> magnitude_bits(const T* from, Index count) {
  return (Integers<T>)load_up_to(from, count) & std::numeric_limits<Integer<T>>::max();
}

// sums[j] += the sum over i of |x[i][j]|.
template <class T>
void add_magnitudes(Index rows, Index columns, const T* x, Index pitch, T* sums) {
  for (Index i = 0; i < rows; ++i, x += pitch) {
    for (Index j = 0; j < columns; j += kLanes<T>) {
      store(sums + j, load(sums + j) + (Vector<T>)magnitude_bits(x + j, columns - j));
    }
  }
}

// largest[j] = the maximum over i of |x[i][j]|. So that a plain comparison can rank the results,
// infinity becomes the largest finite number, and NaN becomes infinity.
template <class T>
void largest_magnitudes(Index rows, Index columns, const T* x, Index pitch, T* largest) {
  constexpr Index together = 8, lanes = kLanes<T>;
  for (Index j = 0; j < columns; j += lanes) store(largest + j, Vector<T>{});
  for (Index first = 0; first < rows; first += together) {
    const T* row[together];
    UNROLL for (Index i = 0; i < together; ++i) row[i] = x + min(first + i, rows - 1) * pitch;
    for (Index next = 0; next < columns; next += lanes) {
      const Index j = max(min(next, columns - lanes), 0);  // The last vector overlaps the others.
      auto top = (Integers<T>)load(largest + j);
      UNROLL for (Index i = 0; i < together; ++i) {
        const Integers<T> bits = magnitude_bits(row[i] + j, columns);
        top = bits > top ? bits : top;
      }
      store(largest + j, (Vector<T>)top);
    }
  }
  const auto infinity = (Integers<T>)splat(kInfinity<T>);
  for (Index j = 0; j < columns; j += lanes) {
    const auto top = (Integers<T>)load(largest + j);
    store(largest + j, (Vector<T>)(top > infinity ? infinity : top + (top == infinity)));
  }
}

}  // namespace cupyops
