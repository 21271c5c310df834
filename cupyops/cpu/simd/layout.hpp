// Loops that only move data.
#pragma once

#include "vector.hpp"

namespace cupyops {

// A strided rectangle of a plane. Cells outside `valid_rows` and `valid_columns` read as zero.
struct Patch {
  Index rows, columns;
  Span valid_rows, valid_columns;
  Index origin, row_step, column_step;  // cell (i, j) is at origin + i * row_step + j * column_step
};

// Within each group, interleaves the low halves of `a` and `b`, or the high ones.
template <int Group, int High>
struct Interleave {
  static constexpr int source(int i, int n) {
    return i / Group * Group + High * Group / 2 + i % Group / 2 + (i % 2 ? n : 0);
  }
};

template <class T, int N, int Block = N / 2>
INLINE void transpose_square(Vector<T, N>* v) {
  constexpr int group = min(N, kGroup<T>);
  using Low = std::conditional_t<(Block < group), Interleave<group, 0>, Alternate<Block, 0>>;
  using High = std::conditional_t<(Block < group), Interleave<group, 1>, Alternate<Block, 1>>;
  UNROLL for (int i = 0; i < N; ++i) {
    if (i & Block) continue;
    const auto a = v[i], b = v[i + Block];
    v[i] = shuffle<Low>(a, b);
    v[i + Block] = shuffle<High>(a, b);
  }
  if constexpr (Block > 1) transpose_square<T, N, Block / 2>(v);
}

// A transpose with one side of at most three. With that side and its pitch as constants, the
// compiler shuffles where it can.
template <class T>
void transpose_thin(Index rows, Index columns, const T* __restrict from, Index from_pitch,
                    T* __restrict to, Index to_pitch) {
  if (rows == 0 || columns == 0) return;
  with_constant<kGroup<T> - 1>(min(rows, columns), [&](auto few) INLINED {
    const auto copy = [&](Index count, Index from_step, Index from_leap, Index to_step,
                          Index to_leap) INLINED {
      for (Index i = 0; i < count; ++i) {
        for (int k = 0; k < few; ++k)
          to[i * to_step + k * to_leap] = from[i * from_step + k * from_leap];
      }
    };
    if (rows == few) {
      to_pitch == few ? copy(columns, 1, from_pitch, few, 1)
                      : copy(columns, 1, from_pitch, to_pitch, 1);
    } else if (from_pitch == few) {
      copy(rows, few, 1, 1, to_pitch);
    } else {
      from_pitch == 4 ? copy(rows, 4, 1, 1, to_pitch) : copy(rows, from_pitch, 1, 1, to_pitch);
    }
  });
}

// to[j][i] = from[i][j], in the largest squares that fit. The last squares overlap the others.
template <class T, int N = kLanes<T>>
void transpose(Index rows, Index columns, const T* from, Index from_pitch, T* to, Index to_pitch) {
  if constexpr (N < kGroup<T>) {
    transpose_thin(rows, columns, from, from_pitch, to, to_pitch);
  } else if (rows < N || columns < N) {
    transpose<T, N / 2>(rows, columns, from, from_pitch, to, to_pitch);
  } else {
    const auto square = [&](Index i, Index j) INLINED {
      i = min(i, rows - N), j = min(j, columns - N);
      Vector<T, N> v[N];
      UNROLL for (int k = 0; k < N; ++k) v[k] = load<T, N>(from + (i + k) * from_pitch + j);
      transpose_square<T, N>(v);
      UNROLL for (int k = 0; k < N; ++k) store(to + (j + k) * to_pitch + i, v[k]);
    };
    // Follow the side with the long pitch, so that few streams go to memory at a time.
    if (from_pitch >= to_pitch) {
      for (Index i = 0; i < rows; i += N) {
        for (Index j = 0; j < columns; j += N) square(i, j);
      }
    } else {
      for (Index j = 0; j < columns; j += N) {
        for (Index i = 0; i < rows; i += N) square(i, j);
      }
    }
  }
}

// to[i][j] = from[j % ways][i][j / ways], for j < columns. With one way, this copies a rectangle.
// With more, the rows of `from` must be readable up to a whole vector.
template <class T>
void interleave(Index rows, Index columns, Index ways, const T* from, Index from_pitch,
                Index way_pitch, T* to, Index to_pitch) {
  constexpr int lanes = kLanes<T>;
  for (Index i = 0; i < rows; ++i, from += from_pitch, to += to_pitch) {
    if (ways == 1) {
      for (Index j = 0; j < columns; j += lanes) {
        store_up_to(to + j, load_up_to(from + j, columns - j), columns - j);
      }
    } else if (ways == 2) {
      for (Index j = 0; j < columns; j += 2 * lanes) {
        const Vector<T> a = load(from + j / 2), b = load(from + way_pitch + j / 2);
        const Index left = columns - j - lanes;
        store_up_to(to + j, shuffle<Interleave<lanes, 0>>(a, b), columns - j);
        if (left > 0) store_up_to(to + j + lanes, shuffle<Interleave<lanes, 1>>(a, b), left);
      }
    } else {
      for (Index way = 0; way < ways; ++way) {
        const T* source = from + way * way_pitch;
        for (Index j = way; j < columns; j += ways) to[j] = *source++;
      }
    }
  }
}

template <class T>
INLINE void write_zeros(T* to, Index count) {
  for (Index j = 0; j < count; j += kLanes<T>) store(to + j, Vector<T>{});
}

template <class T, int Stride>
INLINE void copy_rows(const Patch patch, const T* from, T* to) {
  const Integer<T> first = patch.valid_columns.start, last = first + patch.valid_columns.count;
  for (Index i = 0; i < patch.valid_rows.count; ++i, to += patch.columns) {
    const T* row = from + i * patch.row_step;
    Integers<T> column = iota<T>();
    for (Index j = 0; j < patch.columns; j += kLanes<T>, column += kLanes<T>) {
      const auto v = Strided<T, Stride>::in_order(Strided<T, Stride>::read(row + j * Stride));
      store(to + j, keep<T>((column >= first) & (column < last), v));
    }
  }
}

// Copies the same patch of several planes into dense rows. Writes up to a vector past each.
template <class T>
void copy_patch(const Patch& shape, Index planes, const T* from, Index from_pitch, Bounds bounds,
                T* to, Index to_pitch) {
  const Patch patch = shape;
  const Span rows = patch.valid_rows, columns = patch.valid_columns;
  if (rows.count == 0 || columns.count == 0) {
    for (Index p = 0; p < planes; ++p) write_zeros(to + p * to_pitch, patch.rows * patch.columns);
    return;
  }
  const Index stride = patch.column_step, first = patch.origin + rows.start * patch.row_step;
  const Index last = first + (rows.count - 1) * patch.row_step + (patch.columns + kLanes<T>)*stride;
  for (Index p = 0; p < planes; ++p) {
    const T* plane = from + p * from_pitch;
    T* out = to + p * to_pitch;
    write_zeros(out, rows.start * patch.columns);
    out += rows.start * patch.columns;
    if (stride > 2 || !readable(bounds, plane, first, last)) {
      write_zeros(out, rows.count * patch.columns);
      for (Index i = 0; i < rows.count; ++i) {
        for (Index j = columns.start; j < columns.start + columns.count; ++j) {
          out[i * patch.columns + j] = plane[first + i * patch.row_step + j * stride];
        }
      }
    } else if (stride == 1) {
      copy_rows<T, 1>(patch, plane + first, out);
    } else {
      copy_rows<T, 2>(patch, plane + first, out);
    }
    write_zeros(out + rows.count * patch.columns,
                (patch.rows - rows.start - rows.count) * patch.columns);
  }
}

}  // namespace cupyops
