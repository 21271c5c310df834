// Convolution with one filter, in which each row of inputs serves every output row that reads it.
#pragma once

#include "simd/product.hpp"
#include "simd/vector.hpp"

namespace cupyops {

// A rectangle of outputs of one filter. Each step stands for `taps` terms, on consecutive rows.
struct Stencil {
  Index rows, columns;
  Index stride;  // between rows: 1 or 2
  Steps steps;
  Index taps, tap_pitch;
  Index x_pitch, y_pitch;
};

// Taller filters are taken in pieces.
constexpr int kMostTaps = 7;

template <class T, int Rows, int Taps, int Stride>
__attribute__((noinline)) void stencil_band(const Stencil& s, Index rows, const T* w, const T* x,
                                            T* y, T bias, bool accumulate, Ahead* ahead) {
  for (Index j = 0; j < s.columns; j += kLanes<T>) {
    if (ahead) ahead->fetch(Rows * Taps * s.steps.count * kLanes<T>);
    Vector<T> sum[Rows];
    UNROLL for (int i = 0; i < Rows; ++i) sum[i] = Vector<T>{};
    for (const Step *step = s.steps.at, *end = step + s.steps.count; step != end; ++step) {
      Vector<T> weight[Taps];
      UNROLL for (int t = 0; t < Taps; ++t) weight[t] = splat(w[step->left + t * s.tap_pitch]);
      const T* from = x + step->right + j;
      UNROLL for (int row = 0; row < (Rows - 1) * Stride + Taps; ++row) {
        const Vector<T> v = in_register(load(from));
        from = opaque(from + s.x_pitch);
        UNROLL for (int i = 0; i < Rows; ++i) {
          const int tap = row - i * Stride;
          if (tap >= 0 && tap < Taps) sum[i] += weight[tap] * v;
        }
      }
    }
    T* out = y + j;
    const Index count = s.columns - j, y_pitch = s.y_pitch;
    UNROLL for (int i = 0; i < Rows; ++i, out += y_pitch) {
      if (i == rows) break;
      store_up_to(out, (accumulate ? sum[i] + load_up_to(out, count) : sum[i]) + bias, count);
    }
  }
}

// y[i][j] = bias + the sum over steps and taps t of w[step.left + t * tap_pitch] *
// x[i * stride + t][step.right + j], added to y[i][j] if `accumulate`. `x` must be readable up to a
// whole band of eight output rows.
template <class T>
void stencil(const Stencil& s, const T* w, const T* x, T* y, T bias, bool accumulate,
             Ahead* ahead) {
  for (Index i = 0, rows; i < s.rows; i += rows) {
    rows = ceil_div(s.rows - i, ceil_div(s.rows - i, 8));
    Index done = 0;
    do {
      const Index taps = next_piece(s.taps - done, kMostTaps);
      const bool last = done + taps == s.taps;
      with_constant<kMostTaps>(max(taps, 1), [&](auto taps) INLINED {
        with_constant<2>(s.stride, [&](auto stride) INLINED {
          const auto band =
              rows == 8 ? stencil_band<T, 8, taps, stride> : stencil_band<T, 7, taps, stride>;
          band(s, rows, w + done * s.tap_pitch, x + (i * stride + done) * s.x_pitch,
               y + i * s.y_pitch, last ? bias : 0, accumulate || done, ahead);
        });
      });
      done += taps;
    } while (done < s.taps);
  }
}

}  // namespace cupyops
