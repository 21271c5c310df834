// Surveys of the magnitudes in a matrix. They read it in the order of its memory.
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

// So that a plain comparison can rank magnitudes, infinity becomes the largest finite number, and
// NaN becomes infinity.
template <class T>
INLINE Vector<T> rankable(Integers<T> bits) {
  const auto infinity = (Integers<T>)splat(kInfinity<T>);
  return (Vector<T>)(bits > infinity ? infinity : bits + (bits == infinity));
}

// largest[j] = the maximum over i of |x[i][j]|, made rankable.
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
  for (Index j = 0; j < columns; j += lanes) {
    store(largest + j, rankable<T>((Integers<T>)load(largest + j)));
  }
}

// Lane i of the result is the largest lane of v[i]. Overwrites `v`.
template <class T, int Block = 1>
INLINE Integers<T> largest_of_each(Integers<T>* v) {
  if constexpr (Block == kLanes<T>) {
    return v[0];
  } else {
    UNROLL for (int i = 0; i < kLanes<T>; i += 2 * Block) {
      const auto even = shuffle<Alternate<Block, 0>>(v[i], v[i + Block]);
      const auto odd = shuffle<Alternate<Block, 1>>(v[i], v[i + Block]);
      v[i] = even > odd ? even : odd;
    }
    return largest_of_each<T, 2 * Block>(v);
  }
}

// largest[i] = the maximum over j of |x[i][j]|, made rankable. A row has at least a vector.
template <class T>
void largest_in_rows(Index rows, Index columns, const T* x, Index pitch, T* largest) {
  constexpr Index lanes = kLanes<T>;
  for (Index first = 0; first < rows; first += lanes) {
    Integers<T> top[lanes];
    UNROLL for (Index i = 0; i < lanes; ++i) {
      const T* row = x + min(first + i, rows - 1) * pitch;
      top[i] = magnitude_bits(row + columns - lanes, lanes);
      for (Index j = 0; j < columns - lanes; j += lanes) {
        const Integers<T> bits = magnitude_bits(row + j, lanes);
        top[i] = bits > top[i] ? bits : top[i];
      }
    }
    store(largest + first, rankable<T>(largest_of_each<T>(top)));
  }
}

}  // namespace cupyops
