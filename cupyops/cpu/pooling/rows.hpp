// Pooling of whole rows together.
#pragma once

#include <numeric>

#include "sweeping.hpp"

namespace cupyops {

// Pools `count` rows into one. The compiler unrolls the loop where `count` is a constant.
template <class T, Reduction Kind>
INLINE void pool_into_row(Index count, Index width, Sheet from, Index first, Index step, T divisor,
                          Sheet to, Index out) {
  const auto pool_at = [&](Index j) INLINED {
    Pool<T, Kind> pool;
    if (count > 0) pool = Pool<T, Kind>::at(from, first + j);
    for (Index i = 1, at = first + j + step; i < count; ++i, at += step) {
      const auto next = Pool<T, Kind>::at(from, at);
      pool.add(next.value, next.index);
    }
    pool.divide(divisor);
    return pool;
  };
  if (width < kLanes<T>) return pool_at(0).write(to, out, width);
  const Index last = width - kLanes<T>;
  for (Index j = 0; j < last; j += kLanes<T>) pool_at(j).write(to, out + j);
  pool_at(last).write(to, out + last);
}

// Pools whole rows together, and divides a sum. `from` is readable up to a whole vector. With
// `running`, which has room for two rows, the windows are swept.
template <class T>
void pool_rows(Reduction reduction, const Windows& windows, Index width, Sheet from_rows,
               double divisor, Sheet to_rows, char* running) {
  const Sheet from = from_rows, to = to_rows;
  const Span* spans = windows.spans;
  const Index outputs = windows.count, dilation = windows.dilation, step = dilation * from.pitch;
  with_reduction<T>(reduction, [&](auto kind) INLINED {
    if (running) {
      const RowSweep<T, kind> sweep = {width, dilation, from, to, T(divisor), running};
      const Index period = dilation / std::gcd(dilation, windows.stride);
      for (Index first = 0; first < min(period, outputs); ++first) {
        sweep.run(first, outputs, period, [spans](Index i) { return spans[i]; });
      }
      return;
    }
    for (Index i = 0; i < outputs; ++i) {
      const auto pool = [&](Index count) INLINED {
        pool_into_row<T, kind>(count, width, from, spans[i].start * from.pitch, step, T(divisor),
                               to, i * to.pitch);
      };
      const Index count = spans[i].count;
      count >= 1 && count <= 5 ? with_constant<5>(count, pool) : pool(count);
    }
  });
}

// Divides element (i, j) by outer * of_rows[i] * of_columns[j], or by `outer` if both are null.
template <class T>
void divide(Index rows, Index width, Sheet sheet, double outer, const double* of_rows,
            const void* of_columns) {
  if (!of_rows && sheet.pitch == width) width *= rows, rows = 1;
  for (Index i = 0; i < rows; ++i) {
    T* row = (T*)sheet.values + i * sheet.pitch;
    const Vector<T> factor = splat(T(of_rows ? outer * of_rows[i] : outer));
    for (Index j = 0; j < width; j += kLanes<T>) {
      const Vector<T> divisors =
          of_rows ? factor * load_up_to((const T*)of_columns + j, width - j) : factor;
      store_up_to(row + j, load_up_to(row + j, width - j) / divisors, width - j);
    }
  }
}

// Gives pixel (i, j), of `channels` elements, the index first + i * index_pitch + j. Writes up to a
// whole vector past each row.
template <class T>
void number(Index rows, Index pixels, Index channels, Index first, Index index_pitch, Sheet sheet) {
  for (Index i = 0; i < rows; ++i, first += index_pitch) {
    Word<T>* row = (Word<T>*)sheet.indices + i * sheet.pitch;
    const auto lane = (Vector<Word<T>>)iota<T>();
    if (channels == 1) {
      for (Index j = 0; j < pixels; j += kLanes<T>) store(row + j, lane + Word<T>(first + j));
      continue;
    }
    for (Index j = 0; j < pixels; ++j, row += channels) {
      for (Index c = 0; c < channels; c += kLanes<T>) store(row + c, splat(Word<T>(first + j)));
    }
  }
}

}  // namespace cupyops
