// What the loops of pooling share: windows, and the running results of a vector of them.
#pragma once

#include "simd/vector.hpp"

namespace cupyops {

// Maximum and Argmax let NaN win. Argmax also writes indices, as integers of the values' width.
enum class Reduction { Sum, Maximum, Argmax };

// Consecutive pooling windows along one axis. Window i covers `spans[i]`, in steps of `dilation`.
struct Windows {
  Index count;
  const Span* spans;
  Index dilation;
  Index kernel, stride, first;  // unclipped, if the windows slide evenly; otherwise stride is 0
};

// Rows of values, and of their indices if the reduction has them. Otherwise `indices` is `values`.
struct Sheet {
  char *values, *indices;
  Index pitch;
};

template <class T>
INLINE Sheet moved(Sheet sheet, Index elements) {
  const Index bytes = elements * Index(sizeof(T));
  return {sheet.values + bytes, sheet.indices + bytes, sheet.pitch};
}

// The result of a window that holds nothing.
template <class T, Reduction Kind>
constexpr T kEmpty = Kind == Reduction::Sum  ? 0
                     : std::is_integral_v<T> ? std::numeric_limits<T>::lowest()
                                             : T(-kInfinity<T>);

// The running result of one window per lane.
template <class T, Reduction Kind>
struct Pool {
  Vector<T> value = splat(kEmpty<T, Kind>);
  Integers<T> index = Integers<T>{} - 1;

  static INLINE Pool at(Sheet sheet, Index i) {
    const Vector<T> v = load((const T*)sheet.values + i);
    if constexpr (Kind != Reduction::Argmax) return {v};
    return {v, load((const Integer<T>*)sheet.indices + i)};
  }
  static INLINE Pool at(Sheet sheet, Index i, Index count) {
    const Vector<T> v = load_up_to((const T*)sheet.values + i, count);
    if constexpr (Kind != Reduction::Argmax) return {v};
    return {v, load_up_to((const Integer<T>*)sheet.indices + i, count)};
  }

  INLINE void add(Vector<T> v, Integers<T> at) {
    if constexpr (Kind == Reduction::Sum) {
      value += v;
    } else if constexpr (Kind == Reduction::Maximum) {
      value = maximum(value, v);
    } else {
      take(displaces(value, v), v, at);
    }
  }
  // Unlike `add`, these two also serve lanes that are still empty.
  INLINE void add_where(Integers<T> valid, Vector<T> v, Integers<T> at) {
    if constexpr (Kind == Reduction::Argmax) {
      take(valid & (displaces(value, v) | (index < 0)), v, at);
    } else {
      add(valid ? v : splat(kEmpty<T, Kind>), at);
    }
  }
  INLINE Pool then(Pool later) const {
    Pool both = *this;
    if constexpr (Kind == Reduction::Argmax) {
      both.take(displaces(value, later.value) | (index < 0), later.value, later.index);
    } else {
      both.add(later.value, later.index);
    }
    return both;
  }
  INLINE void take(Integers<T> mask, Vector<T> v, Integers<T> at) {
    value = mask ? v : value;
    index = mask ? at : index;
  }
  INLINE void divide(T divisor) {
    if constexpr (Kind == Reduction::Sum) {
      if (divisor != 1) value /= divisor;
    }
  }

  INLINE void write(T* to, T* to_index, Index at, Index count = kLanes<T>) const {
    store_up_to(to + at, value, count);
    if constexpr (Kind == Reduction::Argmax) store_up_to(to_index + at, (Vector<T>)index, count);
  }
  INLINE void write(Sheet to, Index at, Index count = kLanes<T>) const {
    write((T*)to.values, (T*)to.indices, at, count);
  }
};

// Calls `body` with the reduction as a constant. Integers are never summed, and no index fits a
// lane of one or two bytes.
template <class T, class Body>
INLINE void with_reduction(Reduction reduction, Body body) {
  constexpr int first = std::is_integral_v<T>, last = sizeof(T) < 4 ? 1 : 2;
  with_constant<last - first + 1>(int(reduction) - first + 1, [&](auto kind) INLINED {
    body(std::integral_constant<Reduction, Reduction(kind - 1 + first)>{});
  });
}

}  // namespace cupyops
