// Products in which every lane is on its own: a channel of a depthwise convolution, or a small
// matrix.
#pragma once

#include "product.hpp"
#include "vector.hpp"

namespace cupyops {

template <class T, int Pixels, int Stride>
INLINE void lanewise_tile(Steps steps, const T* w, const T* x, const T* bias, T* y, Index y_step) {
  Vector<T> sum[Pixels];
  UNROLL for (int j = 0; j < Pixels; ++j) sum[j] = Vector<T>{};
  for (const Step *step = steps.at, *end = step + steps.count; step != end; ++step) {
    const Vector<T> weight = load(w + step->left);
    const T* from = x + step->right;
    UNROLL for (int j = 0; j < Pixels; ++j) sum[j] += weight * load(from + j * Stride * kLanes<T>);
  }
  const Vector<T> shift = load(bias);
  UNROLL for (int j = 0; j < Pixels; ++j) store(y + j * y_step, sum[j] + shift);
}

// y[i][j * y_step] = bias + the sum over steps of w[step.left] * x[i][step.right + j * stride], for
// stride 1 or 2.
template <class T>
void lanewise_product(Index rows, Index columns, Index stride, Steps steps, const T* w, const T* x,
                      Index x_pitch, const T* bias, T* y, Index y_pitch, Index y_step,
                      Ahead* ahead) {
  constexpr int most = 14;
  with_constant<2>(stride, [&](auto stride) INLINED {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0, pixels; j < columns; j += pixels) {
        pixels = next_piece(columns - j, most);
        if (ahead) ahead->fetch(pixels * steps.count * kLanes<T>);
        with_constant<most>(pixels, [&](auto pixels) INLINED {
          lanewise_tile<T, pixels, stride>(steps, w, x + i * x_pitch + j * stride * kLanes<T>, bias,
                                           y + i * y_pitch + j * y_step, y_step);
        });
      }
    }
  });
}

template <class T, int Terms>
INLINE void lanewise_dots_tile(Index rows, Index columns, Index stride, const Step* steps,
                               const T* gy, const T* x, Index x_pitch, T* gw, Ahead* ahead) {
  Vector<T> sum[Terms];
  UNROLL for (int k = 0; k < Terms; ++k) sum[k] = Vector<T>{};
  for (Index i = 0; i < rows; ++i) {
    if (ahead) ahead->fetch(columns * Terms * kLanes<T>);
    const T* from = x + i * x_pitch;
    for (Index j = 0; j < columns; ++j, gy += kLanes<T>, from += stride * kLanes<T>) {
      const Vector<T> g = load(gy);
      UNROLL for (int k = 0; k < Terms; ++k) sum[k] += g * load(from + steps[k].right);
    }
  }
  UNROLL for (int k = 0; k < Terms; ++k) {
    store(gw + steps[k].left, load(gw + steps[k].left) + sum[k]);
  }
}

// For each step, gw[step.left] += the sum over i and j of gy[i][j] * x[i][step.right + j * stride].
template <class T>
void lanewise_dots(Index rows, Index columns, Index stride, Steps steps, const T* gy, const T* x,
                   Index x_pitch, T* gw, Ahead* ahead) {
  constexpr int most = 9;
  for (Index k = 0, terms; k < steps.count; k += terms) {
    terms = next_piece(steps.count - k, most);
    with_constant<most>(terms, [&](auto terms) INLINED {
      lanewise_dots_tile<T, terms>(rows, columns, stride, steps.at + k, gy, x, x_pitch, gw, ahead);
    });
  }
}

}  // namespace cupyops
