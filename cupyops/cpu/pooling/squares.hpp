// The averages of 2x2 squares that tile their planes. Planes of even sides are then one run of
// pairs of rows, however small each is.
//
// Rows go in order, so a vector may run on into the next rows, whose results are written later.
#pragma once

#include "simd/layout.hpp"
#include "simd/vector.hpp"

namespace cupyops {

template <int Group>
struct GroupOdds {
  static constexpr int source(int i, int n) { return GroupEvens<Group>::source(i, n) + 1; }
};

// The rows from which no vector runs past the last one.
template <class T>
constexpr Index rows_with_room(Index rows, Index width) {
  return max(rows - ceil_div(kLanes<T>, width), 0);
}

// to[i][j] = the average of from[2i, 2i + 1][2j, 2j + 1], for `rows` by `width` results.
template <class T>
void average_squares(Index rows, Index width, const T* from, T* to) {
  const auto pair_sums = [](const T* cells) INLINED {
    const Vector<T> a = load(cells), b = load(cells + kLanes<T>);
    prefetch(cells, kLead<T>, 2 * kLanes<T>);
    return shuffle<GroupEvens<kGroup<T>>>(a, b) + shuffle<GroupOdds<kGroup<T>>>(a, b);
  };
  for (Index i = 0, roomy = rows_with_room<T>(rows, width); i < rows; ++i, to += width) {
    const T *top = from + 4 * i * width, *bottom = top + 2 * width;
    Index j = 0;
    for (const Index stop = i < roomy ? width : width - kLanes<T> + 1; j < stop; j += kLanes<T>) {
      const Vector<T> sums = pair_sums(top + 2 * j) + pair_sums(bottom + 2 * j);
      store(to + j, Strided<T, 2>::in_order(sums) * T(0.25));
    }
    for (; j < width; ++j) {
      to[j] = ((top[2 * j] + top[2 * j + 1]) + (bottom[2 * j] + bottom[2 * j + 1])) * T(0.25);
    }
  }
}

// Its transpose, from `rows` by `width` values.
template <class T>
void spread_squares(Index rows, Index width, const T* from, T* to) {
  constexpr int lanes = kLanes<T>;
  for (Index i = 0, roomy = 2 * rows_with_room<T>(rows, width); i < 2 * rows; ++i) {
    const T* values = from + i / 2 * width;
    T* cells = to + 2 * i * width;
    Index j = 0;
    for (const Index stop = i < roomy ? width : width - lanes + 1; j < stop; j += lanes / 2) {
      const Vector<T> shares = load(values + j) * T(0.25);
      prefetch(cells, 2 * j + kLead<T>);
      store(cells + 2 * j, shuffle<Interleave<lanes, 0>>(shares, shares));
    }
    for (; j < width; ++j) cells[2 * j] = cells[2 * j + 1] = values[j] * T(0.25);
  }
}

}  // namespace cupyops
