// Reads and writes an array's elements where they lie, whatever their dtype, strides, alignment and
// byte order.
#pragma once

#include "half.hpp"
#include "layout.hpp"

namespace cupyops {

// Integers come in order of size, the signed one first. A bool is a UInt8.
enum class Element {
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Half,
  Float,
  Double
};

// Element (i, j) is at byte i * pitch + j * step, each of which may have any sign.
struct Rectangle {
  char* first;
  Index pitch, step;
  Element element;
  bool swapped;
};

template <class S>
using Word = std::make_unsigned_t<Integer<S>>;

template <class S>
INLINE S fetch(const void* from) {
  S value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class W>
INLINE W byte_swapped(W word) {
  if constexpr (sizeof(W) == 2) return __builtin_bswap16(word);
  if constexpr (sizeof(W) == 4) return __builtin_bswap32(word);
  if constexpr (sizeof(W) == 8) return __builtin_bswap64(word);
  return word;
}

// Copies `count` words, with steps in bytes. The compiler shuffles for the steps that it is told.
template <class W>
void move_words(Index count, const char* __restrict from, Index from_step, char* __restrict to,
                Index to_step) {
  constexpr Index size = sizeof(W);
  const auto move = [&](Index read, Index write) INLINED {
    for (Index j = 0; j < count; ++j) std::memcpy(to + j * write, from + j * read, size);
  };
  if (to_step == size) {
    if (from_step == size) return void(std::memcpy(to, from, count * size));
    if (from_step == -size) return move(-size, size);
    if (from_step == 2 * size) return move(2 * size, size);
    if (from_step == 3 * size) return move(3 * size, size);
    if (from_step == 4 * size) return move(4 * size, size);
  }
  move(from_step, to_step);
}

// `from` may be `to`.
template <class W>
void swap_words(Index count, const char* from, char* to) {
  for (Index j = 0; j < count * Index(sizeof(W)); j += sizeof(W)) {
    const W word = byte_swapped(fetch<W>(from + j));
    std::memcpy(to + j, &word, sizeof word);
  }
}

// Keeps the order of integers. One of the other signedness is shifted by half its range, and
// whatever lies below a narrower type becomes its lowest.
template <class To, class From>
INLINE To converted(From value) {
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To> && sizeof(From) == sizeof(To)) {
    return To(Word<To>(value) ^ Word<To>(1) << (8 * sizeof(To) - 1));
  } else if constexpr (std::is_integral_v<To> && sizeof(To) < sizeof(From)) {
    constexpr From lowest = std::numeric_limits<To>::lowest();
    return To(value > lowest ? value : lowest);
  } else {
    return To(value);
  }
}

template <class From, class To>
void convert_run(Index count, const char* __restrict from, char* __restrict to) {
  constexpr bool from_half = std::is_same_v<From, Half>, to_half = std::is_same_v<To, Half>;
  if constexpr (from_half || to_half) {
    if constexpr (sizeof(From) == 8 || sizeof(To) == 8) {
      constexpr Index most = 256;
      float singles[most];
      for (Index j = 0; j < count; j += most) {
        const Index now = min(most, count - j);
        convert_run<From, float>(now, from + j * sizeof(From), (char*)singles);
        convert_run<float, To>(now, (const char*)singles, to + j * sizeof(To));
      }
    } else {
      convert(count, (const From*)from, (To*)to);
    }
  } else {
    for (Index j = 0; j < count; ++j) {
      const To value = converted<To>(fetch<From>(from + j * sizeof(From)));
      std::memcpy(to + j * sizeof(To), &value, sizeof value);
    }
  }
}

// How the elements of one dtype come to be lanes of T, and go back.
struct Conversion {
  Index size;
  void (*move)(Index, const char*, Index, char*, Index);
  void (*swap)(Index, const char*, char*);
  void (*to_lanes)(Index, const char*, char*);  // both null if there is nothing to convert
  void (*from_lanes)(Index, const char*, char*);
};

// Whether lanes of T can stand for elements of S. Indices go from int32 lanes into int64 arrays.
template <class S, class T>
constexpr bool kServes =
    std::is_integral_v<T>   ? std::is_integral_v<S> && (sizeof(S) == sizeof(T) || sizeof(T) >= 4)
    : std::is_integral_v<S> ? sizeof(S) <= 2 && sizeof(T) == 4
                            : true;

template <class S, class T>
constexpr Conversion conversion() {
  Conversion how = {sizeof(S), move_words<Word<S>>, swap_words<Word<S>>, nullptr, nullptr};
  if constexpr (kServes<S, T> && !std::is_same_v<S, T>) {
    how.to_lanes = convert_run<S, T>;
    how.from_lanes = convert_run<T, S>;
  }
  return how;
}

// In the order of Element.
template <class T>
constexpr Conversion kConversions[] = {
    conversion<std::int8_t, T>(),   conversion<std::uint8_t, T>(),  conversion<std::int16_t, T>(),
    conversion<std::uint16_t, T>(), conversion<std::int32_t, T>(),  conversion<std::uint32_t, T>(),
    conversion<std::int64_t, T>(),  conversion<std::uint64_t, T>(), conversion<Half, T>(),
    conversion<float, T>(),         conversion<double, T>()};

// Calls `body(stored, lanes, count)` for runs of a rectangle, where `lanes` is an offset.
template <class Body>
INLINE void for_runs(const Rectangle& array, Index rows, Index columns, Index lanes_pitch,
                     Index longest, Body body) {
  if (array.pitch == columns * array.step && lanes_pitch == columns) columns *= rows, rows = 1;
  // Where rows lie closer than columns, narrow strips use each cache line while it is there.
  const bool strips = rows > 1 && array.pitch && max(array.pitch, -array.pitch) < 64 &&
                      max(array.step, -array.step) >= 64;
  const Index strip = strips ? 16 : columns;
  for (Index left = 0; left < columns; left += strip) {
    const Index right = min(left + strip, columns);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = left; j < right; j += longest) {
        body(array.first + i * array.pitch + j * array.step, i * lanes_pitch + j,
             min(longest, right - j));
      }
    }
  }
}

constexpr Index kStagedRun = 512;

// A transpose only moves bits, so integers can pass for floats of their width.
template <class T>
using FloatLike = std::conditional_t<sizeof(T) == 8, double, float>;

// Whether the rectangle's columns are consecutive, aligned lanes of T, fit for `transpose`.
template <class T>
INLINE bool is_transposed(const Rectangle& array, const Conversion& how) {
  return sizeof(T) >= 4 && !how.to_lanes && !array.swapped && array.pitch == sizeof(T) &&
         array.step > array.pitch && (array.step | std::uintptr_t(array.first)) % sizeof(T) == 0;
}

// Vector loops may take a run as it is if this holds.
INLINE bool is_packed(const Rectangle& array, const Conversion& how) {
  return array.step == how.size && (array.pitch | std::uintptr_t(array.first)) % how.size == 0;
}

template <class T>
void read(const Rectangle& from, Index rows, Index columns, T* to, Index to_pitch) {
  const Conversion how = kConversions<T>[int(from.element)];
  if (is_transposed<T>(from, how)) {
    return transpose(columns, rows, (const FloatLike<T>*)from.first, from.step / Index(sizeof(T)),
                     (FloatLike<T>*)to, to_pitch);
  }
  const bool packed = is_packed(from, how);
  const bool staged = how.to_lanes && (from.swapped || !packed);
  alignas(64) char stage[kStagedRun * sizeof(double)];
  for_runs(from, rows, columns, to_pitch, staged ? kStagedRun : rows * columns,
           [&](const char* words, Index at, Index count) INLINED {
             char* lanes = (char*)(to + at);
             char* stop = staged ? stage : lanes;
             if (!packed || (!from.swapped && !how.to_lanes)) {
               how.move(count, words, from.step, stop, how.size);
               words = stop;
             }
             if (from.swapped) how.swap(count, words, stop), words = stop;
             if (how.to_lanes) how.to_lanes(count, words, lanes);
           });
}

// Rounds lanes into an array. A float64 becomes float16 by way of float32.
template <class T>
void write(Index rows, Index columns, const T* from, Index from_pitch, const Rectangle& to) {
  const Conversion how = kConversions<T>[int(to.element)];
  if (is_transposed<T>(to, how)) {
    return transpose(rows, columns, (const FloatLike<T>*)from, from_pitch, (FloatLike<T>*)to.first,
                     to.step / Index(sizeof(T)));
  }
  const bool staged = to.swapped || (how.from_lanes && !is_packed(to, how));
  alignas(64) char stage[kStagedRun * sizeof(double)];
  for_runs(to, rows, columns, from_pitch, staged ? kStagedRun : rows * columns,
           [&](char* stored, Index at, Index count) INLINED {
             const char* words = (const char*)(from + at);
             if (how.from_lanes && !staged) return how.from_lanes(count, words, stored);
             if (how.from_lanes) how.from_lanes(count, words, stage), words = stage;
             if (to.swapped) how.swap(count, words, stage), words = stage;
             how.move(count, words, how.size, stored, to.step);
           });
}

// One element of a floating-point array.
template <class T>
INLINE T element_at(const char* place, Element element, bool swapped) {
  const auto bits = [&](auto word) INLINED {
    word = fetch<decltype(word)>(place);
    return swapped ? byte_swapped(word) : word;
  };
  if (element == Element::Float) {
    const auto word = bits(std::uint32_t{});
    return fetch<float>(&word);
  }
  if (element == Element::Double) {
    const auto word = bits(std::uint64_t{});
    return T(fetch<double>(&word));
  }
  return widened(Halves{bits(std::uint16_t{})})[0];
}

}  // namespace cupyops
