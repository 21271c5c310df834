// The passes that follow the sums, with a few numbers for each channel.
#pragma once

#include "blocks.hpp"

namespace cupyops {

// A result is slope * (x - centre) + offset + first * g + second * h, and the normalised input is
// scale * (x - centre) + residue. Term k of channel c is at k * pitch + c.
enum Term { CENTRE, SLOPE, OFFSET, FIRST, SECOND, SCALE, RESIDUE, TERMS };

struct Combination {
  Block x, g, h, out;
  // For each column of a block whose channels are its rows, or null. If there is a g, the weight
  // multiplies that. If not, it multiplies the result, and the bias is added.
  const void *weight, *bias;
};

template <class T, bool ByColumn, int Others, bool Weighted>
void combine_block(Extent extent, Combination of, const T* terms, Index pitch) {
  const T *weight = static_cast<const T*>(of.weight), *bias = static_cast<const T*>(of.bias);
  for (Index image = 0; image < extent.images; ++image) {
    for (Index row = 0; row < extent.rows; ++row) {
      const T *xs = row_of<T>(of.x, image, row), *gs = row_of<T>(of.g, image, row);
      const T* hs = row_of<T>(of.h, image, row);
      T* out = row_of<T>(of.out, image, row);
      Vector<T> of_row[FIRST + Others];
      if constexpr (!ByColumn) {
        UNROLL for (int k = 0; k < FIRST + Others; ++k) of_row[k] = splat(terms[k * pitch + row]);
      }
      each_vector<T>(0, extent.columns, [&](auto vector) INLINED {
        const auto term = [&](Term k) INLINED {
          return ByColumn ? vector.read(terms + k * pitch) : of_row[k];
        };
        Vector<T> y = term(SLOPE) * (vector.read(xs) - term(CENTRE)) + term(OFFSET);
        if constexpr (Others == 0 && Weighted) y = y * vector.read(weight) + vector.read(bias);
        if constexpr (Others > 0) {
          const Vector<T> g = vector.read(gs);
          y += term(FIRST) * (Weighted ? g * vector.read(weight) : g);
        }
        if constexpr (Others > 1) y += term(SECOND) * vector.read(hs);
        vector.write(out, y);
      });
    }
  }
}

// Fills a block whose channels are its rows.
template <class T>
void combine_rows(Extent extent, const Combination& of, const T* terms, Index pitch) {
  const auto loop =
      of.weight ? (of.g.at ? combine_block<T, false, 1, true> : combine_block<T, false, 0, true>)
      : of.h.at ? combine_block<T, false, 2, false>
      : of.g.at ? combine_block<T, false, 1, false>
                : combine_block<T, false, 0, false>;
  loop(extent, of, terms, pitch);
}

// Fills a block whose channels are its columns.
template <class T>
void combine_columns(Extent extent, const Combination& of, const T* terms, Index pitch) {
  const auto loop = of.h.at   ? combine_block<T, true, 2, false>
                    : of.g.at ? combine_block<T, true, 1, false>
                              : combine_block<T, true, 0, false>;
  loop(extent, of, terms, pitch);
}

// Down each column of one image whose channels are its rows, sums g times the normalised x, and g.
template <class T>
void sum_parameter_grads(Extent extent, Block x, Block g, const T* terms, Index pitch, T* of_weight,
                         T* of_bias) {
  std::memset(of_weight, 0, extent.columns * sizeof(T));
  std::memset(of_bias, 0, extent.columns * sizeof(T));
  each_run_of_rows<4>(extent.rows, [&](Index row, auto length) INLINED {
    constexpr int rows = decltype(length)::value;
    const T *xs = row_of<T>(x, 0, row), *gs = row_of<T>(g, 0, row);
    T centre[rows], scale[rows], residue[rows];
    UNROLL for (int i = 0; i < rows; ++i) {
      const T* own = terms + row + i;
      centre[i] = own[CENTRE * pitch], scale[i] = own[SCALE * pitch];
      residue[i] = own[RESIDUE * pitch];
    }
    each_vector<T>(0, extent.columns, [&](auto vector) INLINED {
      Vector<T> product{}, plain{};
      UNROLL for (int i = 0; i < rows; ++i) {
        const Vector<T> upstream = vector.read(gs + i * g.row_pitch);
        const Vector<T> d = vector.read(xs + i * x.row_pitch) - centre[i];
        product += upstream * (scale[i] * d + residue[i]);
        plain += upstream;
      }
      vector.write(of_weight, vector.read(of_weight) + vector.fresh(product));
      vector.write(of_bias, vector.read(of_bias) + vector.fresh(plain));
    });
  });
}

}  // namespace cupyops
