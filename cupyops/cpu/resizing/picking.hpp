// Building rows from chosen pixels. Only bits move, so any dtype will do, and sizes are in bytes.
#pragma once

#include <initializer_list>

#include "windows.hpp"

#if defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__)
#define HAS_STREAMS
#include <immintrin.h>
#endif

namespace cupyops {

constexpr Index kFillBytes = 256;
#ifdef HAS_STREAMS
constexpr bool kHasStreams = true;
#else
constexpr bool kHasStreams = false;
#endif

// Where the pixels of a row come from. Pixel `origin` is the first that a source row holds.
struct Columns {
  Index pixel_bytes, origin;
  Span straight;  // these lie side by side in the source too, `shift` pixels further on
  Index shift;
  const Index* sources;  // of all the other pixels, or -1 for the constant
  // If there are `windows`, a row is built from elements of this size, as many at once as a vector
  // has floats. The v-th such lot comes from two vectors' worth at element windows[v].
  Index element_bytes;
  const Index* windows;
  const std::int32_t* lanes;  // or -1 for the constant
  Index last;                 // no window starts after this element
  const char* fill;           // kFillBytes of the constant
};

INLINE void copy_bytes(const char* from, Index count, char* to) {
  if (count < VECTOR_BYTES) return copy_few<VECTOR_BYTES / 2>(from, count, to);
  const Index last = count - VECTOR_BYTES;
  for (Index i = 0; i < last; i += VECTOR_BYTES) {
    prefetch(to, i + kLead<char>);
    prefetch(from, i + kLead<char>);
    store(to + i, load(from + i));
  }
  prefetch(to, last + kLead<char>);
  store(to + last, load(from + last));
}

INLINE void fill_bytes(const char* fill, Index count, char* to) {
  for (Index i = 0; i < count; i += kFillBytes) {
    copy_bytes(fill, min(count - i, kFillBytes), to + i);
  }
}

template <int Size>
INLINE void pick_small_pixels(const Columns& columns, const Index* sources, Index count,
                              const char* from, char* to) {
  for (Index i = 0; i < count; ++i) {
    const char* pixel = sources[i] < 0 ? columns.fill : from + (sources[i] - columns.origin) * Size;
    std::memcpy(to + i * Size, pixel, Size);
  }
}

INLINE void pick_pixels(const Columns& columns, const Index* sources, Index count, const char* from,
                        char* to) {
  const Index size = columns.pixel_bytes;
  if (size == 4) return pick_small_pixels<4>(columns, sources, count, from, to);
  if (size == 1) return pick_small_pixels<1>(columns, sources, count, from, to);
  if (size == 2) return pick_small_pixels<2>(columns, sources, count, from, to);
  if (size == 3) return pick_small_pixels<3>(columns, sources, count, from, to);
  if (size == 8) return pick_small_pixels<8>(columns, sources, count, from, to);
  for (Index i = 0; i < count; ++i) {
    if (sources[i] < 0) {
      fill_bytes(columns.fill, size, to + i * size);
    } else {
      copy_bytes(from + (sources[i] - columns.origin) * size, size, to + i * size);
    }
  }
}

// Takes each lane's Element from two vectors' worth of them.
template <class Element>
INLINE auto pick_vector(const char* window, Integers<float> choice, Integers<float> fill) {
  constexpr int lanes = kLanes<float>, bits = 8 * sizeof(Element), doublings = 2 - bits / 16;
  const auto low = (Vector<float>)load(window), high = (Vector<float>)load(window + VECTOR_BYTES);
  auto words = (Integers<float>)from_window<true, float>(low, high, choice >> doublings);
  words = choice < 0 ? fill : words >> (choice & (32 / bits - 1)) * bits;
  if constexpr (bits == 32) {
    return (Vector<float>)words;
  } else {  // GCC narrows whole vectors only by halves.
    const auto halves = __builtin_convertvector(words, Vector<std::uint16_t, lanes>);
    return __builtin_convertvector(halves, Vector<Element, lanes>);
  }
}

// The part must start on a whole vector. It is written again at `twin`, which may be `to`.
template <class Element>
INLINE void pick_vectors(const Columns& columns, Span part, const char* from, Bounds bounds,
                         Element* to, Element* twin) {
  constexpr Index lanes = kLanes<float>, size = sizeof(Element), reach = 2 * VECTOR_BYTES;
  const Index in_pixel = columns.pixel_bytes / size, first = part.start * in_pixel;
  const Index count = part.count * in_pixel, origin = columns.origin * in_pixel;
  const Index* windows = columns.windows + first / lanes;
  const std::int32_t* choices = columns.lanes + first;
  const bool roomy = readable(bounds, from, 0, (columns.last - origin) * size + reach);
  const auto fill = (Integers<float>)load(columns.fill);
  Index i = 0;
  for (; roomy && i + lanes <= count; i += lanes) {
    const char* window = from + (*windows++ - origin) * size;
    prefetch(to, i + kLead<Element>);
    prefetch(twin, i + kLead<Element>);
    prefetch(window, kLead<char>);
    const auto picked = pick_vector<Element>(window, load(choices + i), fill);
    store(to + i, picked);
    store(twin + i, picked);
  }
  for (; i < count; i += lanes) {
    const char* window = from + (*windows++ - origin) * size;
    char rest[reach];
    if (const Index left = static_cast<const char*>(bounds.end) - window; left < reach) {
      std::memset(rest, 0, reach);
      copy_few<VECTOR_BYTES>(window, left, rest);
      window = rest;
    }
    const auto picked = pick_vector<Element>(window, load(choices + i), fill);
    for (Element* row : {to, twin}) {
      if constexpr (size == 4) {
        store_up_to(row + i, picked, count - i);
      } else {
        copy_few<lanes>(reinterpret_cast<const Element*>(&picked), min(count - i, lanes), row + i);
      }
    }
  }
}

// Writes a part of each of `rows` rows. Row i comes from offsets[i], or is constant if that is -1.
inline void pick_rows(const Columns& described, Span part, Index rows, const Index* offsets,
                      const char* from, Bounds bounds, char* to, Index to_pitch) {
  const Columns columns = described;
  const Index size = columns.pixel_bytes, end = part.start + part.count;
  const Index left = min(max(columns.straight.start, part.start), end);
  const Index right = min(max(columns.straight.start + columns.straight.count, left), end);
  for (Index i = 0; i < rows; ++i, to += to_pitch) {
    if (offsets[i] < 0) {
      fill_bytes(columns.fill, part.count * size, to);
      continue;
    }
    const char* row = from + offsets[i];
    if (columns.windows) {
      char* first = to;
      if (i + 1 < rows && offsets[i + 1] == offsets[i]) ++i, to += to_pitch;
      const auto pick = [&](auto* target) INLINED {
        pick_vectors(columns, part, row, bounds, target, reinterpret_cast<decltype(target)>(to));
      };
      if (columns.element_bytes == 4) pick(reinterpret_cast<float*>(first));
      if (columns.element_bytes == 2) pick(reinterpret_cast<std::uint16_t*>(first));
      if (columns.element_bytes == 1) pick(reinterpret_cast<std::uint8_t*>(first));
    } else if (i > 0 && offsets[i] == offsets[i - 1] && size < VECTOR_BYTES) {
      copy_bytes(to - to_pitch, part.count * size, to);
    } else {
      if (part.start < left) {
        pick_pixels(columns, columns.sources + part.start, left - part.start, row, to);
      }
      if (left < right) {
        copy_bytes(row + (left + columns.shift - columns.origin) * size, (right - left) * size,
                   to + (left - part.start) * size);
      }
      if (right < end) {
        pick_pixels(columns, columns.sources + (right - columns.straight.count), end - right, row,
                    to + (right - part.start) * size);
      }
    }
  }
}

// Copies rows to memory past the caches, which spares reading each line before it is overwritten.
inline void stream_rows(Index rows, Index length, const char* from, char* to, Index to_pitch) {
  constexpr Index line = 64;
  if (to_pitch == length) length *= std::exchange(rows, 1);
  for (Index row = 0; row < rows; ++row, from += length, to += to_pitch) {
    Index i = min(-reinterpret_cast<std::uintptr_t>(to) % line, length);
    copy_few<line / 2>(from, i, to);
#ifdef HAS_STREAMS
    for (const Index end = length - (length - i) % line; i < end; i += 32) {
      _mm256_stream_ps(reinterpret_cast<float*>(to + i),
                       _mm256_loadu_ps(reinterpret_cast<const float*>(from + i)));
    }
#endif
    copy_bytes(from + i, length - i, to + i);
  }
}

// Makes what this thread has streamed visible to the others.
inline void finish_streams() {
#ifdef HAS_STREAMS
  _mm_sfence();
#endif
}

}  // namespace cupyops
