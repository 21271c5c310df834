// The bins of one box, for a block of channels. Pixels and bins both hold `width` channels.
#pragma once

#include "vector.hpp"

namespace cupyops {

// The bins of one box, over a channels-last copy of part of the image.
struct Bins {
  Index count[3];
  const Span* spans[3];    // of pixels for a maximum, of weighted pixels for an average
  Index origin, pitch[3];  // pixel p of the image is pixel origin + dot(p, pitch) of the copy
  Index image_pitch[3];
  const void* ahead[2];  // null, or as much memory as the bins hold, to be fetched meanwhile
};

template <class T, int Width, class Body>
INLINE void for_each_bin(const Bins& bins, Body body) {
  Index bin = 0;
  for (Index z = 0; z < bins.count[0]; ++z) {
    for (Index y = 0; y < bins.count[1]; ++y) {
      for (Index x = 0; x < bins.count[2]; ++x) {
        for (const void* memory : bins.ahead) {
          if (memory) prefetch(static_cast<const T*>(memory), bin * Width, Width);
        }
        body(bin++, bins.spans[0][z], bins.spans[1][y], bins.spans[2][x]);
      }
    }
  }
}

template <class T, int Width, bool WithArgmax>
void maxima_of_bins(const Bins bins, const T* x, T* y, T* argmax) {
  using Block = Channels<T, Width>;
  using Indices = Integers<T, Block::kLength>;
  for_each_bin<T, Width>(bins, [&](Index bin, Span depth, Span rows, Span columns) INLINED {
    const bool empty = depth.count == 0 || rows.count == 0 || columns.count == 0;
    const auto flat = [&](const Index* pitch, Index z, Index row)
                          INLINED { return z * pitch[0] + row * pitch[1] + columns.start; };
    Block best;
    Indices index[Block::kCount];
    UNROLL for (int i = 0; i < Block::kCount; ++i) {
      best.part[i] = splat<T, Block::kLength>(empty ? 0 : -kInfinity<T>);
      index[i] =
          Integer<T>(empty ? -1 : flat(bins.image_pitch, depth.start, rows.start)) + Indices{};
    }
    for (Index z = depth.start; z < depth.start + depth.count; ++z) {
      for (Index row = rows.start; row < rows.start + rows.count; ++row) {
        const Index first = bins.origin + flat(bins.pitch, z, row);
        Indices at = Integer<T>(flat(bins.image_pitch, z, row)) + Indices{};
        for (Index j = 0; j < columns.count; ++j, at += 1) {
          const Block v = Block::at(x + (first + j) * Width);
          UNROLL for (int i = 0; i < Block::kCount; ++i) {
            if constexpr (WithArgmax) {
              const Indices wins = displaces(best.part[i], v.part[i]);
              best.part[i] = wins ? v.part[i] : best.part[i];
              index[i] = wins ? at : index[i];
            } else {
              best.part[i] = maximum(best.part[i], v.part[i]);
            }
          }
        }
      }
    }
    best.write(y + bin * Width);
    if constexpr (WithArgmax) {
      UNROLL for (int i = 0; i < Block::kCount; ++i) {
        store(argmax + bin * Width + i * Block::kLength, (typename Block::Part)index[i]);
      }
    }
  });
}

// Writes each bin's maximum and, unless `argmax` is null, its flat index in the image, as an
// integer of the values' width. An empty bin gives zero and index -1.
template <class T>
void bin_maxima(const Bins& bins, Index width, const T* x, T* y, T* argmax) {
  with_width(width, [&](auto width) {
    argmax ? maxima_of_bins<T, width, true>(bins, x, y, argmax)
           : maxima_of_bins<T, width, false>(bins, x, y, argmax);
  });
}

// Calls body(first pixel, weight) for each row of the copy that a bin reads.
template <class T, class Body>
INLINE void for_each_weighted_row(const Bins& bins, Span depth, Span rows, const Index* pixels,
                                  const T* weights, Body body) {
  for (Index z = depth.start; z < depth.start + depth.count; ++z) {
    for (Index row = rows.start; row < rows.start + rows.count; ++row) {
      body(bins.origin + pixels[z] * bins.pitch[0] + pixels[row] * bins.pitch[1],
           weights[z] * weights[row]);
    }
  }
}

// One bin's weighted sum, for a bin so large that a float32 sum would break the error bound.
template <class T>
__attribute__((noinline)) void precise_average(const Bins& bins, Span depth, Span rows,
                                               Span columns, Index width, const Index* pixels,
                                               const T* weights, const T* x, T* y) {
  double total[32] = {};
  for_each_weighted_row(bins, depth, rows, pixels, weights, [&](Index row, double weight) {
    for (Index j = columns.start; j < columns.start + columns.count; ++j) {
      for (Index c = 0; c < width; ++c)
        total[c] += weight * weights[j] * x[(row + pixels[j]) * width + c];
    }
  });
  for (Index c = 0; c < width; ++c) y[c] = total[c];
}

// Writes each bin's weighted sum. A pixel's weight is the product of one weight per axis.
template <class T>
void bin_averages(const Bins& box, Index width, const Index* pixels, const T* weights, const T* x,
                  T* y) {
  const Bins bins = box;
  with_width(width, [&](auto width) INLINED {
    using Block = Channels<T, width>;
    for_each_bin<T, width>(bins, [&](Index bin, Span depth, Span rows, Span columns) INLINED {
      if (max(depth.count * rows.count, columns.count) > 128) {
        return precise_average(bins, depth, rows, columns, width, pixels, weights, x,
                               y + bin * width);
      }
      Block total = {};
      for_each_weighted_row(bins, depth, rows, pixels, weights, [&](Index row, T weight) INLINED {
        Block sum = {};
        for (Index j = columns.start; j < columns.start + columns.count; ++j) {
          sum.add(weights[j], Block::at(x + (row + pixels[j]) * width));
        }
        total.add(weight, sum);
      });
      total.write(y + bin * width);
    });
  });
}

// Adds the transpose of `bin_averages` to gx.
template <class T>
void spread_bins(const Bins& box, Index width, const Index* pixels, const T* weights, const T* gy,
                 T* gx) {
  const Bins bins = box;
  with_width(width, [&](auto width) INLINED {
    for_each_bin<T, width>(bins, [&](Index bin, Span depth, Span rows, Span columns) INLINED {
      const auto g = Channels<T, width>::at(gy + bin * width);
      for_each_weighted_row(bins, depth, rows, pixels, weights, [&](Index row, T weight) INLINED {
        for (Index j = columns.start; j < columns.start + columns.count; ++j) {
          g.add_to(gx + (row + pixels[j]) * width, weight * weights[j]);
        }
      });
    });
  });
}

}  // namespace cupyops
