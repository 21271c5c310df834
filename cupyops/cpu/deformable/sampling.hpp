// One tap's samples of a block of channels, and their gradients.
//
// Images are channels-last, `width` channels to a pixel, and end with one extra pixel. Corners
// outside the image point there: it reads as zero, and what is added to it is thrown away.
#pragma once

#include "simd/sampler.hpp"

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

// Where a vector of consecutive output pixels take their samples. Weights in `list` are masked.
template <class T, int Rank>
struct TapCells : Cells<T, Rank, 2> {
  Vector<T> mask;
  Corners<T, 1 << Rank> list;

  INLINE TapCells(const Tap& tap, Index first, const T* offset, const T* masks) {
    const Index count = tap.pixels - first;
    const Vector<T> far = splat(T(kFarthest));
    unsigned extra = 1;
    UNROLL for (int axis = 0; axis < Rank; ++axis) {
      // A NaN goes far outside too, but stays in the weights.
      Vector<T> shift = load_up_to(offset + axis * tap.offset_pitch + first, count);
      prefetch(offset, axis * tap.offset_pitch + first + tap.pixels);  // for the next tile
      shift = shift > far ? far : shift;
      shift = shift < -far ? -far : shift;
      const Vector<T> whole = floor<T>(shift == shift ? shift : far);
      const auto window = load<int, kLanes<T>>(tap.position[axis] + first);
      AxisTaps<T, 2>& taps = this->axes[axis];
      taps.size = tap.size[axis];
      taps.place[0] = (UnsignedPlaces<T>)(window + int(tap.shift[axis]) + as_places<T>(whole));
      taps.place[1] = taps.place[0] + 1;
      taps.weigh(shift - whole, tap.differentiated >> axis & 1);
      extra *= taps.size;
    }
    if (masks) prefetch(masks, first + tap.pixels);
    mask = masks ? load_up_to(masks + first, count) : splat(T(1));
    UNROLL for (int corner = 0; corner < 1 << Rank; ++corner) {
      store(list.pixel[corner], lesser(this->pixel(corner), extra));
      store(list.weight[corner], this->weight(corner) * mask);
    }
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
  for (Index first = 0; first < tap.pixels; first += kLanes<T>) {
    const TapCells<T, Rank> cells(tap, first, offset, mask);
    for (Index j = 0; j < min(kLanes<T>, tap.pixels - first); ++j) {
      cells.list.template blend<Width>(j, {0, cells.corners}, cells.list.template within<Width>(x))
          .write(samples + (first + j) * pitch);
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
void sample_pixel_grads(const Tap tap, const T* offset, const T* mask, const T* x,
                        const T* gsamples, Index pitch, T* gx, T* goffset, T* gmask) {
  constexpr int lanes = kLanes<T>, corners = 1 << Rank;
  for (Index first = 0; first < tap.pixels; first += lanes, gsamples += lanes * pitch) {
    const TapCells<T, Rank> cells(tap, first, offset, mask);
    const Index count = min(lanes, tap.pixels - first);
    for (Index j = 0; j < (gx ? count : 0); ++j) {
      const auto g = Channels<T, Width>::at(gsamples + j * pitch);
      cells.list.spread(j, {0, corners}, g, cells.list.template within<Width>(gx));
    }
    if (!goffset && !gmask) continue;

    Vector<T> dots[corners];
    _Pragma("GCC unroll 1") for (int corner = 0; corner < corners; ++corner) {
      dots[corner] = cells.list.template dots<Width>(corner, count, gsamples, pitch,
                                                     cells.list.template within<Width>(x));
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
