// Channels-last convolution whose groups are narrower than a vector, so that one vector holds
// several. Each group has Width channels and Width filters: one, if it is depthwise.
//
// Weights are [tap][diagonal][channel of any group], where diagonal k joins channel c to filter
// c ^ k. So inputs are multiplied in the lanes where they lie, and only the sums are shuffled.
// There is at least a vector of filters, and the last vector overlaps the others.
#pragma once

#include "panels.hpp"

namespace cupyops {

// Calls `body` with a group's width, a power of two below the lanes, as a compile-time constant.
template <class T, class Body>
INLINE void with_group_width(Index width, Body body) {
  with_constant<__builtin_ctz(kLanes<T>)>(__builtin_ctz(width) + 1, [&](auto bits) INLINED {
    body(std::integral_constant<int, 1 << (bits - 1)>{});
  });
}

constexpr int kNarrowRows = 6;

// The weights that stay in the first-level cache while a block's outputs pass.
constexpr Index kBandBytes = 16 * 1024;

// Gives lane i the value of lane i ^ K, which is in the same group.
template <int K>
struct Exchange {
  static constexpr int source(int i, int) { return i ^ K; }
};

// Adds up the sums of Count diagonals, each moved from its channels' lanes to its filters'.
template <class T, int Count>
INLINE Vector<T> by_filter(const Vector<T>* sum) {
  if constexpr (Count == 1) {
    return sum[0];
  } else {
    const Vector<T> later = by_filter<T, Count / 2>(sum + Count / 2);
    return by_filter<T, Count / 2>(sum) + shuffle<Exchange<Count / 2>>(later, later);
  }
}

// The diagonals that a tile has registers for.
constexpr int diagonals_of(int width) { return min(width, tile_vectors(kNarrowRows)); }

template <class T, int Width, int Vectors>
__attribute__((noinline)) void narrow_tiles(const WindowTable& windows, Index first, Index column,
                                            Index stop, const T* weights, Index pitch,
                                            const Epilogue<T>& last, T* y) {
  constexpr int lanes = kLanes<T>, diagonals = diagonals_of(Width), count = kNarrowRows * Vectors;
  static_assert(Width <= 2 * diagonals);
  for (; column < stop; column += Vectors * lanes) {
    Vector<T> total[count];
    UNROLL for (Vector<T>& v : total) v = Vector<T>{};
    for (Index diagonal = Width - diagonals; diagonal >= 0; diagonal -= diagonals) {
      Vector<T> sum[count][diagonals];
      UNROLL for (int i = 0; i < count; ++i) {
        sum[i][0] = shuffle<Exchange<Width - diagonals>>(total[i], total[i]);
        UNROLL for (int k = 1; k < diagonals; ++k) sum[i][k] = Vector<T>{};
      }
      for (const Step *tap = windows.taps.at, *end = tap + windows.taps.count; tap != end; ++tap) {
        const void* const* source = opaque(windows.sources + first + tap->left);
        const T *x[kNarrowRows], *w = weights + (tap->right * Width + diagonal) * pitch + column;
        UNROLL for (int i = 0; i < kNarrowRows; ++i) {
          x[i] = opaque(static_cast<const T*>(source[i]) + column);
        }
        UNROLL for (int j = 0; j < Vectors; ++j) {
          Vector<T> weight[diagonals];
          UNROLL for (int k = 0; k < diagonals; ++k) {
            weight[k] = in_register(load(w + k * pitch + j * lanes));
          }
          UNROLL for (int i = 0; i < kNarrowRows; ++i) {
            const Vector<T> given = load(x[i] + j * lanes);
            const Vector<T> inputs = diagonals > 1 ? in_register(given) : given;
            UNROLL for (int k = 0; k < diagonals; ++k) sum[i * Vectors + j][k] +=
                inputs * weight[k];
          }
        }
      }
      UNROLL for (int i = 0; i < count; ++i) total[i] = by_filter<T, diagonals>(sum[i]);
    }
    store_tile<T, kNarrowRows, Vectors>(total, windows.targets + first, column, last, y);
  }
}

// As `panel_product`, for all the groups. The windows' tables must repeat their last output up to a
// multiple of kNarrowRows.
template <class T>
void narrow_product(const WindowTable& windows, Index width, Index filters, const T* weights,
                    Index pitch, const Epilogue<T>& last, T* y) {
  constexpr int lanes = kLanes<T>;
  with_group_width<T>(width, [&](auto width) INLINED {
    constexpr int vectors = tile_vectors(kNarrowRows) / diagonals_of(width);
    const Index wide = filters - filters % (vectors * lanes), whole = filters - filters % lanes;
    const Index tile_bytes = max(windows.taps.count, 1) * width * vectors * sizeof(Vector<T>);
    const Index band = max(kBandBytes / tile_bytes, 1) * vectors * lanes;
    for (Index j = 0; j < wide; j += band) {
      for (Index i = 0; i < windows.outputs; i += kNarrowRows) {
        narrow_tiles<T, width, vectors>(windows, i, j, min(j + band, wide), weights, pitch, last,
                                        y);
      }
    }
    for (Index i = 0; wide < filters && i < windows.outputs; i += kNarrowRows) {
      narrow_tiles<T, width, 1>(windows, i, wide, whole, weights, pitch, last, y);
      if (whole == filters) continue;
      narrow_tiles<T, width, 1>(windows, i, filters - lanes, filters, weights, pitch, last, y);
    }
  });
}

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

// Adds the gradient of `narrow_product` in its weights to sums[tap][channel][filter].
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
