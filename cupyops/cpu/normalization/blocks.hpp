// What the loops of normalisation share: blocks of rows, and the walk along a row.
#pragma once

#include "simd/vector.hpp"

namespace cupyops {

struct Extent {
  Index images, rows, columns;
};

// One operand's part of a tile. Its columns are adjacent. An operand that is absent is null.
struct Block {
  void* at;
  Index image_pitch, row_pitch;
};

template <class T>
INLINE T* row_of(Block block, Index image, Index row) {
  return block.at ? static_cast<T*>(block.at) + image * block.image_pitch + row * block.row_pitch
                  : nullptr;
}

template <class T>
struct WholeVector {
  Index at;

  INLINE Vector<T> read(const T* row) const { return load(row + at); }
  INLINE void write(T* row, Vector<T> v) const { store(row + at, v); }
  INLINE Vector<T> fresh(Vector<T> v) const { return v; }
};

// The end of a row. It overlaps the vector before it, since partial loads and stores are slow.
template <class T>
struct LastVector {
  Index at, columns;
  Integers<T> mask;

  INLINE explicit LastVector(Index columns) : at(max(columns - kLanes<T>, 0)), columns(columns) {
    const Integer<T> rest = columns % kLanes<T>;
    mask = columns < kLanes<T> ? iota<T>() < rest : iota<T>() + rest >= kLanes<T>;
  }
  INLINE Vector<T> read(const T* row) const { return load_up_to(row + at, columns); }
  INLINE void write(T* row, Vector<T> v) const { store_up_to(row + at, v, columns); }
  // Zeroes the lanes that an earlier vector had, or that lie past the row.
  INLINE Vector<T> fresh(Vector<T> v) const { return keep<T>(mask, v); }
};

template <class T, class Body>
INLINE void each_vector(Index start, Index columns, Body body) {
  Index at = start;
  for (; at + kLanes<T> <= columns; at += kLanes<T>) body(WholeVector<T>{at});
  if (at < columns) body(LastVector<T>(columns));
}

// Calls `body` with the first of each `Rows` rows and that count, and then with each row left over.
template <int Rows, class Body>
INLINE void each_run_of_rows(Index rows, Body body) {
  Index row = 0;
  for (; row + Rows <= rows; row += Rows) body(row, std::integral_constant<int, Rows>{});
  for (; row < rows; ++row) body(row, std::integral_constant<int, 1>{});
}

}  // namespace cupyops
