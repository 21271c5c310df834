// float16, which is only ever stored. Its conversions give the bits that NumPy's do, NaNs aside.
#pragma once

#include "vector.hpp"

#if defined(__AVX512F__) || defined(__F16C__)
#include <immintrin.h>
#endif

namespace cupyops {

struct Half {
  std::uint16_t bits;
};

using Halves = Vector<std::uint16_t, kLanes<float>>;

INLINE Vector<float> widened(Halves halves) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, (__m256i)halves);
#elif defined(__F16C__) && VECTOR_BYTES == 32
  return _mm256_cvtph_ps((__m128i)halves);
#else
  using Bits = Integers<float>;
  const Bits bits = __builtin_convertvector(halves, Bits), magnitude = bits & 0x7fff;
  const Bits normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224 << 23 : 112 << 23);
  const Bits subnormal = (Bits)(__builtin_convertvector(magnitude, Vector<float>) * 0x1p-24f);
  const Bits sign = (bits > magnitude) & std::numeric_limits<std::int32_t>::min();
  return (Vector<float>)((magnitude < 0x400 ? subnormal : normal) | sign);
#endif
}

INLINE Halves narrowed(Vector<float> v) {
#if defined(__AVX512F__)
  return (Halves)_mm512_maskz_cvtps_ph(0xffff, v, _MM_FROUND_TO_NEAREST_INT);
#elif defined(__F16C__) && VECTOR_BYTES == 32
  return (Halves)_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
#else
  using Bits = Integers<float>;
  const Bits magnitude = (Bits)v & 0x7fffffff,
             capped = magnitude < 143 << 23 ? magnitude : 143 << 23;
  // Adding a half rounds to a multiple of 2^-24, which is the spacing of float16's subnormals.
  const Bits subnormal = (Bits)((Vector<float>)capped + 0.5f) - (126 << 23);
  const Bits normal = (capped - (112 << 23) + 0xfff + (capped >> 13 & 1)) >> 13;
  const Bits number = capped < 113 << 23 ? subnormal : normal;
  const Bits bits = (magnitude > 255 << 23 ? 0x7e00 : number) | ((Bits)v >> 16 & 0x8000);
  return __builtin_convertvector(bits, Halves);
#endif
}

// Like the functions of vector.hpp, so that one loop can read and write both float32 and float16.
INLINE Vector<float> load(const Half* from) {
  Halves halves;
  std::memcpy(&halves, from, sizeof halves);
  return widened(halves);
}

INLINE void store(Half* to, Vector<float> v) {
  const Halves halves = narrowed(v);
  std::memcpy(to, &halves, sizeof halves);
}

INLINE Vector<float> load_up_to(const Half* from, Index count) {
  if (count >= kLanes<float>) return load(from);
  Half lanes[kLanes<float>] = {};
  copy_few<kLanes<float> / 2>(from, count, lanes);
  return load(static_cast<const Half*>(lanes));
}

INLINE void store_up_to(Half* to, Vector<float> v, Index count) {
  if (count >= kLanes<float>) return store(to, v);
  Half lanes[kLanes<float>];
  store(lanes, v);
  copy_few<kLanes<float> / 2>(lanes, count, to);
}

template <class From, class To>
void convert(Index count, const From* from, To* to) {
  Index i = 0;
  for (; i + kLanes<float> <= count; i += kLanes<float>) store(to + i, load(from + i));
  if (i < count) store_up_to(to + i, load_up_to(from + i, count - i), count - i);
}

}  // namespace cupyops
