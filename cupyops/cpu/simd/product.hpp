// The two register-tiled matrix products behind every dense and grouped convolution.
//
// Their terms come from a table of steps, so an operand can be a window of an image, or weights in
// any order, with no copy into a matrix.
#pragma once

#include "vector.hpp"

namespace cupyops {

// Terms summed in registers before they join the result. This bounds both the part of `b` that
// must stay in the first-level cache and the rounding error of a long sum.
constexpr Index kDepth = 288;

// The most vectors across a tile of this many rows, which leaves registers for the operands.
constexpr int tile_vectors(int rows) { return min(6, (kRegisters - 1) / (rows + 1)); }

template <class T, int Rows, int Vectors>
__attribute__((noinline)) void product_tile(Index columns, Steps steps, const T* a, Index a_pitch,
                                            const T* b, T* c, Index c_pitch, const T* bias,
                                            bool accumulate) {
  constexpr int lanes = kLanes<T>;
  Vector<T> sum[Rows][Vectors];
  const T* a_row[Rows];
  UNROLL for (int i = 0; i < Rows; ++i) {
    a_row[i] = a + i * a_pitch;
    prefetch(c, i * c_pitch, Vectors * lanes + 1);
    UNROLL for (int j = 0; j < Vectors; ++j) sum[i][j] = splat<T>(bias ? bias[i] : 0);
  }
  for (const Step *step = steps.at, *end = step + steps.count; step != end; ++step) {
    Vector<T> right[Vectors];
    UNROLL for (int j = 0; j < Vectors; ++j) right[j] = load(b + step->b + j * lanes);
    UNROLL for (int i = 0; i < Rows; ++i) {
      const Vector<T> left = splat(a_row[i][step->a]);
      UNROLL for (int j = 0; j < Vectors; ++j) sum[i][j] += left * right[j];
    }
  }
  UNROLL for (int i = 0; i < Rows; ++i) {
    UNROLL for (int j = 0; j < Vectors; ++j) {
      T* out = c + i * c_pitch + j * lanes;
      const Index count = j + 1 < Vectors ? lanes : columns - j * lanes;
      store_up_to(out, accumulate ? sum[i][j] + load_up_to(out, count) : sum[i][j], count);
    }
  }
}

template <class T, int MostRows>
void product_panels(Index rows, Index columns, Steps steps, const T* a, Index a_pitch, const T* b,
                    T* c, Index c_pitch, const T* bias, bool accumulate) {
  constexpr int most_vectors = tile_vectors(MostRows);
  for (Index j = 0, vectors; j < columns; j += vectors * kLanes<T>) {
    vectors = next_piece(ceil_div(columns - j, kLanes<T>), most_vectors);
    for (Index i = 0, height; i < rows; i += height) {
      height = next_piece(rows - i, MostRows);
      with_constant<MostRows>(height, [&](auto height) INLINED {
        with_constant<most_vectors>(vectors, [&](auto vectors) INLINED {
          product_tile<T, height, vectors>(columns - j, steps, a + i * a_pitch, a_pitch, b + j,
                                           c + i * c_pitch + j, c_pitch, bias ? bias + i : nullptr,
                                           accumulate);
        });
      });
    }
  }
}

// c[i][j] = bias[i] + the sum over steps of a[i][step.a] * b[step.b + j], added to c[i][j] if
// `accumulate`. `bias` may be null. The rows of `b` must be readable up to a whole vector.
template <class T>
void product(Index rows, Index columns, Steps steps, const T* a, Index a_pitch, const T* b, T* c,
             Index c_pitch, const T* bias, bool accumulate) {
  const bool tall = rows > 8 && ceil_div(columns, kLanes<T>) % tile_vectors(6) == 0;
  const auto panels = rows <= 2 ? product_panels<T, 2>
                      : tall    ? product_panels<T, 6>
                                : product_panels<T, 4>;
  Index done = 0;
  do {
    const Steps part = {steps.at + done, next_piece(steps.count - done, kDepth)};
    panels(rows, columns, part, a, a_pitch, b, c, c_pitch, done ? nullptr : bias,
           accumulate || done);
    done += part.count;
  } while (done < steps.count);
}

template <class T, int Rows, int Terms>
__attribute__((noinline)) void dots_tile(Index length, const Step* steps, const T* a, Index a_pitch,
                                         const T* b, T* c, Index c_pitch) {
  constexpr int lanes = kLanes<T>;
  Vector<T> sum[Terms][Rows];
  const T* b_row[Terms];
  UNROLL for (int k = 0; k < Terms; ++k) {
    b_row[k] = b + steps[k].b;
    UNROLL for (int i = 0; i < Rows; ++i) sum[k][i] = Vector<T>{};
  }
  const auto add = [&](auto read_a, auto read_b) INLINED {
    Vector<T> right[Terms];
    UNROLL for (int k = 0; k < Terms; ++k) right[k] = read_b(b_row[k]);
    UNROLL for (int i = 0; i < Rows; ++i) {
      const Vector<T> left = in_register(read_a(a + i * a_pitch));
      UNROLL for (int k = 0; k < Terms; ++k) sum[k][i] += left * right[k];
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
  constexpr int together = min(Rows, lanes);
  UNROLL for (int k = 0; k < Terms; ++k) {
    UNROLL for (int first = 0; first < Rows; first += together) {
      Vector<T> some[together];
      UNROLL for (int i = 0; i < together; ++i) some[i] = sum[k][min(first + i, Rows - 1)];
      const Vector<T> totals = sum_each<T, together>(some);
      UNROLL for (int i = 0; i < together; ++i) {
        if (first + i < Rows) c[(first + i) * c_pitch + steps[k].a] += totals[i];
      }
    }
  }
}

// c[i][step.a] += the sum over j < length of a[i][j] * b[step.b + j], for each step. The rows of
// `b` must be readable up to a whole vector.
template <class T>
void dots(Index rows, Index length, Steps steps, const T* a, Index a_pitch, const T* b, T* c,
          Index c_pitch) {
  constexpr int most_rows = 4, most_terms = tile_vectors(most_rows);
  // As many rows of `a` as stay in the first-level cache while `b` streams past.
  const Index band = most_rows * max(1, 16384 / (most_rows * length * sizeof(T)));
  for (Index first = 0; first < rows; first += band) {
    const Index last = min(first + band, rows);
    for (Index k = 0, terms; k < steps.count; k += terms) {
      terms = next_piece(steps.count - k, most_terms);
      for (Index i = first; i < last; i += most_rows) {
        with_constant<most_rows>(min(last - i, most_rows), [&](auto height) INLINED {
          with_constant<most_terms>(terms, [&](auto terms) INLINED {
            dots_tile<T, height, terms>(length, steps.at + k, a + i * a_pitch, a_pitch, b,
                                        c + i * c_pitch, c_pitch);
          });
        });
      }
    }
  }
}

}  // namespace cupyops
