// The maxima of bins for one or two channels, which fill no vector. So vectors lie along the rows.
#pragma once

#include "simd/bins.hpp"

namespace cupyops {

template <int Lanes>
struct Rotate {
  static constexpr int source(int i, int n) { return (i + Lanes) % n; }
};

// Brings each channel's winner to its first lane: the first maximum, or the last NaN.
template <class T, int Width, int Lanes = kLanes<T> / 2>
INLINE void fold_maxima(Vector<T>& best, Integers<T>& index) {
  if constexpr (Lanes >= Width) {
    const Vector<T> v = shuffle<Rotate<Lanes>>(best, best);
    const Integers<T> at = shuffle<Rotate<Lanes>>(index, index);
    const Integers<T> wins = at > index ? displaces(best, v) : ~displaces(v, best);
    best = wins ? v : best;
    index = wins ? at : index;
    fold_maxima<T, Width, Lanes / 2>(best, index);
  }
}

// Calls body(first pixel in the copy, its flat index in the image) for each row of a bin.
template <class Body>
INLINE void for_each_bin_row(const Bins& bins, Span depth, Span rows, Span columns, Body body) {
  for (Index z = depth.start; z < depth.start + depth.count; ++z) {
    for (Index row = rows.start; row < rows.start + rows.count; ++row) {
      body(bins.origin + z * bins.pitch[0] + row * bins.pitch[1] + columns.start,
           z * bins.image_pitch[0] + row * bins.image_pitch[1] + columns.start);
    }
  }
}

// Does what `bin_maxima` does. A small or narrow bin is searched one element at a time.
template <class T>
void thin_maxima(const Bins& box, Index width, const T* x, T* y, T* argmax) {
  const Bins bins = box;
  with_constant<2>(width, [&](auto width) INLINED {
    constexpr int kWidth = width;
    const Integers<T> pixel = iota<T>() / kWidth;
    for_each_bin<T, kWidth>(bins, [&](Index bin, Span depth, Span rows, Span columns) INLINED {
      const Index elements = depth.count * rows.count * columns.count * kWidth;
      const T lowest = elements ? -kInfinity<T> : 0;
      const Integer<T> corner = elements ? depth.start * bins.image_pitch[0] +
                                               rows.start * bins.image_pitch[1] + columns.start
                                         : -1;
      if (elements <= 16 || columns.count * kWidth <= 2) {
        for (int c = 0; c < kWidth; ++c) {
          T best = lowest;
          Integer<T> index = corner;
          for_each_bin_row(bins, depth, rows, columns, [&](Index first, Index flat) INLINED {
            for (Index j = 0; j < columns.count; ++j) {
              const T v = x[(first + j) * kWidth + c];
              const Integer<T> wins = -Integer<T>((v > best) | (v != v));
              index ^= (index ^ Integer<T>(flat + j)) & wins;
              best = v > best ? v : best;
              if (__builtin_expect(v != v, false)) best = v;
            }
          });
          y[bin * kWidth + c] = best;
          if (argmax) std::memcpy(argmax + bin * kWidth + c, &index, sizeof index);
        }
        return;
      }
      Vector<T> best = splat<T>(lowest);
      Integers<T> index = corner + Integers<T>{};
      for_each_bin_row(bins, depth, rows, columns, [&](Index first, Index flat) INLINED {
        for (Index j = 0; j < columns.count; j += kLanes<T> / kWidth) {
          const Index left = columns.count - j;
          const Vector<T> v = load_up_to(x + (first + j) * kWidth, left * kWidth);
          const Integers<T> wins = displaces(best, v) & (pixel < Integer<T>(left));
          best = wins ? v : best;
          index = wins ? Integer<T>(flat + j) + pixel : index;
        }
      });
      fold_maxima<T, kWidth>(best, index);
      store_up_to(y + bin * kWidth, best, kWidth);
      if (argmax) store_up_to(argmax + bin * kWidth, (Vector<T>)index, kWidth);
    });
  });
}

}  // namespace cupyops
