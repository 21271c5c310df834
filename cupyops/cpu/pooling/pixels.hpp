// Pooling of channels-last pixels, with vectors across their channels.
#pragma once

#include "pool.hpp"
#include "simd/half.hpp"

namespace cupyops {

// A row of pixels, `pitch` apart, that starts at element `first` of an array.
struct Pixels {
  void* values;
  void* indices;  // null, or one integer of the working type's width for each value
  bool half;      // whether the values are stored as float16
  Index size;     // of the array, past which no load strays
  Index first, pitch;
  Index ahead;  // how far to prefetch, in elements
};

// One row of a window: its distance from `first`, and the flat index of its pixel 0.
struct PixelRow {
  Index offset, index;
};

// The windows of a row of results. Window i covers `spans[i]` of each row, in steps of `dilation`.
struct PixelWindows {
  Index count;
  const Span* spans;
  Index dilation;
  const PixelRow* rows;
  Index row_count;
  const double* divisors;  // if not null, sum i is divided by divisor * divisors[i]
  double divisor;
  Index first_index;  // of result 0
};

// A source with indices is `Indexed`. An Argmax passes them on, where it would otherwise number the
// pixels. A Sum takes only the values whose index is the result's own, which transposes an Argmax.
template <class T, class Stored, Reduction Kind, bool Indexed>
struct PixelPooling {
  static constexpr int lanes = kLanes<T>, kMostVectors = 4, kMostStreams = 5;
  static constexpr Index kLongestSum = 128, kShortestStream = 256 / sizeof(T);
  PixelWindows windows;
  Pixels from, to;

  // `Count` vectors of channels. The last may overlap the others, and a narrow one is not full.
  template <int Count, bool Narrow>
  struct Block {
    Index first, last;
    struct Pools {
      Pool<T, Kind> at[Count];
    };
    INLINE Index offset(int i) const { return i == Count - 1 ? last : i * lanes; }
  };

  template <bool Narrow, class Element>
  INLINE Vector<T> read(const void* array, Index at) const {
    const Element* first = static_cast<const Element*>(array) + at;
    return Narrow ? load_up_to(first, from.size - at) : load(first);
  }

  INLINE void fetch_ahead(Index at, Index count) const {
    prefetch(static_cast<const Stored*>(from.values), at + from.ahead, count);
    if (Indexed) prefetch(static_cast<const T*>(from.indices), at + from.ahead, count);
  }

  template <bool Narrow>
  INLINE void take(Pool<T, Kind>& pool, bool is_first, Index at, Index pixel, Index result) const {
    const Vector<T> v = read<Narrow, Stored>(from.values, at);
    const Integers<T> index = Indexed ? (Integers<T>)read<Narrow, T>(from.indices, at)
                                      : Integer<T>(pixel) + Integers<T>{};
    if constexpr (Kind == Reduction::Sum && Indexed) {
      pool.value += keep<T>(index == Integer<T>(windows.first_index + result), v);
    } else if (is_first) {
      pool = {v, index};
    } else {
      pool.add(v, index);
    }
  }

  INLINE bool divides() const { return Kind == Reduction::Sum && !Indexed && windows.divisors; }
  INLINE T divisor_of(Index result) const {
    return divides() ? windows.divisor * windows.divisors[result] : 1;
  }

  // Visits the taps in row-major order, so that ties and NaNs resolve as they do in planes.
  template <int Count, bool Narrow>
  INLINE auto reduce(Block<Count, Narrow> block, Span rows, Span columns, Index result) const {
    typename Block<Count, Narrow>::Pools pools;
    if (rows.count == 0 || columns.count == 0) return pools;
    const PixelRow *row = windows.rows + rows.start, *const stop = row + rows.count;
    const Index origin = from.first + columns.start * from.pitch + block.first;
    const Index step = windows.dilation * from.pitch;
    Index at = origin + row->offset, pixel = row->index + columns.start, left = columns.count;
    const auto tap = [&](bool is_first) INLINED {
      fetch_ahead(at, Count * lanes);
      UNROLL for (int i = 0; i < Count; ++i) {
        take<Narrow>(pools.at[i], is_first, at + block.offset(i), pixel, result);
      }
    };
    for (tap(true);; tap(false)) {
      if (--left) {
        at += step, pixel += windows.dilation;
      } else if (++row != stop) {
        at = origin + row->offset, pixel = row->index + columns.start, left = columns.count;
      } else {
        return pools;
      }
    }
  }

  // The sum of a large window, in halves, so that rounding error grows only with its logarithm.
  template <class Vectors>
  __attribute__((noinline)) static typename Vectors::Pools long_sum(const PixelPooling self,
                                                                    Vectors block, Span rows,
                                                                    Span columns) {
    if (rows.count * columns.count <= kLongestSum) return self.reduce(block, rows, columns, 0);
    Span& cut = rows.count > 1 ? rows : columns;
    const Span whole = cut;
    cut.count /= 2;
    auto sums = long_sum(self, block, rows, columns);
    cut = {whole.start + cut.count, whole.count - cut.count};
    const auto rest = long_sum(self, block, rows, columns);
    for (std::size_t i = 0; i < sizeof sums.at / sizeof sums.at[0]; ++i) {
      sums.at[i].value += rest.at[i].value;
    }
    return sums;
  }

  template <int Count, bool Narrow>
  INLINE void pool(Block<Count, Narrow> block, Index result, Index length) const {
    const Span rows = {0, windows.row_count}, columns = windows.spans[result];
    const auto pools = [&]() INLINED {
      if constexpr (Kind == Reduction::Sum && !Indexed) {
        if (rows.count * columns.count > kLongestSum) return long_sum(*this, block, rows, columns);
      }
      return reduce(block, rows, columns, result);
    }();
    const Index first = to.first + result * to.pitch + block.first, count = Narrow ? length : lanes;
    const auto write = [&](auto* values) INLINED {
      const T divisor = divisor_of(result);
      prefetch(values, first + to.ahead, Count * lanes);
      UNROLL for (int i = 0; i < Count; ++i) {
        const Vector<T> v = pools.at[i].value;
        store_up_to(values + first + block.offset(i), divides() ? v / divisor : v, count);
      }
    };
    using Narrowest = std::conditional_t<sizeof(T) == 4, Half, T>;
    to.half ? write(static_cast<Narrowest*>(to.values)) : write(static_cast<T*>(to.values));
    if constexpr (Kind == Reduction::Argmax) {
      T* indices = static_cast<T*>(to.indices);
      prefetch(indices, first + to.ahead, Count * lanes);
      UNROLL for (int i = 0; i < Count; ++i) {
        store_up_to(indices + first + block.offset(i), (Vector<T>)pools.at[i].index, count);
      }
    }
  }

  // Does what `pool` does, for a few taps and a long run of channels: with no loop over the taps.
  template <int Taps>
  INLINE void stream(Index result, Index length) const {
    constexpr Index line = 64 / sizeof(T);
    const Span columns = windows.spans[result];
    const PixelRow* row = windows.rows;
    Index at[Taps], pixel[Taps], column = 0;
    UNROLL for (int tap = 0; tap < Taps; ++tap) {
      const Index x = columns.start + column * windows.dilation;
      at[tap] = from.first + row->offset + x * from.pitch, pixel[tap] = row->index + x;
      if (++column == columns.count) column = 0, ++row;
    }
    T *values = static_cast<T*>(to.values), *indices = static_cast<T*>(to.indices);
    const Index first = to.first + result * to.pitch;
    const T divisor = divisor_of(result);
    for (Index next = 0; next < length; next += line) {
      const Index c = min(next, length - line);
      UNROLL for (int tap = 0; tap < Taps; ++tap) fetch_ahead(at[tap] + c, line);
      prefetch(values, first + c + to.ahead);
      UNROLL for (Index i = 0; i < line; i += lanes) {
        Pool<T, Kind> pool;
        UNROLL for (int tap = 0; tap < Taps; ++tap) {
          take<false>(pool, tap == 0, at[tap] + c + i, pixel[tap], result);
        }
        if (divides()) pool.value /= divisor;
        pool.write(values, indices, first + c + i);
      }
    }
  }

  // Counts the windows from `first` on that differ only by a step of one pixel.
  INLINE Index run_from(Index first) const {
    const Span span = windows.spans[first];
    Index j = first + 1;
    while (j < windows.count && windows.spans[j].start == span.start + j - first &&
           windows.spans[j].count == span.count &&
           (!windows.divisors || windows.divisors[j] == windows.divisors[first])) {
      ++j;
    }
    return j - first;
  }

  __attribute__((noinline)) static void run(const PixelWindows& windows, Index channels,
                                            const Pixels& from, const Pixels& to) {
    const PixelPooling self = {windows, from, to};  // a local copy, which the stores cannot alias
    // A run of dense pixels passes for one wide pixel, unless each lane must know its position.
    constexpr bool positional = Kind == (Indexed ? Reduction::Sum : Reduction::Argmax);
    const bool joins = !positional && from.pitch == channels && to.pitch == channels;
    for (Index j = 0, pixels = 1; j < self.windows.count; j += pixels) {
      if (joins) pixels = self.run_from(j);
      const Index length = pixels * channels;
      if (length < lanes) {
        self.pool(Block<1, true>{0, 0}, j, length);
        continue;
      }
      const Index taps = self.windows.row_count * self.windows.spans[j].count;
      if (length >= kShortestStream && taps >= 1 && taps <= kMostStreams && !self.to.half) {
        with_constant<kMostStreams>(
            taps, [&](auto count) INLINED { self.template stream<count>(j, length); });
        continue;
      }
      for (Index c = 0; c < length; c += kMostVectors * lanes) {
        const Index vectors = std::size_t(length - c + lanes - 1) / lanes;
        with_constant<kMostVectors>(vectors, [&](auto count) INLINED {
          self.pool(Block<count, false>{c, min(count * lanes, length - c) - lanes}, j, length);
        });
      }
    }
  }
};

// Pools `channels` channels of some rows of pixels into one row.
template <class T>
void pool_pixels(Reduction reduction, const PixelWindows& windows, Index channels,
                 const Pixels& from, const Pixels& to) {
  using Narrowest = std::conditional_t<sizeof(T) == 4, Half, T>;
  with_reduction<T>(reduction, [&](auto kind) {
    constexpr Reduction Kind = kind;
    constexpr bool sums = Kind == Reduction::Sum, indexed = Kind != Reduction::Maximum;
    // Indices that are passed on come from scratch, which never holds float16.
    const auto run = from.indices ? (from.half ? PixelPooling<T, Narrowest, Kind, sums>::run
                                               : PixelPooling<T, T, Kind, indexed>::run)
                                  : (from.half ? PixelPooling<T, Narrowest, Kind, false>::run
                                               : PixelPooling<T, T, Kind, false>::run);
    run(windows, channels, from, to);
  });
}

}  // namespace cupyops
