// Elementwise arithmetic. Each operation but the power is rounded as NumPy rounds it.
#pragma once

#include "elements.hpp"

namespace cupyops {

enum Operation { kAdd, kSubtract, kMultiply, kDivide, kNegate, kPower };

// Element (i, j) is at first[i * pitch + j * step], where `step` is 0 or 1.
struct Strip {
  void* first;
  Index pitch, step;
};

// Reads a row a vector at a time. One element that stands for the row is spread over a vector in
// memory, so that one loop serves every kind of broadcasting.
template <class Stored>
struct RowReader {
  Stored repeated[kLanes<Computed<Stored>>];
  const Stored* row;
  Index step;

  INLINE RowReader(Strip strip, Index i)
      : row(static_cast<const Stored*>(strip.first) + i * strip.pitch), step(strip.step) {
    if (step) return;
    for (Stored& lane : repeated) lane = *row;
    row = repeated;
  }
  INLINE const Stored* at(Index j) const { return row + j * step; }
};

template <class Stored, class Function>
void map_rows(Index rows, Index columns, Strip left, Strip right, Strip result, Function function) {
  constexpr Index lanes = kLanes<Computed<Stored>>;
  for (Index i = 0; i < rows; ++i) {
    const RowReader<Stored> a(left, i), b(right, i);
    Stored* y = static_cast<Stored*>(result.first) + i * result.pitch;
    if (columns >= lanes) {
      const Index last = columns - lanes;  // this vector may overlap the one before
      for (Index j = 0; j < last; j += lanes) store(y + j, function(load(a.at(j)), load(b.at(j))));
      store(y + last, function(load(a.at(last)), load(b.at(last))));
    } else if constexpr (std::is_same_v<Stored, Half>) {
      store_up_to(y, function(load_up_to(a.row, columns), load_up_to(b.row, columns)), columns);
    } else {
      for (Index j = 0; j < columns; ++j) y[j] = function(a.row[j], b.row[j]);
    }
  }
}

// By squaring, for an exponent other than zero. A reciprocal comes first, so that no step overflows
// or underflows unless the result does.
template <class V>
INLINE V whole_power(V base, int exponent) {
  if (exponent < 0) base = 1 / base, exponent = -exponent;
  for (; !(exponent & 1); exponent >>= 1) base *= base;
  V power = base;
  while (exponent >>= 1) {
    base *= base;
    if (exponent & 1) power *= base;
  }
  return power;
}

// y = a + b, a - b, (scale * a) * b, a / b, -a or a to the whole power `scale`. The result shares
// no memory with the operands.
inline void combine(Operation operation, double scale, Index itemsize, Index rows, Index columns,
                    Strip a, Strip b, Strip y) {
  with_float_of_size(itemsize, [&](auto element) INLINED {
    using Stored = decltype(element);
    const auto map = [&](auto function) { map_rows<Stored>(rows, columns, a, b, y, function); };
    const Computed<Stored> factor = scale;
    switch (operation) {
      case kAdd:
        return map([](auto u, auto v) INLINED { return u + v; });
      case kSubtract:
        return map([](auto u, auto v) INLINED { return u - v; });
      case kMultiply:
        return map([factor](auto u, auto v) INLINED { return factor * u * v; });
      case kDivide:
        return map([](auto u, auto v) INLINED { return u / v; });
      case kNegate:
        return map([](auto u, auto) INLINED { return -u; });
      case kPower:
        return map([n = int(scale)](auto u, auto) INLINED { return whole_power(u, n); });
    }
  });
}

}  // namespace cupyops
