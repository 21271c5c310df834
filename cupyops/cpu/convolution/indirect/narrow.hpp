// Channels-last convolution whose groups are narrower than a vector, so that one vector holds
// several. Each group has Width channels and Width filters: one, if it is depthwise.
//
// Weights are [tap][channel of the group][filter of any group]. There is at least a vector of
// filters, and the last vector overlaps the others.
#pragma once

#include "panels.hpp"

namespace cupyops {

// Gives every lane of a group its K-th.
template <int Width, int K>
struct Spread {
  static constexpr int source(int i, int) { return i / Width * Width + K; }
};

// Calls `body` with each channel of a group, and a function that spreads it over the group's lanes.
template <int Width, int K = 0, class Body>
INLINE void for_each_member(Body body) {
  body(K, [](auto v) INLINED { return shuffle<Spread<Width, K>>(v, v); });
  if constexpr (K + 1 < Width) for_each_member<Width, K + 1>(body);
}

// Calls `body` with a group's width, a power of two below the lanes, as a compile-time constant.
template <class T, class Body>
INLINE void with_group_width(Index width, Body body) {
  with_constant<__builtin_ctz(kLanes<T>)>(__builtin_ctz(width) + 1, [&](auto bits) INLINED {
    body(std::integral_constant<int, 1 << (bits - 1)>{});
  });
}

constexpr int kNarrowRows = 6;

template <class T, int Width, int Vectors>
__attribute__((noinline)) void narrow_tiles(const WindowTable& windows, Index first, Index column,
                                            Index stop, const T* weights, Index pitch,
                                            const Epilogue<T>& last, T* y) {
  constexpr int lanes = kLanes<T>;
  for (; column < stop; column += Vectors * lanes) {
    Vector<T> sum[kNarrowRows * Vectors];
    UNROLL for (Vector<T>& v : sum) v = Vector<T>{};
    for (const Step *tap = windows.taps.at, *end = tap + windows.taps.count; tap != end; ++tap) {
      const void* const* source = opaque(windows.sources + first + tap->left);
      const T *x[kNarrowRows], *w = weights + tap->right * Width * pitch + column;
      UNROLL for (int i = 0; i < kNarrowRows; ++i) {
        x[i] = opaque(static_cast<const T*>(source[i]) + column);
      }
      for_each_member<Width>([&](int k, auto spread) INLINED {
        UNROLL for (int j = 0; j < Vectors; ++j) {
          const Vector<T> weight = in_register(load(w + k * pitch + j * lanes));
          UNROLL for (int i = 0; i < kNarrowRows; ++i) {
            // Loading again is cheaper than the spills that keeping the inputs would cause.
            if (Width > 1 && j == 0) x[i] = opaque(x[i]);
            sum[i * Vectors + j] += spread(load(x[i] + j * lanes)) * weight;
          }
        }
      });
    }
    store_tile<T, kNarrowRows, Vectors>(sum, windows.targets + first, column, last, y);
  }
}

// As `panel_product`, for all the groups. The windows' tables must repeat their last output up to a
// multiple of kNarrowRows.
template <class T>
void narrow_product(const WindowTable& windows, Index width, Index filters, const T* weights,
                    Index pitch, const Epilogue<T>& last, T* y) {
  constexpr int lanes = kLanes<T>, vectors = tile_vectors(kNarrowRows);
  const Index wide = filters - filters % (vectors * lanes), whole = filters - filters % lanes;
  with_group_width<T>(width, [&](auto width) INLINED {
    for (Index i = 0; i < windows.outputs; i += kNarrowRows) {
      narrow_tiles<T, width, vectors>(windows, i, 0, wide, weights, pitch, last, y);
      if (wide == filters) continue;
      narrow_tiles<T, width, 1>(windows, i, wide, whole, weights, pitch, last, y);
      if (whole == filters) continue;
      narrow_tiles<T, width, 1>(windows, i, filters - lanes, filters, weights, pitch, last, y);
    }
  });
}

// The first `repeated` lanes are another tile's.
template <class T, int Width, int Vectors>
__attribute__((noinline)) void narrow_dots_tile(const WindowTable& windows, Index column,
                                                Index repeated, const T* gy, T* sums, Index pitch) {
  constexpr int lanes = kLanes<T>;
  for (const Step *tap = windows.taps.at, *end = tap + windows.taps.count; tap != end; ++tap) {
    Vector<T> sum[Width * Vectors];
    UNROLL for (Vector<T>& v : sum) v = Vector<T>{};
    for (Index p = 0; p < windows.outputs; ++p) {
      const T* x = static_cast<const T*>(windows.sources[tap->left + p]) + column;
      const T* g = gy + windows.targets[p] + column;
      UNROLL for (int j = 0; j < Vectors; ++j) {
        const Vector<T> inputs = load(x + j * lanes), upstream = load(g + j * lanes);
        for_each_member<Width>([&](int k, auto spread)
                                   INLINED { sum[k * Vectors + j] += spread(inputs) * upstream; });
      }
    }
    UNROLL for (int i = 0; i < Width * Vectors; ++i) {
      T* to = sums + (tap->right * Width + i / Vectors) * pitch + column + i % Vectors * lanes;
      store(to, load(to) + keep<T>(iota<T>() >= Integer<T>(repeated), sum[i]));
    }
  }
}

// Adds the gradient of `narrow_product` in its weights to `sums`, which lie as the weights do.
template <class T>
void narrow_dots(const WindowTable& windows, Index width, Index filters, const T* gy, T* sums,
                 Index pitch) {
  constexpr int lanes = kLanes<T>;
  with_group_width<T>(width, [&](auto width) INLINED {
    constexpr int vectors = min(4, 8 / width);
    Index j = 0;
    for (; j + vectors * lanes <= filters; j += vectors * lanes) {
      narrow_dots_tile<T, width, vectors>(windows, j, 0, gy, sums, pitch);
    }
    for (; j < filters; j += lanes) {
      const Index column = min(j, filters - lanes);
      narrow_dots_tile<T, width, 1>(windows, column, j - column, gy, sums, pitch);
    }
  });
}

}  // namespace cupyops
