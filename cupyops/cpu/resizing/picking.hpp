// Building rows from chosen pixels. Only bits move, so any dtype will do, and sizes are in bytes.
#pragma once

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
  // If not null, vector v of a row takes its 4-byte words from two vectors at word windows[v].
  const Index* windows;
  const std::int32_t* lanes;  // or -1 for the constant
  Index last;                 // no window starts after this word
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

// The part must start on a whole vector. It is written again at `twin`, which may be `to`.
INLINE void pick_words(const Columns& columns, Span part, const float* from, Bounds bounds,
                       float* to, float* twin) {
  constexpr int lanes = kLanes<float>;
  const Index words = columns.pixel_bytes / 4, first = part.start * words;
  const Index count = part.count * words, origin = columns.origin * words;
  const Index* windows = columns.windows + first / lanes;
  const std::int32_t* choices = columns.lanes + first;
  const bool roomy = readable(bounds, from, 0, columns.last - origin + 2 * lanes);
  const auto fill = load(reinterpret_cast<const float*>(columns.fill));
  Index i = 0;
  for (; roomy && i + lanes <= count; i += lanes) {
    prefetch(to, i + kLead<float>);
    prefetch(twin, i + kLead<float>);
    prefetch(from, *windows - origin + kLead<float>);
    const auto choice = load(choices + i);
    const auto picked = choice < 0 ? fill : gather_near<true>(from + (*windows++ - origin), choice);
    store(to + i, picked);
    store(twin + i, picked);
  }
  for (; i < count; i += lanes) {
    const auto choice = load(choices + i);
    const auto picked =
        choice < 0 ? fill : gather_within(bounds, from + (*windows++ - origin), choice);
    store_up_to(to + i, picked, count - i);
    store_up_to(twin + i, picked, count - i);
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
      float* first = reinterpret_cast<float*>(to);
      if (i + 1 < rows && offsets[i + 1] == offsets[i]) ++i, to += to_pitch;
      pick_words(columns, part, reinterpret_cast<const float*>(row), bounds, first,
                 reinterpret_cast<float*>(to));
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
