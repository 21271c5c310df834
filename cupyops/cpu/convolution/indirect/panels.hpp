// Convolution on channels-last pixels, which the loops find through a table of pointers.
//
// A tap in the padding points to a pixel of zeros, so no window is ever copied.
#pragma once

#include <initializer_list>

#include "convolution/epilogue.hpp"
#include "simd/product.hpp"
#include "simd/vector.hpp"

namespace cupyops {

// The windows of some outputs. Tap t of output p reads the pixel sources[t.left + p], through the
// t.right-th weight of a filter. The output's result lies at targets[p].
struct WindowTable {
  Index outputs;
  Steps taps;
  const void* const* sources;
  const Index* targets;
};

// The bytes that a product fetches for the next one, evenly over its own length.
struct Upcoming {
  const void* first;
  Index bytes;
};

// Stores a register tile whose rows are whole vectors. An activation that is no rectifier is left.
template <class T, int Rows, int Vectors>
INLINE void store_tile(Vector<T>* sum, const Index* targets, Index column, const Epilogue<T>& last,
                       T* y) {
  const auto each = [&](auto visit) INLINED {
    UNROLL for (int i = 0; i < Rows; ++i) {
      const Index first = targets[i] + column;
      UNROLL for (int j = 0; j < Vectors; ++j) visit(sum[i * Vectors + j], first, j * kLanes<T>);
    }
  };
  if (const T* bias = last.bias) {
    each([&](Vector<T>& v, Index, Index j) INLINED { v += load(bias + column + j); });
  }
  if (const T* residual = last.residual) {
    each([&](Vector<T>& v, Index row, Index j) INLINED { v += load(residual + row + j); });
  }
  rectify<T, Rows * Vectors>(last.activation, sum);
  each([&](Vector<T>& v, Index row, Index j) INLINED { store(y + row + j, v); });
}

// One block of channels times one panel of filters, whose weights are [tap][channel][filter].
template <class T>
struct PanelProduct {
  Span channels;
  Index filters;
  const T* weights;
  T* y;
  bool accumulate;
  Epilogue<T> last;
};

// As `store_tile`, for rows that end within a vector.
template <class T>
__attribute__((noinline)) void store_ragged(Index rows, const T* sums, Index pitch,
                                            const Index* targets, const PanelProduct<T>& product) {
  const Epilogue<T>& last = product.last;
  for (Index j = 0; j < product.filters; j += kLanes<T>) {
    const Index count = product.filters - j;
    const Vector<T> bias = last.bias ? load_up_to(last.bias + j, count) : Vector<T>{};
    for (Index i = 0; i < rows; ++i) {
      Vector<T> v = load(sums + i * pitch + j);
      if (product.accumulate) v += load_up_to(product.y + targets[i] + j, count);
      v += bias;
      if (last.residual) v += load_up_to(last.residual + targets[i] + j, count);
      rectify<T, 1>(last.activation, &v);
      store_up_to(product.y + targets[i] + j, v, count);
    }
  }
}

// A fetch for each pair of terms, at the same pace through all the tiles of a product.
struct Fetcher {
  std::uintptr_t next;
  Index step;
};

template <class T, int Rows, int Vectors>
__attribute__((noinline)) void panel_tiles(const WindowTable& windows, Span outputs,
                                           const PanelProduct<T>& given, Fetcher& fetcher) {
  constexpr int lanes = kLanes<T>, width = Vectors * lanes;
  const PanelProduct<T> product = given;
  const Index channels = product.channels.count, channel_end = product.channels.start + channels;
  const Step *taps = windows.taps.at, *end = taps + windows.taps.count;
  const void* const* sources = windows.sources + outputs.start;
  const Index *targets = windows.targets + outputs.start, *stop = targets + outputs.count;
  auto [upcoming, step] = fetcher;
  for (; targets != stop; targets += Rows, sources += Rows) {
    Vector<T> sum[Rows * Vectors];
    UNROLL for (Vector<T>& v : sum) v = Vector<T>{};
    UNROLL for (int i = 0; i < Rows; ++i) prefetch(product.y, targets[i], width);
    if (const T* residual = product.last.residual) {
      UNROLL for (int i = 0; i < Rows; ++i) prefetch(residual, targets[i], width);
    }
    for (const Step* tap = taps; tap != end; ++tap) {
      // Counting up to zero saves a comparison.
      const void* const* source = opaque(sources + tap->left);
      const T* row_end[Rows];
      UNROLL for (int i = 0; i < Rows; ++i) {
        row_end[i] = opaque(static_cast<const T*>(source[i]) + channel_end);
      }
      const T* w = product.weights + tap->right * channels * width;
      Index c = -channels;
      const auto add_term = [&](int k) INLINED {
        Vector<T> weight[Vectors];
        UNROLL for (int j = 0; j < Vectors; ++j) weight[j] = load(w + k * width + j * lanes);
        UNROLL for (int i = 0; i < Rows; ++i) {
          const Vector<T> x = splat(row_end[i][c + k]);
          UNROLL for (int j = 0; j < Vectors; ++j) sum[i * Vectors + j] += x * weight[j];
        }
      };
      if (c & 1) add_term(0), ++c, w += width;
      for (; c; c += 2, w += 2 * width, upcoming += step) {
        __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
        add_term(0), add_term(1);
      }
    }
    if (product.filters < width) {
      T sums[Rows * width];
      UNROLL for (int i = 0; i < Rows * Vectors; ++i) store(sums + i * lanes, sum[i]);
      store_ragged(Rows, sums, width, targets, given);
      continue;
    }
    if (product.accumulate) {
      UNROLL for (int i = 0; i < Rows * Vectors; ++i) {
        sum[i] += load(product.y + targets[i / Vectors] + i % Vectors * lanes);
      }
    }
    store_tile<T, Rows, Vectors>(sum, targets, 0, product.last, product.y);
  }
  fetcher.next = upcoming;
}

// Cuts a panel's rows into register tiles of two heights, which differ by one. Calls `body` with
// the rows of each height, and the tiles' size as constants.
template <class T, class Body>
INLINE void for_each_height(Index rows, Index columns, Body body) {
  with_constant<tile_vectors(6)>(ceil_div(columns, kLanes<T>), [&](auto vectors) INLINED {
    constexpr int tallest = tile_rows(vectors);
    const Index tiles = max(ceil_div(rows, tallest), 1), low = rows / tiles;
    const Index in_tall = rows % tiles * (low + 1);
    for (const Span part : {Span{0, in_tall}, Span{in_tall, rows - in_tall}}) {
      if (part.count == 0) continue;
      with_constant<tallest>(low + (part.start < in_tall),
                             [&](auto height) INLINED { body(part, height, vectors); });
    }
  });
}

// For each output, y[target + m] = the sum over taps and channels of source[channel] *
// weights[tap][channel][m], added to y if `accumulate`, and then put through `last`.
template <class T>
void panel_product(const WindowTable& windows, const PanelProduct<T>& product, Upcoming upcoming) {
  Fetcher fetcher = {reinterpret_cast<std::uintptr_t>(upcoming.first), 0};
  if (upcoming.bytes) {
    const Index tiles = ceil_div(windows.outputs, tile_rows(ceil_div(product.filters, kLanes<T>)));
    const Index fetches = tiles * windows.taps.count * (product.channels.count / 2);
    fetcher.step = min(ceil_div(upcoming.bytes, max(fetches, 1)), 64);
  }
  for_each_height<T>(windows.outputs, product.filters,
                     [&](Span outputs, auto rows, auto vectors) INLINED {
                       panel_tiles<T, rows, vectors>(windows, outputs, product, fetcher);
                     });
}

template <class T, int Rows, int Vectors>
__attribute__((noinline)) void panel_dots_tile(const WindowTable& windows, Index channel,
                                               const T* gy, T* sums, Index pitch) {
  constexpr int lanes = kLanes<T>, width = Vectors * lanes;
  for (const Step *tap = windows.taps.at, *end = tap + windows.taps.count; tap != end; ++tap) {
    Vector<T> sum[Rows][Vectors];
    UNROLL for (int i = 0; i < Rows * Vectors; ++i) sum[i / Vectors][i % Vectors] = Vector<T>{};
    const void* const* source = windows.sources + tap->left;
    const T *g = gy, *stop = gy + windows.outputs * width;
    do {
      const T* x = opaque(static_cast<const T*>(*source++) + channel);
      Vector<T> upstream[Vectors];
      UNROLL for (int j = 0; j < Vectors; ++j) upstream[j] = load(g + j * lanes);
      UNROLL for (int i = 0; i < Rows; ++i) {
        UNROLL for (int j = 0; j < Vectors; ++j) sum[i][j] += splat(x[i]) * upstream[j];
      }
    } while ((g += width) != stop);
    UNROLL for (int i = 0; i < Rows; ++i) {
      T* to = sums + i * pitch + tap->right * width;
      UNROLL for (int j = 0; j < Vectors; ++j, to += lanes) store(to, load(to) + sum[i][j]);
    }
  }
}

// The gradient of `panel_product` in its weights: sums[channel][tap][m] += the sum over outputs of
// source[channel] * gy[output][m]. The rows of `gy` and `sums` are `filters` in whole vectors.
template <class T>
void panel_dots(const WindowTable& windows, Span channels, Index filters, Index kernel_size,
                const T* gy, T* sums) {
  for_each_height<T>(channels.count, filters, [&](Span part, auto rows, auto vectors) INLINED {
    const Index pitch = kernel_size * vectors * kLanes<T>;
    for (Index i = part.start; i < part.start + part.count; i += rows) {
      panel_dots_tile<T, rows, vectors>(windows, channels.start + i, gy, sums + i * pitch, pitch);
    }
  });
}

}  // namespace cupyops
