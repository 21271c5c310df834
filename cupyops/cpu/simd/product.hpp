// The two register-tiled matrix products behind every dense and grouped convolution.
//
// Their terms come from a table of steps, so an operand can be a window of an image, or weights in
// any order, with no copy into a matrix.
#pragma once

#include "ahead.hpp"
#include "vector.hpp"

namespace cupyops {

// One term of a sum of products: where it lies in the left factor, and in the right one.
struct Step {
  Index left, right;
};

struct Steps {
  const Step* at;
  Index count;
};

// One row of a product: where it starts in the left factor, and in the result.
struct Row {
  Index left, out;
};

struct RowList {
  const Row* at;
  Index count;
};

// Terms summed in registers before they join the result. This bounds both the part of `right`
// that must stay in the first-level cache and the rounding error of a long sum.
constexpr Index kDepth = 288;

// Terms between two fetches ahead. A longer burst of fetches would stall.
constexpr Index kStretch = 32;

// The most vectors across a tile of this many rows, which leaves registers for the operands.
constexpr int tile_vectors(int rows) { return min(6, (kRegisters - 1) / (rows + 1)); }

// The most rows down a tile of this many vectors.
constexpr int tile_rows(int vectors) { return min(8, (kRegisters - 1) / vectors - 1); }

// What joins a product's sums at the end: the old result, and a bias for each row or each column.
// A sum that started from its bias would round each small term to the bias's precision.
template <class T>
struct Addends {
  const T *by_row, *by_column;
  bool accumulate;
};

template <class T, int Rows, int Vectors>
__attribute__((noinline)) void product_tile(const Row* rows, Index columns, Steps steps,
                                            const T* left, const T* right, T* out,
                                            const Addends<T>& addends, Ahead* ahead) {
  constexpr int lanes = kLanes<T>;
  Vector<T> sum[Rows][Vectors];
  const T* left_row[Rows];
  UNROLL for (int i = 0; i < Rows; ++i) {
    left_row[i] = opaque(left + rows[i].left);
    prefetch(out, rows[i].out, Vectors * lanes + 1);
    UNROLL for (int j = 0; j < Vectors; ++j) sum[i][j] = Vector<T>{};
  }
  for (const Step *step = steps.at, *end = step + steps.count; step != end;) {
    const Index stretch = ahead && ahead->pending() ? min(end - step, kStretch) : end - step;
    if (ahead) ahead->fetch(stretch * Rows * Vectors * lanes);
    const Step* stop = step + stretch;
    do {
      Vector<T> vectors[Vectors];
      UNROLL for (int j = 0; j < Vectors; ++j) vectors[j] = load(right + step->right + j * lanes);
      UNROLL for (int i = 0; i < Rows; ++i) {
        const Vector<T> scalar = splat(left_row[i][step->left]);
        UNROLL for (int j = 0; j < Vectors; ++j) sum[i][j] += scalar * vectors[j];
      }
    } while (++step != stop);
  }
  const auto [by_row, by_column, accumulate] = addends;
  UNROLL for (int i = 0; i < Rows; ++i) {
    T* to = out + rows[i].out;
    const Vector<T> row_bias = splat<T>(by_row ? by_row[i] : 0);
    UNROLL for (int j = 0; j < Vectors; ++j, to += lanes) {
      const Index count = j + 1 < Vectors ? lanes : columns - j * lanes;
      const Vector<T> total = accumulate ? sum[i][j] + load_up_to(to, count) : sum[i][j];
      store_up_to(to, total + (by_column ? load(by_column + j * lanes) : row_bias), count);
    }
  }
}

template <class T, class RowAt>
INLINE void product_tiles(Index rows, RowAt row_at, Index columns, Steps steps, const T* left,
                          const T* right, T* out, Addends<T> addends, Ahead* ahead) {
  constexpr int lanes = kLanes<T>;
  const Index widest = rows <= 2                                    ? tile_vectors(2)
                       : rows <= 4                                  ? tile_vectors(4)
                       : ceil_div(columns, lanes) % tile_vectors(6) ? 3
                                                                    : tile_vectors(6);
  Index done = 0;
  do {
    const Steps part = {steps.at + done, next_piece(steps.count - done, kDepth)};
    const bool last = done + part.count == steps.count;
    for (Index j = 0, vectors; j < columns; j += vectors * lanes) {
      vectors = next_piece(ceil_div(columns - j, lanes), widest);
      with_constant<tile_vectors(2)>(vectors, [&](auto vectors) INLINED {
        constexpr int tallest = tile_rows(vectors);
        for (Index i = 0, height; i < rows; i += height) {
          height = next_piece(rows - i, tallest);
          Row buffer[tallest];
          const Row* tile = row_at(i, buffer);
          const Addends<T> here = {last && addends.by_row ? addends.by_row + i : nullptr,
                                   last && addends.by_column ? addends.by_column + j : nullptr,
                                   addends.accumulate || done};
          with_constant<tallest>(height, [&](auto height) INLINED {
            product_tile<T, height, vectors>(tile, columns - j, part, left, right + j, out + j,
                                             here, ahead);
          });
        }
      });
    }
    done += part.count;
  } while (done < steps.count);
}

// out[i][j] = bias[i] + the sum over steps of left[i][step.left] * right[step.right + j], added to
// out[i][j] if `accumulate`. `bias` may be null. The rows of `right` must be readable up to a whole
// vector.
template <class T>
void product(Index rows, Index columns, Steps steps, const T* left, Index left_pitch,
             const T* right, T* out, Index out_pitch, const T* bias, bool accumulate,
             Ahead* ahead) {
  const auto row_at = [&](Index i, auto& buffer) INLINED {
    for (Row& row : buffer) row = {i * left_pitch, i * out_pitch}, ++i;
    return buffer;
  };
  product_tiles<T>(rows, row_at, columns, steps, left, right, out, {bias, nullptr, accumulate},
                   ahead);
}

// For each row, out[row.out + j] = bias[j] + the sum over steps of left[row.left + step.left] *
// right[step.right + j], added to out[row.out + j] if `accumulate`. `bias` may be null. `columns`
// must fill whole vectors.
template <class T>
void listed_product(RowList rows, Index columns, Steps steps, const T* left, const T* right, T* out,
                    const T* bias, bool accumulate, Ahead* ahead) {
  const auto row_at = [&](Index i, auto&) INLINED { return rows.at + i; };
  product_tiles<T>(rows.count, row_at, columns, steps, left, right, out,
                   {nullptr, bias, accumulate}, ahead);
}

// Adds the sum of the lanes of v[i] to to[i * pitch], for i < Count.
template <class T, int Count>
INLINE void add_totals(const Vector<T>* v, T* to, Index pitch) {
  constexpr int together = min(Count, kLanes<T>);
  UNROLL for (int first = 0; first < Count; first += together) {
    Vector<T> some[together];
    UNROLL for (int i = 0; i < together; ++i) some[i] = v[min(first + i, Count - 1)];
    const Vector<T> totals = sum_each<T, together>(some);
    UNROLL for (int i = 0; i < together; ++i) {
      if (first + i < Count) to[(first + i) * pitch] += totals[i];
    }
  }
}

template <class T, int Rows, int Terms>
__attribute__((noinline)) void dots_tile(Index length, const Step* steps, const T* g_out,
                                         Index out_pitch, const T* right, T* g_left,
                                         Index left_pitch) {
  constexpr int lanes = kLanes<T>;
  Vector<T> sum[Terms][Rows];
  const T* right_row[Terms];
  UNROLL for (int k = 0; k < Terms; ++k) {
    right_row[k] = right + steps[k].right;
    UNROLL for (int i = 0; i < Rows; ++i) sum[k][i] = Vector<T>{};
  }
  const auto add = [&](auto read_out, auto read_right) INLINED {
    Vector<T> terms[Terms];
    UNROLL for (int k = 0; k < Terms; ++k) terms[k] = read_right(right_row[k]);
    UNROLL for (int i = 0; i < Rows; ++i) {
      const Vector<T> g = in_register(read_out(g_out + i * out_pitch));
      UNROLL for (int k = 0; k < Terms; ++k) sum[k][i] += g * terms[k];
    }
  };
  // The ragged end goes first, so that its masks are not live beside the sums.
  const Index ragged = length % lanes;
  if (ragged) {
    const auto inside = iota<T>() < Integer<T>(ragged);
    add(
        [&](const T* row) INLINED {
          return length < lanes ? load_up_to(row, ragged) : keep<T>(inside, load(row));
        },
        [&](const T* row) INLINED { return keep<T>(inside, load(row)); });
  }
  for (Index j = ragged; j < length; j += lanes) {
    const auto read = [&](const T* row) INLINED { return load(row + j); };
    add(read, read);
  }
  UNROLL for (int k = 0; k < Terms; ++k) {
    add_totals<T, Rows>(sum[k], g_left + steps[k].left, left_pitch);
  }
}

// The gradient of `product` in its left factor. For each step, g_left[i][step.left] += the sum over
// j < length of g_out[i][j] * right[step.right + j]. The rows of `right` must be readable up to a
// whole vector.
template <class T>
void dots(Index rows, Index length, Steps steps, const T* g_out, Index out_pitch, const T* right,
          T* g_left, Index left_pitch, Ahead* ahead) {
  constexpr int most_rows = 4, most_terms = tile_vectors(most_rows);
  // As many rows of `g_out` as stay in the first-level cache while `right` streams past.
  const Index band = most_rows * max(1, 16384 / (most_rows * length * sizeof(T)));
  for (Index first = 0; first < rows; first += band) {
    const Index last = min(first + band, rows);
    for (Index k = 0, terms; k < steps.count; k += terms) {
      terms = next_piece(steps.count - k, most_terms);
      for (Index i = first; i < last; i += most_rows) {
        if (ahead) ahead->fetch(most_rows * terms * length);
        with_constant<most_rows>(min(last - i, most_rows), [&](auto height) INLINED {
          with_constant<most_terms>(terms, [&](auto terms) INLINED {
            dots_tile<T, height, terms>(length, steps.at + k, g_out + i * out_pitch, out_pitch,
                                        right, g_left + i * left_pitch, left_pitch);
          });
        });
      }
    }
  }
}

}  // namespace cupyops
