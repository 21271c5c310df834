// Portable vectors of VECTOR_BYTES, and the few operations that the compiler does not supply.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

// The Cython kernels read the loops' declarations alone, so for them any width will do.
#ifndef VECTOR_BYTES
#define VECTOR_BYTES 16
#endif

// The sanitizer cannot see into masked loads and stores, so it checks their portable forms.
#if defined(__AVX512F__) && !defined(__SANITIZE_ADDRESS__)
#define HAS_MASKS
#include <immintrin.h>
#endif

#ifdef FOR_TESTING  // where the time to compile matters more than speed
#define INLINE inline
#define INLINED
#define UNROLL
#else
#define INLINE inline __attribute__((always_inline))
#define INLINED __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 36")
#endif

namespace cupyops {

using Index = std::ptrdiff_t;

struct Span {
  Index start, count;
};

// The array around a loop's source. Vector loads may stray past a row, but never past this.
struct Bounds {
  const void *begin, *end;
};

// Sixteen-lane code is tiled for AVX-512's 32 registers even where it is only being tested.
#if defined(__aarch64__) || VECTOR_BYTES == 64
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

template <class T>
constexpr int kLanes = VECTOR_BYTES / sizeof(T);

// Shuffles are cheapest within 16 bytes.
template <class T>
constexpr int kGroup = 16 / sizeof(T);

// Empty for a class, so that overloads for `Half` can stand beside these templates.
template <class T, int N, bool = !std::is_class_v<T>>
struct VectorOf {};

template <class T, int N>
struct VectorOf<T, N, true> {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
  typedef T unaligned __attribute__((vector_size(N * sizeof(T)), aligned(sizeof(T)), may_alias));
};

template <class T, int N = kLanes<T>>
using Vector = typename VectorOf<T, N>::type;

template <class T>
using Integer = std::conditional_t<sizeof(T) <= 2,
                                   std::conditional_t<sizeof(T) == 1, std::int8_t, std::int16_t>,
                                   std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>>;

// The result of a comparison, or one index per lane.
template <class T, int N = kLanes<T>>
using Integers = Vector<Integer<T>, N>;

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

constexpr Index min(Index a, Index b) { return a < b ? a : b; }
constexpr Index max(Index a, Index b) { return a > b ? a : b; }
constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// The size of the next piece of `left` things: `most`, unless that would leave a sliver.
constexpr Index next_piece(Index left, Index most) {
  return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

// Sets bit i for each i below Size that lies in the span.
template <int Size>
constexpr unsigned bits_within(Span span) {
  return (1u << min(max(span.start + span.count, 0), Size)) - (1u << min(max(span.start, 0), Size));
}

// Calls `body` with the run-time `value`, which lies in [1, Most], as a compile-time constant.
template <int Most, class Body>
INLINE void with_constant(Index value, Body body) {
  if constexpr (Most > 1) {
    if (value < Most) return with_constant<Most - 1>(value, body);
  }
  body(std::integral_constant<int, Most>{});
}

template <class T, int N = kLanes<T>>
INLINE Vector<T, N> load(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T, N>::unaligned*>(from);
}

template <class T, class V>
INLINE void store(T* to, V v) {
  *reinterpret_cast<typename VectorOf<T, sizeof(V) / sizeof(T)>::unaligned*>(to) = v;
}

// Whether one register holds a whole vector, in a way that inline assembly can name.
#if defined(__AVX512F__) || (defined(__x86_64__) && VECTOR_BYTES < 64)
constexpr bool kNamesRegisters = true;
#else
constexpr bool kNamesRegisters = false;
#endif

// Keeps the compiler from loading `v` again at each use, when loads are the bottleneck.
template <class V>
INLINE V in_register(V v) {
  if constexpr (kNamesRegisters) asm("" : "+v"(v));
  return v;
}

// Keeps the compiler from giving each pointer or offset of an unrolled walk a register of its own.
template <class Place>
INLINE Place opaque(Place place) {
  asm("" : "+r"(place));
  return place;
}

// Copies fewer than 2 * Piece elements with no call and no loop.
template <int Piece, class T>
INLINE void copy_few(const T* from, Index count, T* to) {
  const Index now = count & Piece;
  if (now) std::memcpy(to, from, Piece * sizeof(T));
  if constexpr (Piece > 1) copy_few<Piece / 2>(from + now, count, to + now);
}

// Loads at most `count` lanes. The rest are zero. A masked load is slow if it misses the cache.
template <class T>
INLINE Vector<T> load_up_to(const T* from, Index count) {
  if (count >= kLanes<T>) return load(from);
#ifdef HAS_MASKS
  if (sizeof(T) < 4)
    return (Vector<T>)_mm512_maskz_loadu_epi8((1ull << count * sizeof(T)) - 1, from);
  return (Vector<T>)_mm512_maskz_loadu_epi32((1u << count * sizeof(T) / 4) - 1, from);
#else
  T lanes[kLanes<T>] = {};
  copy_few<kLanes<T> / 2>(from, count, lanes);
  return load(lanes);
#endif
}

template <class T>
INLINE void store_up_to(T* to, Vector<T> v, Index count) {
  if (count >= kLanes<T>) return store(to, v);
#ifdef HAS_MASKS
  if (sizeof(T) < 4)
    return _mm512_mask_storeu_epi8(to, (1ull << count * sizeof(T)) - 1, (__m512i)v);
  _mm512_mask_storeu_epi32(to, (1u << count * sizeof(T) / 4) - 1, (__m512i)v);
#else
  T lanes[kLanes<T>];
  store(lanes, v);
  copy_few<kLanes<T> / 2>(lanes, count, to);
#endif
}

template <class T, int N = kLanes<T>>
INLINE Vector<T, N> splat(T value) {
  return value - Vector<T, N>{};
}

template <class T, int... Lane>
INLINE Integers<T> iota(std::integer_sequence<int, Lane...>) {
  return Integers<T>{Lane...};
}

template <class T>
INLINE Integers<T> iota() {
  return iota<T>(std::make_integer_sequence<int, kLanes<T>>{});
}

template <class T>
INLINE Vector<T> keep(Integers<T> mask, Vector<T> v) {
  return (Vector<T>)((Integers<T>)v & mask);
}

// Of whole numbers. `b` may be a vector, or one number.
template <class V, class B>
INLINE V lesser(V a, B b) {
  const V other = b - V{};
  return a < other ? a : other;
}

template <class V, class B>
INLINE V greater(V a, B b) {
  const V other = b - V{};
  return a > other ? a : other;
}

// Whether a comparison holds in any lane.
template <class V>
INLINE bool any(V mask) {
#ifdef HAS_MASKS
  if constexpr (sizeof(V) == 64) return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#endif
  const auto words = (Vector<std::uint64_t, sizeof(V) / 8>)mask;
  std::uint64_t bits = 0;
  UNROLL for (std::size_t i = 0; i < sizeof(V) / 8; ++i) bits |= words[i];
  return bits;
}

// Whether elements [first, last) of `from` lie within the bounds.
template <class T>
INLINE bool readable(Bounds bounds, const T* from, Index first, Index last) {
  return first >= static_cast<const T*>(bounds.begin) - from &&
         last <= static_cast<const T*>(bounds.end) - from;
}

template <class Pattern, class V, int... Lane>
INLINE V shuffle(V a, V b, std::integer_sequence<int, Lane...>) {
  constexpr int n = sizeof...(Lane);
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(Lane, n)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pattern::source(Lane, n)...});
#endif
}

// Lane i of the result is lane Pattern::source(i, n) of `a` and `b` laid end to end.
template <class Pattern, class V>
INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, sizeof(V) / sizeof(a[0])>{});
}

// Alternate blocks of `a` and `b`: the even blocks of each, or the odd ones.
template <int Block, int Odd>
struct Alternate {
  static constexpr int source(int i, int n) {
    return (i & ~Block) + Odd * Block + (i & Block ? n : 0);
  }
};

// Within each group, the even lanes of `a` and then those of `b`.
template <int Group>
struct GroupEvens {
  static constexpr int source(int i, int n) {
    return i / Group * Group + 2 * i % Group + (i % Group >= Group / 2 ? n : 0);
  }
};

// Sorts the result of GroupEvens into all of a's lanes and then all of b's.
template <int Group>
struct Ungroup {
  static constexpr int source(int i, int n) {
    const int within = i % (n / 2), half = Group / 2;
    return within / half * Group + within % half + (i >= n / 2 ? half : 0);
  }
};

// Takes from `b`, the Part-th of consecutive vectors, the lanes that it has of every Stride-th
// element.
template <int Stride, int Part>
struct MergeEvery {
  static constexpr int source(int i, int n) {
    return i * Stride / n == Part ? i * Stride % n + n : Part == 1 ? i * Stride % n : i;
  }
};

// Reads every Stride-th element, in whatever lane order is cheapest.
template <class T, int Stride>
struct Strided {
  static constexpr Index stride = Stride;
  template <int Part = Stride - 1, class VectorAt>
  static INLINE auto pick(VectorAt at) {
    if constexpr (Part == 0) {
      return at(0);
    } else if constexpr (Stride == 2) {
      return shuffle<GroupEvens<kGroup<T>>>(at(0), at(kLanes<T>));
    } else {
      return shuffle<MergeEvery<Stride, Part>>(pick<Part - 1>(at), at(Part * kLanes<T>));
    }
  }
  static INLINE Vector<T> read(const T* from) {
    return pick([&](int first) INLINED { return load(from + first); });
  }
  // The offset of each lane that `read` gives.
  static INLINE Integers<T> offsets() {
    return pick([](int first) INLINED { return iota<T>() + first; });
  }
  template <class V>
  static INLINE V in_order(V v) {
    return Stride == 2 ? shuffle<Ungroup<kGroup<T>>>(v, v) : v;
  }
};

// How far ahead in an array to prefetch.
template <class T>
constexpr Index kLead = 4096 / sizeof(T);

// Asks for `count` elements to be brought into cache. They need not exist.
template <class T>
INLINE void prefetch(const T* from, Index offset, Index count = 1) {
  const auto first = reinterpret_cast<std::uintptr_t>(from) + offset * sizeof(T);
  for (std::size_t byte = 0; byte < count * sizeof(T); byte += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + byte));
  }
}

// Lane i of the result is the sum of the lanes of v[i], for i < Count. Overwrites `v`.
template <class T, int Count, int Block = 1>
INLINE Vector<T> sum_each(Vector<T>* v) {
  if constexpr (Block == kLanes<T>) {
    return v[0];
  } else {
    UNROLL for (int i = 0; i < Count; i += 2 * Block) {
      const Vector<T> a = v[i], b = v[i + Block < Count ? i + Block : i];
      v[i] = shuffle<Alternate<Block, 0>>(a, b) + shuffle<Alternate<Block, 1>>(a, b);
    }
    return sum_each<T, Count, 2 * Block>(v);
  }
}

// A block of Width channels of one pixel, where Width is a power of two: one short vector, or
// several whole ones.
template <class T, int Width>
struct Channels {
  static constexpr int kLength = min(Width, kLanes<T>), kCount = Width / kLength;
  using Part = Vector<T, kLength>;
  Part part[kCount];

  static INLINE Channels at(const T* from) {
    Channels result;
    UNROLL for (int i = 0; i < kCount; ++i) result.part[i] = load<T, kLength>(from + i * kLength);
    return result;
  }
  template <class Narrow>
  static INLINE Channels widened(const Narrow* from) {
    T values[Width];
    for (int c = 0; c < Width; ++c) values[c] = from[c];
    return at(values);
  }
  INLINE void write(T* to) const {
    UNROLL for (int i = 0; i < kCount; ++i) store(to + i * kLength, part[i]);
  }
  INLINE void add(T weight, const Channels& other) {
    UNROLL for (int i = 0; i < kCount; ++i) part[i] += weight * other.part[i];
  }
  INLINE void add_to(T* to, T weight) const {
    Channels sum = at(to);
    sum.add(weight, *this);
    sum.write(to);
  }
};

// Calls `body` with a channel block's width, a power of two up to 32, as a compile-time constant.
template <class Body>
INLINE void with_width(Index width, Body body) {
  with_constant<6>(__builtin_ctz(width) + 1, [&](auto bits) INLINED {
    body(std::integral_constant<int, 1 << (bits - 1)>{});
  });
}

// The maximum of two, in which a NaN wins.
template <class V>
INLINE V maximum(V best, V v) {
#ifdef HAS_MASKS
  if constexpr (std::is_same_v<V, Vector<float>>) {
    return _mm512_mask_max_ps(v, _mm512_cmpord_ps_mask(v, v), v, best);
  }
#endif
  using Mask = decltype(v != v);
  return (V)((Mask)(v > best ? v : best) | (v != v));
}

// The lanes in which `v` displaces an earlier `best`: the first maximum wins, or the last NaN.
template <class V>
INLINE auto displaces(V best, V v) {
  return (v > best) | (v != v);
}

}  // namespace cupyops
