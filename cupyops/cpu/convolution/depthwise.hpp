// Depthwise convolution on pixels of one vector each, so that every lane is a channel of its own.
#pragma once

#include "simd/product.hpp"
#include "simd/vector.hpp"

namespace cupyops {

template <class T, int Pixels, int Stride>
INLINE void lanewise_tile(Steps steps, const T* a, const T* b, const T* bias, T* c, Index c_step) {
  Vector<T> sum[Pixels];
  UNROLL for (int j = 0; j < Pixels; ++j) sum[j] = Vector<T>{};
  for (const Step *step = steps.at, *end = step + steps.count; step != end; ++step) {
    const Vector<T> weight = load(a + step->a);
    const T* from = b + step->b;
    UNROLL for (int j = 0; j < Pixels; ++j) sum[j] += weight * load(from + j * Stride * kLanes<T>);
  }
  const Vector<T> shift = load(bias);
  UNROLL for (int j = 0; j < Pixels; ++j) store(c + j * c_step, sum[j] + shift);
}

// c[i][j * c_step] = bias + the sum over steps of a[step.a] * b[i][step.b + j * stride], for stride
// 1 or 2.
template <class T>
void lanewise_product(Index rows, Index columns, Index stride, Steps steps, const T* a, const T* b,
                      Index b_pitch, const T* bias, T* c, Index c_pitch, Index c_step,
                      Ahead* ahead) {
  constexpr int most = 14;
  with_constant<2>(stride, [&](auto stride) INLINED {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0, pixels; j < columns; j += pixels) {
        pixels = next_piece(columns - j, most);
        if (ahead) ahead->fetch(pixels * steps.count * kLanes<T>);
        with_constant<most>(pixels, [&](auto pixels) INLINED {
          lanewise_tile<T, pixels, stride>(steps, a, b + i * b_pitch + j * stride * kLanes<T>, bias,
                                           c + i * c_pitch + j * c_step, c_step);
        });
      }
    }
  });
}

template <class T, int Terms>
INLINE void lanewise_dots_tile(Index rows, Index columns, Index stride, const Step* steps,
                               const T* a, const T* b, Index b_pitch, T* c, Ahead* ahead) {
  Vector<T> sum[Terms];
  UNROLL for (int k = 0; k < Terms; ++k) sum[k] = Vector<T>{};
  for (Index i = 0; i < rows; ++i) {
    if (ahead) ahead->fetch(columns * Terms * kLanes<T>);
    const T* from = b + i * b_pitch;
    for (Index j = 0; j < columns; ++j, a += kLanes<T>, from += stride * kLanes<T>) {
      const Vector<T> left = load(a);
      UNROLL for (int k = 0; k < Terms; ++k) sum[k] += left * load(from + steps[k].b);
    }
  }
  UNROLL for (int k = 0; k < Terms; ++k) store(c + steps[k].a, load(c + steps[k].a) + sum[k]);
}

// c[step.a] += the sum over i and j of a[i][j] * b[i][step.b + j * stride], for each step.
template <class T>
void lanewise_dots(Index rows, Index columns, Index stride, Steps steps, const T* a, const T* b,
                   Index b_pitch, T* c, Ahead* ahead) {
  constexpr int most = 9;
  for (Index k = 0, terms; k < steps.count; k += terms) {
    terms = next_piece(steps.count - k, most);
    with_constant<most>(terms, [&](auto terms) INLINED {
      lanewise_dots_tile<T, terms>(rows, columns, stride, steps.at + k, a, b, b_pitch, c, ahead);
    });
  }
}

}  // namespace cupyops
