// What happens to a finished sum on its way to memory.
#pragma once

#include "simd/activations.hpp"
#include "simd/vector.hpp"

namespace cupyops {

// A result is activation(sum + bias + residual). Either array may be null. The bias has one value
// for each lane, and the residual lies as the result does.
template <class T>
struct Epilogue {
  const T *bias, *residual;
  Activation activation;
};

// Whether an activation is cheap enough for a loop that has all its registers full of sums.
constexpr bool is_rectifier(Activation activation) { return activation.kind <= kLeakyRelu; }

// Applies a rectifier to each vector, and leaves any other activation for later.
template <class T, int Count>
INLINE void rectify(Activation activation, Vector<T>* v) {
  if (activation.kind == kRelu || activation.kind == kRelu6) {
    const Vector<T> zero = in_register(Vector<T>{});
    UNROLL for (int i = 0; i < Count; ++i) v[i] = zero > v[i] ? zero : v[i];
    if (activation.kind == kRelu) return;
    const Vector<T> six = in_register(splat<T>(6));
    UNROLL for (int i = 0; i < Count; ++i) v[i] = six < v[i] ? six : v[i];
  } else if (activation.kind == kLeakyRelu) {
    const T slope = activation.parameter;
    UNROLL for (int i = 0; i < Count; ++i) v[i] = v[i] > 0 ? v[i] : v[i] * slope;
  }
}

// to[i][j] = activation(from[i][j] + bias[j] + residual[i][j]). `from` may be `to`.
template <class T>
void finish(Index rows, Index columns, const T* from, Index from_pitch, const Epilogue<T>& epilogue,
            T* to, Index to_pitch) {
  const auto [bias, residual, activation] = epilogue;
  if (!bias && from_pitch == columns && to_pitch == columns) columns *= rows, rows = 1;
  const bool adds = bias || residual || from != to;
  for (Index i = 0; i < rows; ++i, from += from_pitch, to += to_pitch) {
    const T* addends[] = {bias, residual ? residual + i * to_pitch : nullptr};
    const auto finish_vector = [&, activation = activation](Index j, Index count) INLINED {
      Vector<T> v = load_up_to(from + j, count);
      UNROLL for (const T* addend : addends) {
        if (addend) v += load_up_to(addend + j, count);
      }
      rectify<T, 1>(activation, &v);
      store_up_to(to + j, v, count);
    };
    if (adds || is_rectifier(activation)) {
      Index j = 0;
      for (; j + kLanes<T> <= columns; j += kLanes<T>) finish_vector(j, kLanes<T>);
      if (j < columns) finish_vector(j, columns - j);
    }
    if (!is_rectifier(activation)) activate(activation, columns, to, to);
  }
}

}  // namespace cupyops
