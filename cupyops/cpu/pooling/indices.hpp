// Scalar loops through stored indices, each of which is checked before it is used.
#pragma once

#include "simd/elements.hpp"

namespace cupyops {

// A chunk of indices. Its rows are cells if `by_pixel`, or else lanes. Here and in the values that
// go with it, each row is dense, aligned and native.
struct Indices {
  Rectangle at;
  Index rows, columns;
  bool by_pixel;
  bool repeats;  // whether equal indices come in long runs; never if by pixel
  Index ahead;   // bytes from each index to one that should be fetched meanwhile, or 0
};

template <class T>
INLINE T* row_of(const Rectangle& part, Index row) {
  return reinterpret_cast<T*>(part.first + row * part.pitch);
}

INLINE bool inside(Index i, Index size) { return std::size_t(i) < std::size_t(size); }

// Calls body(row, its indices, by_pixel), with the indices' type and `by_pixel` as constants.
template <bool Backwards = false, class Body>
INLINE void for_each_row(const Indices chunk, Body body) {
  const auto walk = [&](auto index, auto by_pixel) INLINED {
    for (Index k = 0; k < chunk.rows; ++k) {
      const Index i = Backwards ? chunk.rows - 1 - k : k;
      const auto* indices = row_of<const decltype(index)>(chunk.at, i);
      body(i, indices, by_pixel);
    }
  };
  const auto of_type = [&](auto index) INLINED {
    chunk.by_pixel ? walk(index, std::true_type{}) : walk(index, std::false_type{});
  };
  chunk.at.step == 4 ? of_type(std::int32_t{}) : of_type(std::int64_t{});
}

// Whether an index is neither -1 nor below `size`.
inline bool has_bad_index(const Indices chunk, Index size) {
  bool bad = false;
  for_each_row(chunk, [&](Index, auto* indices, auto) INLINED {
    using Unsigned = Word<decltype(*indices)>;
    const Unsigned limit = sizeof(Unsigned) == 4 ? min(size, Index(1) << 31) : size;
    Unsigned in_row = 0;
    for (Index j = 0; j < chunk.columns; ++j) in_row |= Unsigned(indices[j]) + 1 > limit;
    bad |= in_row;
  });
  return bad;
}

// The cells that a chunk names: their range, and a bit for each stripe of 2^shift of them.
struct Reach {
  Index low, high;
  std::uint64_t stripes;
};

// An index that names nothing counts as the first cell, so that every index has an owner.
inline Reach reach_of(const Indices chunk, Index size, int shift) {
  Reach reach = {size, 0, 0};
  for_each_row(chunk, [&](Index, auto* indices, auto) INLINED {
    for (Index j = 0; j < chunk.columns; ++j) {
      if (chunk.repeats && j && indices[j] == indices[j - 1]) continue;
      const Index at = inside(indices[j], size) ? indices[j] : 0;
      reach = {min(reach.low, at), max(reach.high, at),
               reach.stripes | std::uint64_t(1) << (at >> shift)};
    }
  });
  return reach;
}

// The axes that an index is flat in, innermost first, with steps in bytes.
struct Axes {
  Index count, elements;
  Index size[64], step[64];
};

INLINE Index offset_of(const Axes& axes, Index flat) {
  Index offset = 0;
  for (Index axis = 0; axis < axes.count - 1; flat /= axes.size[axis++]) {
    offset += flat % axes.size[axis] * axes.step[axis];
  }
  return offset + flat * axes.step[axes.count - 1];
}

// Writes the words that the indices name among `size` cells, or zero. `x` is where the first lane
// starts, and may lie anyhow.
template <class W>
void read_words(const Indices chunk, const Rectangle x, const Axes& cells, Index size,
                const Rectangle y) {
  const Index lane = chunk.by_pixel ? x.step : x.pitch, step = cells.step[0];
  const auto read = [&](auto word_at) INLINED {
    for_each_row(chunk, [&](Index i, auto* indices, auto by_pixel) INLINED {
      W* words = row_of<W>(y, i);
      for (Index j = 0; j < chunk.columns; ++j) {
        const Index at = indices[j];
        words[j] = inside(at, size) ? word_at(x.first + (by_pixel ? j : i) * lane, at) : 0;
      }
    });
  };
  if (cells.count == 1 && !x.swapped) {
    // Pooling's indices move steadily through a plane, but in jumps that confuse the processor.
    const bool is_long = !chunk.by_pixel && size * step > 8 * kLead<char>;
    return read([&](const char* first, Index at) INLINED {
      if (is_long) prefetch(first + at * step, kLead<char>);
      return fetch<W>(first + at * step);
    });
  }
  read([&](const char* first, Index at) INLINED {
    const W word = fetch<W>(first + offset_of(cells, at));
    return x.swapped ? byte_swapped(word) : word;
  });
}

// The band that a task writes, laid out like a chunk. It is zeroed just ahead of the writes, so
// that they find it in cache.
struct Target {
  Rectangle at;
  Span cells;
  Index lanes;
  bool by_pixel;
  Index cleared;  // cells so far
};

// Zeroes the cells from `cleared` to `stop`, or to the band's end.
inline Index clear_up_to(Target& target, Index stop) {
  const Index first = target.cleared, count = min(stop, target.cells.count) - first;
  const Rectangle& part = target.at;
  Index rows = target.by_pixel ? count : target.lanes;
  Index length = (target.by_pixel ? target.lanes : count) * part.step;
  if (length == part.pitch) length *= rows, rows = 1;
  char* corner = part.first + first * (target.by_pixel ? part.pitch : part.step);
  for (Index i = 0; length && i < rows; ++i) std::memset(corner + i * part.pitch, 0, length);
  return target.cleared = first + count;
}

__attribute__((noinline)) inline Index clear_past(Target& target, Index cell) {
  const Index elements = target.by_pixel ? 1 << 12 : 1 << 16;
  return clear_up_to(target, cell + 1 + elements / target.lanes);
}

template <class T>
INLINE void fetch_ahead(const T* row, Span columns, Index bytes) {
  if (bytes) prefetch(row + columns.start, bytes / Index(sizeof(T)), columns.count);
}

// Calls hit(row, column, index, the target's cell) for each index that names one, and miss(row,
// column, index) for the others. Before each few, it calls soon(row, their columns).
template <class T, bool Backwards = false, class Soon, class Hit, class Miss>
INLINE void for_each_hit(const Indices chunk, Target& target, Soon soon, Hit hit, Miss miss) {
  constexpr Index kFew = 128;
  const Rectangle band = target.at;
  const Index start = target.cells.start;
  Index cleared = target.cleared;
  for_each_row<Backwards>(chunk, [&](Index i, auto* indices, auto by_pixel) INLINED {
    T* const plane = row_of<T>(band, by_pixel ? 0 : i);
    for (Index first = 0; first < chunk.columns; first += kFew) {
      const Span few = {first, min(kFew, chunk.columns - first)};
      fetch_ahead(indices, few, chunk.ahead);
      soon(i, few);
      for (Index k = first; k < first + few.count; ++k) {
        const Index j = Backwards ? chunk.columns - 1 - k : k, index = indices[j];
        const Index cell = std::size_t(index) - std::size_t(start);
        if (__builtin_expect(!inside(cell, cleared), false)) {
          if (!inside(cell, target.cells.count)) {
            miss(i, j, index);
            continue;
          }
          cleared = clear_past(target, cell);
        }
        hit(i, j, index, by_pixel ? row_of<T>(band, cell)[j] : plane[cell]);
      }
    }
  });
}

// Here and below, `ahead` does for the values what the chunk's does for the indices.
template <class W>
void write_words(const Indices chunk, const Rectangle x, Index ahead, Target& target) {
  for_each_hit<W>(
      chunk, target, [&](Index i, Span few) INLINED { fetch_ahead(row_of<W>(x, i), few, ahead); },
      [&](Index i, Index j, Index, W& cell) INLINED { cell = row_of<W>(x, i)[j]; }, [](auto...) {});
}

// Adds each run of equal indices in float64, and rounds its cell once.
template <class Sum, class Term>
void add_runs(const Indices chunk, const Rectangle terms, Target& target) {
  for_each_row(chunk, [&](Index i, auto* indices, auto) INLINED {
    const Term* row = row_of<Term>(terms, i);
    for (Index j = 0; j < chunk.columns;) {
      const Index index = indices[j], cell = std::size_t(index) - std::size_t(target.cells.start);
      if (!inside(cell, target.cells.count)) {
        while (j < chunk.columns && indices[j] == index) ++j;
        continue;
      }
      if (cell >= target.cleared) clear_past(target, cell);
      double sum = row_of<Sum>(target.at, i)[cell];
      while (j < chunk.columns && indices[j] == index) sum += row[j++];
      row_of<Sum>(target.at, i)[cell] = Sum(sum);
    }
  });
}

template <class Sum, class Term>
void add_terms(const Indices chunk, const Rectangle terms, Index ahead, Target& target) {
  if (chunk.repeats) return add_runs<Sum, Term>(chunk, terms, target);
  for_each_hit<Sum>(
      chunk, target,
      [&](Index i, Span few) INLINED { fetch_ahead(row_of<Term>(terms, i), few, ahead); },
      [&](Index i, Index j, Index, Sum& cell) INLINED { cell += row_of<Term>(terms, i)[j]; },
      [](auto...) {});
}

// Copies each index that no later one repeats, and gives -1 for the others. Chunks must come last
// first. The first band answers for the indices that name none of the `size` cells.
inline void keep_last_writers(const Indices chunk, Index size, Target& seen,
                              const Rectangle winners) {
  const bool is_first = seen.cells.start == 0;
  for_each_hit<bool, true>(
      chunk, seen, [](auto...) {},
      [&](Index i, Index j, Index index, bool& cell) INLINED {
        row_of<std::int64_t>(winners, i)[j] = cell ? -1 : index;
        cell = true;
      },
      [&](Index i, Index j, Index index) INLINED {
        if (is_first && !inside(index, size)) row_of<std::int64_t>(winners, i)[j] = -1;
      });
}

}  // namespace cupyops
