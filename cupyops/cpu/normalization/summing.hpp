// The sums from which moments follow, in one pass.
//
// Squares of values that are far from zero would round the variance away. So each channel of a
// block has a shift, guessed from a few of its values, and its deviations d = x - shift are summed.
// If the guess proves poor, the block is summed again, from cache, about the mean that was found.
#pragma once

#include "blocks.hpp"

namespace cupyops {

// The shift, and the sums of d, d², g and g d, where g is the other operand. Sum k of channel c is
// at k * pitch + c.
enum Sum { SHIFT, LINEAR, SQUARE, OTHER, PRODUCT, SUMS };

// Whether the shift's distance from the mean makes up so much of the squares that two bits are
// lost.
template <class Number, class T>
INLINE auto is_off_centre(Number linear, Number square, T per_element) {
  return linear * per_element * linear > T(0.75) * square;
}

template <class T, bool Paired>
struct Sums {
  Vector<T> linear{}, square{}, other{}, product{};

  INLINE void add(Vector<T> d, Vector<T> g) {
    linear += d, square += d * d;
    if constexpr (Paired) other += g, product += g * d;
  }
  INLINE void add(const Sums& more) {
    linear += more.linear, square += more.square;
    if constexpr (Paired) other += more.other, product += more.product;
  }
};

template <class T, bool Paired, bool Weighted>
INLINE void sum_row(Extent extent, Block x, Block other, const T* weight, Index row, T shift,
                    T* totals) {
  constexpr int lanes = kLanes<T>, ways = Paired ? 2 : 4;
  Sums<T, Paired> sums[ways];
  for (Index image = 0; image < extent.images; ++image) {
    const T *xs = row_of<T>(x, image, row), *gs = row_of<T>(other, image, row);
    const auto add = [&](auto& to, auto vector) INLINED {
      Vector<T> g{};
      if constexpr (Paired) g = vector.read(gs);
      if constexpr (Weighted) g *= vector.read(weight);
      to.add(vector.fresh(vector.read(xs) - shift), vector.fresh(g));
    };
    Index at = 0;
    for (; at + ways * lanes <= extent.columns; at += ways * lanes) {
      UNROLL for (int k = 0; k < ways; ++k) add(sums[k], WholeVector<T>{at + k * lanes});
    }
    each_vector<T>(at, extent.columns, [&](auto vector) INLINED { add(sums[0], vector); });
  }
  UNROLL for (int k = 1; k < ways; ++k) sums[0].add(sums[k]);
  Vector<T> first[] = {sums[0].linear, sums[0].square}, last[] = {sums[0].other, sums[0].product};
  const Vector<T> of_x = sum_each<T, 2>(first), of_g = Paired ? sum_each<T, 2>(last) : Vector<T>{};
  totals[LINEAR] = of_x[0], totals[SQUARE] = of_x[1];
  totals[OTHER] = of_g[0], totals[PRODUCT] = of_g[1];
}

template <class T, bool Paired, bool Weighted>
void sum_each_row(Extent extent, Block x, Block other, const T* weight, T* sums, Index pitch) {
  const T per_element = T(1) / (extent.images * extent.columns);
  const Index step = min((extent.columns - 1) / 3, 16);
  for (Index row = 0; row < extent.rows; ++row) {
    const T* xs = row_of<T>(x, 0, row);
    T totals[SUMS];
    T shift = xs[0] + ((xs[step] - xs[0]) + (xs[2 * step] - xs[0]) + (xs[3 * step] - xs[0])) / 4;
    for (bool guessed = true;; guessed = false) {
      sum_row<T, Paired, Weighted>(extent, x, other, weight, row, shift, totals);
      if (!guessed || !is_off_centre(totals[LINEAR], totals[SQUARE], per_element)) break;
      shift += totals[LINEAR] * per_element;
    }
    totals[SHIFT] = shift;
    UNROLL for (int k = 0; k < (Paired ? SUMS : OTHER); ++k) sums[k * pitch + row] = totals[k];
  }
}

// Sums a block whose channels are its rows. A `weight` for each column multiplies `other`.
template <class T>
void sum_rows(Extent extent, Block x, Block other, const T* weight, T* sums, Index pitch) {
  const auto loop = !other.at ? sum_each_row<T, false, false>
                    : !weight ? sum_each_row<T, true, false>
                              : sum_each_row<T, true, true>;
  loop(extent, x, other, weight, sums, pitch);
}

template <class T, bool Paired>
void add_up_columns(Extent extent, Block x, Block other, T* sums, Index pitch) {
  constexpr int kRows = 8;
  for (int k = LINEAR; k < (Paired ? SUMS : OTHER); ++k) {
    std::memset(sums + k * pitch, 0, extent.columns * sizeof(T));
  }
  // Going down several rows at once hides the order of memory from the processor's prefetcher.
  const Index ahead = max(kRows, 2048 / sizeof(T) / extent.columns);
  for (Index image = 0; image < extent.images; ++image) {
    each_run_of_rows<kRows>(extent.rows, [&](Index row, auto length) INLINED {
      constexpr int rows = decltype(length)::value;
      const T *xs = row_of<T>(x, image, row), *gs = row_of<T>(other, image, row);
      each_vector<T>(0, extent.columns, [&](auto vector) INLINED {
        const Vector<T> shift = vector.read(sums + SHIFT * pitch);
        Sums<T, Paired> run;
        const T *x_row = opaque(xs), *g_row = opaque(gs);
        UNROLL for (int i = 0; i < rows; ++i) {
          if (i > 0) x_row = opaque(x_row + x.row_pitch);
          prefetch(x_row, vector.at + ahead * x.row_pitch);
          Vector<T> g{};
          if constexpr (Paired) {
            if (i > 0) g_row = opaque(g_row + other.row_pitch);
            prefetch(g_row, vector.at + ahead * other.row_pitch);
            g = vector.read(g_row);
          }
          run.add(vector.read(x_row) - shift, g);
        }
        const auto add = [&](Sum k, Vector<T> v) INLINED {
          vector.write(sums + k * pitch, vector.read(sums + k * pitch) + vector.fresh(v));
        };
        add(LINEAR, run.linear), add(SQUARE, run.square);
        if constexpr (Paired) add(OTHER, run.other), add(PRODUCT, run.product);
      });
    });
  }
}

// Sums a block whose channels are its columns.
template <class T>
void sum_columns(Extent extent, Block x, Block other, T* sums, Index pitch) {
  constexpr int kGuesses = 8;
  const Index count = extent.images * extent.rows;
  const T* some[kGuesses];
  for (int i = 0; i < kGuesses; ++i) {
    const Index place = (2 * i + 1) * count / (2 * kGuesses);
    some[i] = row_of<T>(x, place / extent.rows, place % extent.rows);
  }
  each_vector<T>(0, extent.columns, [&](auto vector) INLINED {
    const Vector<T> first = vector.read(some[0]);
    Vector<T> apart{};
    for (int i = 1; i < kGuesses; ++i) apart += vector.read(some[i]) - first;
    vector.write(sums + SHIFT * pitch, first + apart / T(kGuesses));
  });
  const auto add_up = other.at ? add_up_columns<T, true> : add_up_columns<T, false>;
  add_up(extent, x, other, sums, pitch);

  const T per_element = T(1) / count;
  int poor = 0;
  for (Index c = 0; c < extent.columns; ++c) {
    const T linear = sums[LINEAR * pitch + c];
    const bool off = is_off_centre(linear, sums[SQUARE * pitch + c], per_element);
    sums[SHIFT * pitch + c] += off ? linear * per_element : 0;
    poor |= off;
  }
  if (poor) add_up(extent, x, other, sums, pitch);
}

}  // namespace cupyops
