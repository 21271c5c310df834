// Sums in float64. A few terms are added to each other before they join a running total, so that
// float64 terms keep about as many digits as in a pairwise sum.
#pragma once

#include "elements.hpp"

namespace cupyops {

constexpr Index kTermsAtOnce = 8;

// A total for each lane of a vector of T.
template <class T>
struct Totals {
  static constexpr int kParts = sizeof(double) / sizeof(T), kLength = kLanes<double>;
  Vector<double> part[kParts] = {};

  template <int... Lane>
  INLINE void add(Vector<T> terms, std::integer_sequence<int, Lane...>) {
    const auto wide = __builtin_convertvector(terms, Vector<double, kLanes<T>>);
    part[0] += Vector<double>{wide[Lane]...};
    if constexpr (kParts == 2) part[1] += Vector<double>{wide[kLength + Lane]...};
  }
  INLINE void add(Vector<T> terms) { add(terms, std::make_integer_sequence<int, kLength>{}); }
  INLINE void add(const Totals& other) {
    UNROLL for (int i = 0; i < kParts; ++i) part[i] += other.part[i];
  }
  INLINE void add_to(double* sums) const {
    UNROLL for (int i = 0; i < kParts; ++i) {
      store(sums + i * kLength, load(static_cast<const double*>(sums) + i * kLength) + part[i]);
    }
  }
  INLINE double of_all_lanes() const {
    Vector<double> both = part[0];
    if constexpr (kParts == 2) both += part[1];
    return sum_each<double, 1>(&both)[0];
  }
};

template <class Stored>
double sum_of(Index count, const Stored* x) {
  using T = Computed<Stored>;
  constexpr Index lanes = kLanes<T>;
  if (std::is_same_v<T, double> && count > 16 * kTermsAtOnce * lanes) {
    const Index half = count / 2 / lanes * lanes;
    return sum_of(half, x) + sum_of(count - half, x + half);
  }
  Totals<T> totals;
  Index i = 0;
  for (; i + kTermsAtOnce * lanes <= count; i += kTermsAtOnce * lanes) {
    Totals<T> few;
    UNROLL for (int k = 0; k < kTermsAtOnce; ++k) few.add(load(x + i + k * lanes));
    totals.add(few);
  }
  for (; i < count; i += lanes) totals.add(load_up_to(x + i, count - i));
  return totals.of_all_lanes();
}

// sums[i * sums_pitch] = the sum over j of x[i * pitch + j].
inline void sum_rows(Index itemsize, Index rows, Index columns, const void* first, Index pitch,
                     double* sums, Index sums_pitch) {
  with_float_of_size(itemsize, [&](auto element) INLINED {
    const auto* x = static_cast<const decltype(element)*>(first);
    for (Index i = 0; i < rows; ++i) sums[i * sums_pitch] = sum_of(columns, x + i * pitch);
  });
}

// sums[j] += the sum over i of x[i * pitch + j]. Adds zeros to up to a vector past the last sum.
inline void add_rows(Index itemsize, Index rows, Index columns, const void* first, Index pitch,
                     double* sums) {
  with_float_of_size(itemsize, [&](auto element) INLINED {
    using T = Computed<decltype(element)>;
    for (Index start = 0; start < rows; start += kTermsAtOnce) {
      const auto* x = static_cast<const decltype(element)*>(first) + start * pitch;
      const Index count = min(kTermsAtOnce, rows - start);
      Index j = 0;
      for (; count == kTermsAtOnce && j + kLanes<T> <= columns; j += kLanes<T>) {
        Totals<T> few;
        UNROLL for (int i = 0; i < kTermsAtOnce; ++i) few.add(load(x + i * pitch + j));
        few.add_to(sums + j);
      }
      for (; j < columns; j += kLanes<T>) {
        Totals<T> few;
        for (Index i = 0; i < count; ++i) few.add(load_up_to(x + i * pitch + j, columns - j));
        few.add_to(sums + j);
      }
    }
  });
}

}  // namespace cupyops
