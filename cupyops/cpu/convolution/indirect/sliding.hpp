// Channels-last depthwise convolution along a row, where each pixel that is loaded serves every
// output that reads it. The weights lie as in narrow.hpp.
#pragma once

#include "convolution/epilogue.hpp"
#include "simd/product.hpp"
#include "simd/vector.hpp"

namespace cupyops {

// Tap t of output j reads column j * stride + t of each row, if that is among `columns`. A row's
// step gives the place of its column 0, and of its first tap's weights.
struct Slide {
  Index outputs, taps, stride;  // 3, 5 or 7 taps, and a stride of 1 or 2
  Span columns;
  Steps rows;
  Index channels, tap_pitch;
};

template <class T, int Outputs, int Taps, int Stride, bool Whole>
__attribute__((noinline)) void sliding_tile(const Slide& slide, Index first, unsigned columns,
                                            const T* x, const T* weights,
                                            const Epilogue<T>& epilogue, T* y) {
  const Index channels = slide.channels, tap_pitch = slide.tap_pitch,
              outputs = slide.outputs - first;
  const Step *rows = slide.rows.at, *end = rows + slide.rows.count;
  const Epilogue<T> last = epilogue;
  for (Index next = 0; next < channels; next += kLanes<T>) {
    const Index c = min(next, channels - kLanes<T>);
    Vector<T> sum[Outputs];
    UNROLL for (Vector<T>& v : sum) v = Vector<T>{};
    for (const Step* row = rows; row != end; ++row) {
      Vector<T> weight[Taps];
      const T* w = weights + row->right + c;
      UNROLL for (int t = 0; t < Taps; ++t) weight[t] = load(w + t * tap_pitch);
      Index at = row->left + first * Stride * channels + c;
      // The loads hop from pixel to pixel, which the processor cannot follow into the next tile.
      prefetch(x, at - c + Outputs * Stride * (channels + next), Outputs * Stride * kLanes<T>);
      UNROLL for (int u = 0; u < (Outputs - 1) * Stride + Taps; ++u) {
        if (Whole || columns >> u & 1) {
          const Vector<T> v = in_register(load(x + at));
          UNROLL for (int j = 0; j < Outputs; ++j) {
            const int tap = u - j * Stride;
            if (tap >= 0 && tap < Taps) sum[j] += weight[tap] * v;
          }
        }
        at = opaque(at + channels);
      }
    }
    const auto each = [&](auto visit) INLINED {
      Index at = first * channels + c;
      UNROLL for (int j = 0; j < Outputs; ++j, at = opaque(at + channels)) {
        if (Whole || j < outputs) visit(sum[j], at);
      }
    };
    if (last.bias) {
      const Vector<T> bias = load(last.bias + c);
      UNROLL for (Vector<T>& v : sum) v += bias;
    }
    if (last.residual) each([&](Vector<T>& v, Index at) INLINED { v += load(last.residual + at); });
    rectify<T, Outputs>(last.activation, sum);
    each([&](Vector<T>& v, Index at) INLINED { store(y + at, v); });
  }
}

template <class T, int Outputs, int Taps, int Stride>
INLINE void sliding_tiles(const Slide& slide, const T* x, const T* weights, const Epilogue<T>& last,
                          T* y) {
  constexpr int reach = (Outputs - 1) * Stride + Taps;
  for (Index j = 0; j < slide.outputs; j += Outputs) {
    const unsigned columns =
        bits_within<reach>({slide.columns.start - j * Stride, slide.columns.count});
    const bool whole = columns == (1u << reach) - 1 && j + Outputs <= slide.outputs;
    (whole ? sliding_tile<T, Outputs, Taps, Stride, true>
           : sliding_tile<T, Outputs, Taps, Stride, false>)(slide, j, columns, x, weights, last, y);
  }
}

// Fills a row of outputs. There is at least a vector of channels, and the last overlaps the others.
// An activation that is no rectifier is left.
template <class T>
void sliding_product(const Slide& slide, const T* x, const T* weights, const Epilogue<T>& last,
                     T* y) {
  with_constant<3>(slide.taps / 2, [&](auto half) INLINED {
    with_constant<2>(slide.stride, [&](auto stride) INLINED {
      if (ceil_div(slide.outputs, 7) * 7 < ceil_div(slide.outputs, 8) * 8) {
        sliding_tiles<T, 7, 2 * half + 1, stride>(slide, x, weights, last, y);
      } else {
        sliding_tiles<T, 8, 2 * half + 1, stride>(slide, x, weights, last, y);
      }
    });
  });
}

}  // namespace cupyops
