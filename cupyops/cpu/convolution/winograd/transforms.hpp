// The transforms of Winograd's F(4x4, 3x3), at the points 0, ±5/8, ±3/2 and infinity.
//
// Lanes are channels. A transformed tile has 36 points, each `point_pitch` from the last. Channel
// counts are rounded up to whole vectors, for which the buffers must have room.
#pragma once

#include "convolution/epilogue.hpp"
#include "simd/vector.hpp"

namespace cupyops {

// These round four times less than the textbook's 1 and 2, and their powers are still exact.
constexpr double kNear = 0.625, kFar = 1.5;
constexpr double kNear2 = kNear * kNear, kFar2 = kFar * kFar;

// Applies a transform of From values to To values down the columns of a square, then along its
// rows, and writes each row.
template <class T, int From, int To, class Read, class Transform, class Write>
INLINE void transform_square(Read read, Transform transform, Write write) {
  Vector<T> half[To][From], in[From], out[To];
  UNROLL for (int j = 0; j < From; ++j) {
    UNROLL for (int i = 0; i < From; ++i) in[i] = read(i, j);
    transform(in, out);
    UNROLL for (int i = 0; i < To; ++i) half[i][j] = out[i];
  }
  UNROLL for (int i = 0; i < To; ++i) {
    transform(half[i], out);
    write(i, out);
  }
}

// Transforms one 3x3 filter per channel. A negative `tap_pitch` flips it.
template <class T>
void transform_filters(Index channels, const T* from, Index tap_pitch, T* to, Index point_pitch) {
  for (Index c = 0; c < channels; c += kLanes<T>) {
    transform_square<T, 3, 6>(
        [&](int i, int j) INLINED { return load(from + (3 * i + j) * tap_pitch + c); },
        [](const Vector<T>* g, Vector<T>* u) INLINED {
          constexpr double near_scale = 1 / (2 * kNear2 * (kNear2 - kFar2));
          constexpr double far_scale = 1 / (2 * kFar2 * (kFar2 - kNear2));
          const Vector<T> near = g[0] * T(near_scale) + g[2] * T(near_scale * kNear2);
          const Vector<T> far = g[0] * T(far_scale) + g[2] * T(far_scale * kFar2);
          u[0] = g[0] * T(1 / (kNear2 * kFar2));
          u[1] = near + g[1] * T(near_scale * kNear);
          u[2] = near - g[1] * T(near_scale * kNear);
          u[3] = far + g[1] * T(far_scale * kFar);
          u[4] = far - g[1] * T(far_scale * kFar);
          u[5] = g[2];
        },
        [&](int i, const Vector<T>* row) INLINED {
          UNROLL for (int j = 0; j < 6; ++j) store(to + (6 * i + j) * point_pitch + c, row[j]);
        });
  }
}

// The pixels of a strip of tiles: (i, j) is at origin + i * row_pitch + j * pixel_pitch. Only those
// in `rows` and `columns` exist.
struct StripPixels {
  Index origin, pixel_pitch, row_pitch;
  Span rows, columns;
};

// Calls `body` with a test of whether a pixel of one square tile exists, which costs nothing where
// they all do.
template <int Size, class Body>
INLINE void with_edges(const StripPixels& pixels, Index tile, Body body) {
  const unsigned rows = bits_within<Size>(pixels.rows);
  const unsigned columns =
      bits_within<Size>({pixels.columns.start - 4 * tile, pixels.columns.count});
  if ((rows & columns) == (1u << Size) - 1) return body([](int, int) INLINED { return true; });
  body([=](int i, int j) INLINED { return rows >> i & columns >> j & 1; });
}

// Transforms a strip of overlapping 6x6 tiles, from six rows of 4 * tiles + 2 pixels.
template <class T>
void transform_inputs(Index tiles, Index channels, const T* from, const StripPixels& pixels, T* to,
                      Index tile_pitch, Index point_pitch) {
  const Index pixel_pitch = pixels.pixel_pitch, row_pitch = pixels.row_pitch;
  for (Index t = 0; t < tiles; ++t) {
    with_edges<6>(pixels, t, [&](auto exists) INLINED {
      for (Index c = 0; c < channels; c += kLanes<T>) {
        const Index first = pixels.origin + 4 * t * pixel_pitch + c;
        T* out = to + t * tile_pitch + c;
        transform_square<T, 6, 6>(
            [&](int i, int j) INLINED {
              return exists(i, j) ? load(from + (first + i * row_pitch + j * pixel_pitch))
                                  : Vector<T>{};
            },
            [](const Vector<T>* d, Vector<T>* v) INLINED {
              const Vector<T> near_even = d[4] - T(kFar2) * d[2], near_odd = d[3] - T(kFar2) * d[1];
              const Vector<T> far_even = d[4] - T(kNear2) * d[2], far_odd = d[3] - T(kNear2) * d[1];
              v[0] = near_even - T(kNear2) * (d[2] - T(kFar2) * d[0]);
              v[1] = near_even + T(kNear) * near_odd;
              v[2] = near_even - T(kNear) * near_odd;
              v[3] = far_even + T(kFar) * far_odd;
              v[4] = far_even - T(kFar) * far_odd;
              v[5] = (d[5] - T(kFar2) * d[3]) - T(kNear2) * near_odd;
            },
            [&](int, const Vector<T>* row) INLINED {
              UNROLL for (int j = 0; j < 6; ++j) store(out, row[j]), out += point_pitch;
            });
      }
    });
  }
}

// Transforms a strip of tiles back, into four rows of 4 * tiles pixels. An activation that is no
// rectifier is left.
template <class T>
void transform_outputs(Index tiles, Index channels, const T* from, Index tile_pitch,
                       Index point_pitch, const Epilogue<T>& epilogue, T* to,
                       const StripPixels& pixels) {
  const Epilogue<T> last = epilogue;
  const Index pixel_pitch = pixels.pixel_pitch, row_pitch = pixels.row_pitch;
  for (Index t = 0; t < tiles; ++t) {
    with_edges<4>(pixels, t, [&](auto exists) INLINED {
      for (Index c = 0; c < channels; c += kLanes<T>) {
        const T* in = from + t * tile_pitch + c;
        const Vector<T> shift = last.bias ? load_up_to(last.bias + c, channels - c) : Vector<T>{};
        transform_square<T, 6, 4>(
            [&](int i, int j) INLINED { return load(in + (6 * i + j) * point_pitch); },
            [](const Vector<T>* m, Vector<T>* y) INLINED {
              const Vector<T> near_even = m[1] + m[2], near_odd = m[1] - m[2];
              const Vector<T> far_even = m[3] + m[4], far_odd = m[3] - m[4];
              y[0] = m[0] + near_even + far_even;
              y[1] = T(kNear) * near_odd + T(kFar) * far_odd;
              y[2] = T(kNear2) * near_even + T(kFar2) * far_even;
              y[3] = m[5] + T(kNear2 * kNear) * near_odd + T(kFar2 * kFar) * far_odd;
            },
            [&](int i, Vector<T>* row) INLINED {
              const Index first = pixels.origin + i * row_pitch + 4 * t * pixel_pitch + c;
              UNROLL for (int j = 0; j < 4; ++j) row[j] += shift;
              if (last.residual) {
                UNROLL for (int j = 0; j < 4; ++j) {
                  if (exists(i, j)) row[j] += load(last.residual + first + j * pixel_pitch);
                }
              }
              rectify<T, 4>(last.activation, row);
              UNROLL for (int j = 0; j < 4; ++j) {
                if (exists(i, j)) store(to + first + j * pixel_pitch, row[j]);
              }
            });
      }
    });
  }
}

}  // namespace cupyops
