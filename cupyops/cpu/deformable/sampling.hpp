// Multilinear sampling of a block of channels, and its derivatives.
//
// Images are channels-last, `width` channels to a pixel, and end with one extra pixel. Corners
// outside the image point there: it reads as zero, and what is added to it is thrown away.
#pragma once

#include "simd/vector.hpp"

namespace cupyops {

// One tap of a deformable convolution, for a run of output pixels. Axes are in array order.
struct Tap {
  Index rank, pixels;
  Index size[3];
  const int* position[3];   // of each pixel's window, readable up to a whole vector
  Index shift[3];           // of the tap within the window
  Index offset_pitch;       // between the offset's axes
  unsigned differentiated;  // one bit per axis
};

// The cells in which a vector of consecutive output pixels take their samples.
template <class T, int Rank>
struct Cells {
  static constexpr int lanes = kLanes<T>, corners = 1 << Rank;
  using Ints = Vector<int, lanes>;
  using Unsigneds = Vector<unsigned, lanes>;
  Vector<T> low[Rank], high[Rank];  // each axis's two interpolation weights
  Vector<T> mask;
  unsigned pixel[corners][lanes];

  static constexpr bool is_high(int corner, int axis) { return corner >> (Rank - 1 - axis) & 1; }

  INLINE Cells(const Tap& tap, Index first, const T* offset, const T* masks) {
    const Index count = tap.pixels - first;
    const Vector<T> far = splat(T(1 << 30)), one = splat(T(1));
    Unsigneds cell[Rank];
    unsigned outside = 1;
    UNROLL for (int axis = 0; axis < Rank; ++axis) {
      // Beyond `far` every sample is outside. A NaN goes there too, but stays in the weights.
      Vector<T> shift = load_up_to(offset + axis * tap.offset_pitch + first, count);
      prefetch(offset, axis * tap.offset_pitch + first + tap.pixels);  // for the next tile
      shift = shift > far ? far : shift;
      shift = shift < -far ? -far : shift;
      Vector<T> whole = shift == shift ? shift : far;
      whole = __builtin_convertvector(__builtin_convertvector(whole, Ints), Vector<T>);
      whole -= keep<T>(whole > shift, one);
      cell[axis] = (Unsigneds)(load<int, lanes>(tap.position[axis] + first) + int(tap.shift[axis]) +
                               __builtin_convertvector(whole, Ints));
      const bool differentiated = tap.differentiated >> axis & 1;
      high[axis] = differentiated ? one : shift - whole;
      low[axis] = differentiated ? -one : one - high[axis];
      outside *= tap.size[axis];
    }
    if (masks) prefetch(masks, first + tap.pixels);
    mask = masks ? load_up_to(masks + first, count) : one;
    UNROLL for (int corner = 0; corner < corners; ++corner) {
      Unsigneds flat = {};
      Ints inside = ~Ints{};
      UNROLL for (int axis = 0; axis < Rank; ++axis) {
        const unsigned size = tap.size[axis], up = is_high(corner, axis);
        inside &= cell[axis] + up < size;
        flat = flat * size + cell[axis] + up;
      }
      store(pixel[corner], inside ? flat : outside - Unsigneds{});
    }
  }

  // A corner's weight without the mask, differentiated along one more axis if one is given.
  INLINE Vector<T> weight(int corner, int along = -1) const {
    Vector<T> product = splat(T(1));
    UNROLL for (int axis = 0; axis < Rank; ++axis) {
      const bool up = is_high(corner, axis);
      product *= axis == along ? splat(T(up ? 1 : -1)) : up ? high[axis] : low[axis];
    }
    return product;
  }

  INLINE void masked_weights(T (*to)[lanes]) const {
    UNROLL for (int corner = 0; corner < corners; ++corner)
        store(to[corner], weight(corner) * mask);
  }
};

template <class Body>
INLINE void with_rank_and_width(Index rank, Index width, Body body) {
  with_width(width, [&](auto width) INLINED {
    rank == 2 ? body(std::integral_constant<int, 2>{}, width)
              : body(std::integral_constant<int, 3>{}, width);
  });
}

template <class T, int Rank, int Width>
void sample_pixels(const Tap tap, const T* offset, const T* mask, const T* x, T* samples,
                   Index pitch) {
  constexpr int lanes = kLanes<T>, corners = 1 << Rank;
  for (Index first = 0; first < tap.pixels; first += lanes) {
    const Cells<T, Rank> cells(tap, first, offset, mask);
    T weight[corners][lanes];
    cells.masked_weights(weight);
    for (Index j = 0; j < min(lanes, tap.pixels - first); ++j) {
      Channels<T, Width> sum = {};
      UNROLL for (int corner = 0; corner < corners; ++corner) {
        sum.add(weight[corner][j], sum.at(x + Index(cells.pixel[corner][j]) * Width));
      }
      sum.write(samples + (first + j) * pitch);
    }
  }
}

// Writes one tap's masked sample for each output pixel. `mask` may be null.
template <class T>
void sample(const Tap& tap, Index width, const T* offset, const T* mask, const T* x, T* samples,
            Index pitch) {
  with_rank_and_width(tap.rank, width, [&](auto rank, auto width) {
    sample_pixels<T, rank, width>(tap, offset, mask, x, samples, pitch);
  });
}

template <class T, int Rank, int Width>
INLINE void add_input_grads(const Cells<T, Rank>& cells, Index count, const T* gsamples,
                            Index pitch, T* gx) {
  T weight[1 << Rank][kLanes<T>];
  cells.masked_weights(weight);
  for (Index j = 0; j < count; ++j) {
    const auto g = Channels<T, Width>::at(gsamples + j * pitch);
    UNROLL for (int corner = 0; corner < 1 << Rank; ++corner) {
      g.add_to(gx + Index(cells.pixel[corner][j]) * Width, weight[corner][j]);
    }
  }
}

// For each lane, the dot product over channels of its sample's gradient and one of its corners.
template <class T, int Width>
INLINE Vector<T> corner_dots(const unsigned* pixel, Index count, const T* x, const T* gsamples,
                             Index pitch) {
  using Block = Channels<T, Width>;
  Vector<T> products[kLanes<T>];
  UNROLL for (int j = 0; j < kLanes<T>; ++j) {
    const Block g = Block::at(gsamples + min(j, count - 1) * pitch);
    const Block v = Block::at(x + Index(pixel[j]) * Width);
    typename Block::Part sum = g.part[0] * v.part[0];
    UNROLL for (int i = 1; i < Block::kCount; ++i) sum += g.part[i] * v.part[i];
    if constexpr (Block::kLength == kLanes<T>) {
      products[j] = sum;
    } else {
      products[j] = Vector<T>{};
      UNROLL for (int c = 0; c < Width; ++c) products[j][c] = sum[c];
    }
  }
  return sum_each<T, kLanes<T>>(products);
}

template <class T, int Rank, int Width>
void sample_pixel_grads(const Tap tap, const T* offset, const T* mask, const T* x,
                        const T* gsamples, Index pitch, T* gx, T* goffset, T* gmask) {
  constexpr int lanes = kLanes<T>, corners = 1 << Rank;
  for (Index first = 0; first < tap.pixels; first += lanes, gsamples += lanes * pitch) {
    const Cells<T, Rank> cells(tap, first, offset, mask);
    const Index count = min(lanes, tap.pixels - first);
    if (gx) add_input_grads<T, Rank, Width>(cells, count, gsamples, pitch, gx);
    if (!goffset && !gmask) continue;

    Vector<T> dots[corners];
    _Pragma("GCC unroll 1") for (int corner = 0; corner < corners; ++corner) {
      dots[corner] = corner_dots<T, Width>(cells.pixel[corner], count, x, gsamples, pitch);
    }
    const auto add_grad = [&](T* to, int along, Vector<T> scale) INLINED {
      Vector<T> sum = {};
      UNROLL for (int corner = 0; corner < corners; ++corner) {
        sum += cells.weight(corner, along) * dots[corner];
      }
      prefetch(to, first + tap.pixels);
      store_up_to(to + first, load_up_to(to + first, count) + sum * scale, count);
    };
    if (gmask) add_grad(gmask, -1, splat(T(1)));
    UNROLL for (int axis = 0; axis < Rank; ++axis) {
      if (goffset && !(tap.differentiated >> axis & 1)) {
        add_grad(goffset + axis * tap.offset_pitch, axis, cells.mask);
      }
    }
  }
}

// Adds the gradients of `sample` to those of gx, goffset and gmask that are not null.
template <class T>
void sample_grads(const Tap& tap, Index width, const T* offset, const T* mask, const T* x,
                  const T* gsamples, Index pitch, T* gx, T* goffset, T* gmask) {
  with_rank_and_width(tap.rank, width, [&](auto rank, auto width) {
    sample_pixel_grads<T, rank, width>(tap, offset, mask, x, gsamples, pitch, gx, goffset, gmask);
  });
}

}  // namespace cupyops
