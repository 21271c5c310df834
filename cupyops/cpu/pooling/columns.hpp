// Pooling along the rows, of windows that do not overlap much. This pass goes first, so that ties
// and NaNs resolve in row-major order.
#pragma once

#include "pool.hpp"
#include "simd/layout.hpp"

namespace cupyops {

// Pools each row of a slice along its length. Each method serves one class of windows.
template <class T, Reduction Kind>
struct ColumnPooling {
  static constexpr int lanes = kLanes<T>;
  static constexpr Index kShortSum = 16 * lanes, kLongestSum = 64 * lanes;
  Windows windows;
  Index width;
  const T* from;
  Index pitch;
  Index first_index, index_pitch;
  T *to, *to_index;
  Index to_pitch;

  INLINE void write(Pool<T, Kind> pool, Index row, Index column, Index count = lanes) const {
    const Integer<T> row_index = first_index + row * index_pitch;
    pool.index = (pool.index + row_index) | (pool.index < 0);
    pool.write(to, to_index, row * to_pitch + column, count);
  }

  // Evenly sliding windows, by vector loads that may stray into the neighbouring rows.
  template <int Rows, class Reader>
  INLINE void slide(Index row) const {
    const Index dilation = windows.dilation, extent = (windows.kernel - 1) * dilation;
    const Index lead = max(2 * Rows * pitch, kLead<T>);
    for (Index j = 0; j < windows.count; j += lanes) {
      const Index first = windows.first + j * Reader::stride;
      const T* in = from + row * pitch + first;
      Integers<T> at = Reader::offsets() + Integer<T>(first);
      Pool<T, Kind> pool[Rows];
      UNROLL for (int i = 0; i < Rows; ++i) prefetch(in, i * pitch + lead, lanes * Reader::stride);
      if (first >= 0 &&
          first + (min(lanes, windows.count - j) - 1) * Reader::stride + extent < width) {
        UNROLL for (int i = 0; i < Rows; ++i) pool[i] = {Reader::read(in + i * pitch), at};
        for (Index tap = dilation; tap <= extent; tap += dilation) {
          at += Integer<T>(dilation);
          UNROLL for (int i = 0; i < Rows; ++i) pool[i].add(Reader::read(in + i * pitch + tap), at);
        }
      } else {
        for (Index tap = 0; tap <= extent; tap += dilation, at += Integer<T>(dilation)) {
          const Integers<T> valid = (at >= 0) & (at < Integer<T>(width));
          UNROLL for (int i = 0; i < Rows; ++i) {
            pool[i].add_where(valid, Reader::read(in + i * pitch + tap), at);
          }
        }
      }
      UNROLL for (int i = 0; i < Rows; ++i) {
        write({Reader::in_order(pool[i].value), Reader::in_order(pool[i].index)}, row + i, j);
      }
    }
  }

  // Any windows, by gathering one element per lane.
  void gather(Index first_row, Index last_row) const {
    for (Index j = 0; j < windows.count; j += lanes) {
      Integers<T> start = {}, count = {};
      Index longest = 0;
      for (int lane = 0; lane < min(lanes, windows.count - j); ++lane) {
        start[lane] = windows.spans[j + lane].start;
        count[lane] = windows.spans[j + lane].count;
        longest = max(longest, count[lane]);
      }
      for (Index row = first_row; row < last_row; ++row) {
        Pool<T, Kind> pool;
        for (Integer<T> tap = 0; tap < longest; ++tap) {
          const Integers<T> valid = tap < count;
          const Integers<T> at = start + (valid & Integer<T>(tap * windows.dilation));
          Vector<T> v = {};
          UNROLL for (int lane = 0; lane < lanes; ++lane) v[lane] = from[row * pitch + at[lane]];
          pool.add_where(valid, v, at);
        }
        write(pool, row, j);
      }
    }
  }

  // Any windows, a vector of rows at a time. Squares are transposed to give each row a lane.
  void across_rows(Index rows, Bounds bounds) const {
    for (Index row = 0; row < rows; row += lanes) {
      const Index height = min(lanes, rows - row);
      const T* in = from + row * pitch;
      const bool safe = readable(bounds, in, 0, (height - 1) * pitch + width + lanes);
      Vector<T> square[lanes];
      Index first = width;  // of the square's columns
      const auto column = [&](Index at) INLINED {
        if (at < first || at >= first + lanes) {
          first = at;
          Vector<T> v[lanes];
          UNROLL for (int i = 0; i < lanes; ++i) {
            const T* cells = in + min(i, height - 1) * pitch + at;
            prefetch(cells, max(lanes * pitch, kLead<T>));
            v[i] = safe ? load(cells) : load_up_to(cells, width - at);
          }
          transpose_square<T, lanes>(v);
          UNROLL for (int i = 0; i < lanes; ++i) square[i] = v[i];
        }
        return square[at - first];
      };
      for (Index j = 0; j < windows.count; ++j) {
        const Span span = windows.spans[j];
        Pool<T, Kind> pool;
        if (span.count) pool.index = Integer<T>(span.start) + Integers<T>{};
        for (Index tap = 0; tap < span.count; ++tap) {
          const Index at = span.start + tap * windows.dilation;
          pool.add(column(at), Integer<T>(at) + Integers<T>{});
        }
        write_down(pool, row, height, j);
      }
    }
  }

  // Writes one window's results, where the lanes are rows.
  INLINE void write_down(Pool<T, Kind> pool, Index row, Index height, Index column) const {
    const Integers<T> lane = iota<T>() & (iota<T>() < Integer<T>(height));
    const Integers<T> rows =
        lane * Integer<T>(index_pitch) + Integer<T>(first_index + row * index_pitch);
    pool.index = (pool.index + rows) | (pool.index < 0);
    if (to_pitch == 1) return pool.write(to, to_index, row, height);
    T values[lanes], indices[lanes];
    pool.write(values, indices, 0);
    for (Index i = 0, at = row * to_pitch + column; i < height; ++i, at += to_pitch) {
      to[at] = values[i];
      if constexpr (Kind == Reduction::Argmax) std::memcpy(to_index + at, indices + i, sizeof(T));
    }
  }

  // One undilated window, with the lanes running along it.
  INLINE Pool<T, Kind> along(const T* in, Span span) const {
    const Index last = span.start + span.count - lanes;
    const auto at = [](Index j) INLINED { return iota<T>() + Integer<T>(j); };
    if (span.count < lanes) {
      Pool<T, Kind> clipped = {splat(kEmpty<T, Kind>), at(span.start)};
      const Vector<T> v = load_up_to(in + span.start, span.count);
      clipped.value = iota<T>() < Integer<T>(span.count) ? v : clipped.value;
      if (span.count == 0) clipped.index = Integers<T>{} - 1;
      return clipped;
    }
    Pool<T, Kind> pool = {load(in + span.start), at(span.start)};
    Index j = span.start + lanes;
    prefetch(in, span.start + kLead<T>);
    for (; j < last; j += lanes) prefetch(in, j + kLead<T>), pool.add(load(in + j), at(j));
    prefetch(in, last + kLead<T>);
    pool.add_where(at(last) >= Integer<T>(j), load(in + last), at(last));
    return pool;
  }

  // The sum of a long window, in halves, so that rounding error grows only with its logarithm.
  Vector<T> sum_along(const T* in, Span span) const {
    if (span.count <= kLongestSum) return along(in, span).value;
    const Index half = span.count / 2;
    return sum_along(in, {span.start, half}) +
           sum_along(in, {span.start + half, span.count - half});
  }

  // The sums of `along`, for a vector of rows at once. Short rows would spend their time looping.
  INLINE Vector<T> sum_rows(const T* in, Span span) const {
    const Index last = span.start + span.count - lanes, lead = max(lanes * pitch, kLead<T>);
    Vector<T> sums[lanes];
    UNROLL for (int i = 0; i < lanes; ++i) sums[i] = load(in + i * pitch + span.start);
    Index j = span.start + lanes;
    for (; j < last; j += lanes) {
      UNROLL for (int i = 0; i < lanes; ++i) {
        prefetch(in, i * pitch + j + lead);
        sums[i] += load(in + i * pitch + j);
      }
    }
    const Integers<T> fresh = iota<T>() >= Integer<T>(j - last);
    UNROLL for (int i = 0; i < lanes; ++i) {
      prefetch(in, i * pitch + last + lead);
      sums[i] += keep<T>(fresh, load(in + i * pitch + last));
    }
    return sum_each<T, lanes>(sums);
  }

  void reduce_long(Index rows) const {
    for (Index row = 0; row < rows; row += lanes) {
      const Index height = min(lanes, rows - row);
      for (Index j = 0; j < windows.count; ++j) {
        const Span span = windows.spans[j];
        if (Kind == Reduction::Sum && height == lanes && span.count >= lanes &&
            span.count <= kShortSum) {
          write_down({sum_rows(from + row * pitch, span)}, row, height, j);
          continue;
        }
        Vector<T> sums[lanes];
        for (Index i = height; i < lanes; ++i) sums[i] = Vector<T>{};
        for (Index i = 0; i < height; ++i) {
          const T* in = from + (row + i) * pitch;
          if constexpr (Kind == Reduction::Sum) {
            sums[i] = span.count <= kLongestSum ? along(in, span).value : sum_along(in, span);
          } else {
            Pool<T, Kind> pool = merge_lanes(along(in, span));
            if (std::is_floating_point_v<T> && Kind == Reduction::Maximum && pool.value[0] == 0) {
              pool.value = splat(first_zero(in + span.start));
            }
            write(pool, row + i, j, 1);
          }
        }
        if constexpr (Kind == Reduction::Sum)
          write_down({sum_each<T, lanes>(sums)}, row, height, j);
      }
    }
  }

  // Lanes with no indices forget which came first, and only +0 and -0 tie with different bits.
  static INLINE T first_zero(const T* in) {
    while (*in != 0) ++in;
    return *in;
  }

  // Leaves the result of all lanes in the first.
  template <int Block = lanes / 2>
  static INLINE Pool<T, Kind> merge_lanes(Pool<T, Kind> pool) {
    const Vector<T> v = shuffle<Alternate<Block, 1>>(pool.value, pool.value);
    const Integers<T> at = shuffle<Alternate<Block, 1>>(pool.index, pool.index);
    if constexpr (Kind == Reduction::Argmax) {
      pool.take(at > pool.index ? displaces(pool.value, v) : ~displaces(v, pool.value), v, at);
    } else {
      pool.add(v, at);
    }
    if constexpr (Block > 1) return merge_lanes<Block / 2>(pool);
    return pool;
  }

  // All but those that padding clips.
  INLINE bool are_long() const {
    if (windows.dilation > 1) return false;
    Index shortest = lanes, longest = 0;
    for (Index j = 0; j < windows.count; ++j) {
      shortest = min(shortest, windows.spans[j].count);
      longest = max(longest, windows.spans[j].count);
    }
    return shortest == lanes || longest >= 2 * lanes;
  }

  template <class Reader>
  void slide_rows(Index rows, Bounds bounds) const {
    constexpr int together = 4;
    const ColumnPooling self = *this;  // a local copy, which the stores cannot alias
    const Index first = windows.first;
    const Index last =
        first + (windows.count + lanes) * Reader::stride + (windows.kernel - 1) * windows.dilation;
    const auto safe = [&](Index row, Index count) INLINED {
      return readable(bounds, self.from + row * self.pitch, first, (count - 1) * self.pitch + last);
    };
    for (Index row = 0; row < rows;) {
      if (row + together <= rows && safe(row, together)) {
        self.template slide<together, Reader>(row);
        row += together;
      } else {
        safe(row, 1) ? self.template slide<1, Reader>(row) : gather(row, row + 1);
        row += 1;
      }
    }
  }

  void run(Index rows, Bounds bounds) const {
    // Sliding visits every tap, padding included, for a whole vector of windows.
    const bool slides = windows.kernel <= min(lanes * windows.count, 2 * width + 1) &&
                        max(windows.first, -windows.first) < (1 << 29) &&
                        windows.kernel * windows.dilation < (1 << 29);
    if (slides && windows.stride == 1) return slide_rows<Strided<T, 1>>(rows, bounds);
    if (slides && windows.stride == 2) return slide_rows<Strided<T, 2>>(rows, bounds);
    if (are_long()) return reduce_long(rows);
    if (slides && windows.stride == 3) return slide_rows<Strided<T, 3>>(rows, bounds);
    if (slides && windows.stride == 4) return slide_rows<Strided<T, 4>>(rows, bounds);
    if (2 * rows >= lanes && width >= 2 * windows.count) {
      return across_rows(rows, bounds);
    }
    gather(0, rows);
  }
};

// Pools `rows` rows of `width`. Element (i, j) has index first_index + i * index_pitch + j.
// Writes up to a whole vector in each row.
template <class T>
void pool_columns(Reduction reduction, const Windows& windows, Index rows, Index width, Sheet from,
                  Bounds bounds, Index first_index, Index index_pitch, Sheet to) {
  with_reduction<T>(reduction, [&](auto kind) {
    ColumnPooling<T, kind>{windows,       width,          (const T*)from.values,
                           from.pitch,    first_index,    index_pitch,
                           (T*)to.values, (T*)to.indices, to.pitch}
        .run(rows, bounds);
  });
}

}  // namespace cupyops
