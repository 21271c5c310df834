// Softmax, its logarithm and their gradients, in place on a tile. A line is the elements that share
// one sum.
#pragma once

#include "simd/layout.hpp"
#include "simd/transcendental.hpp"

namespace cupyops {

// Each row has room up to a whole vector. The lines are the rows, or else the columns.
struct LineTile {
  Index rows, columns, pitch;
  bool along_rows;
};

// As in functions/elementwise/primitives.py. At most one probability of a line exceeds this.
constexpr float kDominant = 0.625;

// Keeps what rounding drops, so that the error does not grow with the number of terms.
template <class T>
struct CompensatedSum {
  Vector<T> rounded{}, dropped{};

  INLINE void add(Vector<T> term) {
    const Vector<T> next = rounded + term;
    dropped += term - (next - rounded);
    rounded = next;
  }

  INLINE Vector<T> total() const {
    return rounded + keep<T>(absolute<T>(dropped) < kInfinity<T>, dropped);
  }
};

template <int Distance>
struct Partner {
  static constexpr int source(int i, int) { return i ^ Distance; }
};

// The vectors of one row, or those of as many columns as a vector has lanes.
template <class T>
struct LineVectors {
  Index first, end, step;
  bool along_row;

  template <class Body>
  INLINE void each(Body body) const {
    for (Index at = first; at < end; at += step) body(at);
  }

  // Gives each lane the result of its whole line.
  template <int Distance = kLanes<T> / 2, class Merge>
  INLINE Vector<T> merged(Vector<T> v, Merge merge) const {
    if (!along_row) return v;
    v = merge(v, shuffle<Partner<Distance>>(v, v));
    if constexpr (Distance > 1) return merged<Distance / 2>(v, merge);
    return v;
  }

  INLINE Vector<T> summed(Vector<T> v) const {
    return merged(v, [](Vector<T> a, Vector<T> b) INLINED { return a + b; });
  }
};

template <class T, class Body>
INLINE void for_each_line(LineTile tile, Body body) {
  const Index count = tile.along_rows ? tile.rows : ceil_div(tile.columns, kLanes<T>);
  const Index apart = tile.along_rows ? tile.pitch : kLanes<T>;
  const Index reach = tile.along_rows ? tile.columns : tile.rows * tile.pitch;
  const Index step = tile.along_rows ? kLanes<T> : tile.pitch;
  for (Index i = 0; i < count; ++i) {
    body(LineVectors<T>{i * apart, i * apart + reach, step, tile.along_rows});
  }
}

// Fills the lanes past the end of each row.
template <class T>
void pad_rows(LineTile tile, T padding, T* values) {
  const Integer<T> left = tile.columns % kLanes<T>;
  for (Index row = 0; left && row < tile.rows; ++row) {
    T* last = values + row * tile.pitch + tile.columns - left;
    store(last, iota<T>() < left ? load(last) : splat(padding));
  }
}

template <class T>
void softmax(LineTile tile, bool logarithm, T* values) {
  using V = Vector<T>;
  pad_rows(tile, -kInfinity<T>, values);
  for_each_line<T>(tile, [&](LineVectors<T> line) INLINED {
    // This may miss a NaN, which reaches the whole line through the sum.
    const auto larger = [](V a, V b) INLINED { return a > b ? a : b; };
    V top = splat(-kInfinity<T>);
    line.each([&](Index at) INLINED { top = larger(load(values + at), top); });
    top = line.merged(top, larger);

    // The maximum's own term of 1 stays out of the sum, where it would drown tiny ones.
    CompensatedSum<T> lesser;
    Integers<T> tops{};
    line.each([&](Index at) INLINED {
      const V x = load(values + at), below = keep<T>(x != kInfinity<T>, x - top);
      const V term = decay<T>(below);
      lesser.add(keep<T>(below != 0, term));
      tops -= below == 0;
      store(values + at, logarithm ? below : term);
    });
    const V rest =
        line.summed(lesser.total()) + (line.summed(__builtin_convertvector(tops, V)) - 1);

    if (logarithm) {
      const V shift = log1p_from_zero<T>(rest);
      line.each([&](Index at) INLINED { store(values + at, load(values + at) - shift); });
    } else {
      const V share = 1 / (1 + rest);
      line.each([&](Index at) INLINED { store(values + at, load(values + at) * share); });
    }
  });
}

// Turns `gy` into the input's gradient, as SoftmaxGrad says, and overwrites the results `y`.
template <class T>
void softmax_grad(LineTile tile, bool logarithm, T* y, T* gy) {
  using V = Vector<T>;
  pad_rows(tile, logarithm ? -kInfinity<T> : T(0), y);
  pad_rows(tile, T(0), gy);
  for_each_line<T>(tile, [&](LineVectors<T> line) INLINED {
    CompensatedSum<T> shares, terms;
    V of_dominant{};
    line.each([&](Index at) INLINED {
      const V p = logarithm ? decay<T>(load(y + at)) : load(y + at), g = load(gy + at);
      const Integers<T> dominant = p > T(kDominant);
      shares.add(keep<T>(~dominant, p));
      terms.add(keep<T>(~dominant, logarithm ? g : p * g));
      of_dominant += keep<T>(dominant, g);
      store(y + at, p);
    });
    const V share = line.summed(shares.total()), sum = line.summed(terms.total());
    of_dominant = line.summed(of_dominant);

    const V total = logarithm ? sum + of_dominant : sum - share * of_dominant;
    const V minus_others = logarithm ? share * total - sum : (share - 1) * total;
    line.each([&](Index at) INLINED {
      const V p = load(y + at), g = load(gy + at);
      const V plain = logarithm ? g - p * total : p * (g - of_dominant - total);
      store(gy + at, p > T(kDominant) ? minus_others : plain);
    });
  });
}

// As `transpose`. A dense side of two or three is narrower than any square of vectors, but with its
// width as a constant, the compiler shuffles.
template <class T>
void turn_lines(Index rows, Index columns, const T* __restrict from, Index from_pitch,
                T* __restrict to, Index to_pitch) {
  if (columns == from_pitch && columns < 4) {
    with_constant<3>(columns, [&](auto width) INLINED {
      for (Index i = 0; i < rows; ++i) {
        for (int j = 0; j < width; ++j) to[j * to_pitch + i] = from[i * width + j];
      }
    });
  } else if (rows == to_pitch && rows < 4) {
    with_constant<3>(rows, [&](auto width) INLINED {
      for (Index j = 0; j < columns; ++j) {
        for (int i = 0; i < width; ++i) to[j * width + i] = from[i * from_pitch + j];
      }
    });
  } else {
    transpose(rows, columns, from, from_pitch, to, to_pitch);
  }
}

}  // namespace cupyops
