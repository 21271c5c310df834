// Interpolation at positions that are data, for deformable convolution, grids and attention.
//
// Positions are worked on a vector at a time: `Cells` holds each one's taps along every axis. A
// corner is one choice of a tap per axis. `Corners` lists their pixels and weights, for loops that
// then take one sample at a time, with vectors across its channels.
#pragma once

#include "vector.hpp"

namespace cupyops {

// One pixel's number, or one place along an axis, for each lane of a vector of T.
template <class T>
using Places = Vector<int, kLanes<T>>;
template <class T>
using UnsignedPlaces = Vector<unsigned, kLanes<T>>;

constexpr unsigned kOutside = ~0u;  // the number of every pixel beyond the image
constexpr int kFarthest = 1 << 30;  // no position beyond this lies in an image

// Converts whole numbers, or the result of a comparison.
template <class T, class V>
INLINE Places<T> as_places(V v) {
  return __builtin_convertvector(v, Places<T>);
}

// The cell of a position within kFarthest.
template <class T>
INLINE Vector<T> floor(Vector<T> position) {
  const auto whole = __builtin_convertvector(as_places<T>(position), Vector<T>);
  return whole - keep<T>(whole > position, splat(T(1)));
}

// Keys's cubic with a = -0.75, as each tap's polynomial in the fraction, and its derivatives.
template <class T>
struct KeysCubic {
  static constexpr T a = -0.75;
  T coefficients[5][4][4] = {
      {{0, a, -2 * a, a}, {1, 0, -a - 3, a + 2}, {0, -a, 2 * a + 3, -a - 2}, {0, 0, a, -a}}};

  constexpr KeysCubic() {
    for (int order = 1; order < 4; ++order) {
      for (int tap = 0; tap < 4; ++tap) {
        for (int power = 1; power < 4; ++power) {
          coefficients[order][tap][power - 1] = power * coefficients[order - 1][tap][power];
        }
      }
    }
  }
};

// The weight of one of 1, 2 or 4 taps, differentiated `order` times. It is NaN if the fraction is.
template <class T, int Taps>
INLINE Vector<T> tap_weight(int tap, Vector<T> fraction, int order) {
  if constexpr (Taps == 4) {
    static constexpr KeysCubic<T> cubic;
    const T* c = cubic.coefficients[order][tap];
    return ((c[3] * fraction + c[2]) * fraction + c[1]) * fraction + c[0];
  } else if (order + 1 < Taps) {
    return tap ? fraction : 1 - fraction;
  } else {
    return 0 * fraction + T(order == Taps ? 0 : tap + 1 == Taps ? 1 : -1);
  }
}

template <class T, int Taps>
struct AxisTaps {
  unsigned size;
  UnsignedPlaces<T> place[Taps];  // outside the image, unless it is below `size`
  Vector<T> weight[Taps];
  Vector<T> slope[Taps];  // the weight's derivative

  INLINE void weigh(Vector<T> fraction, int order) {
    UNROLL for (int tap = 0; tap < Taps; ++tap) {
      weight[tap] = tap_weight<T, Taps>(tap, fraction, order);
      slope[tap] = tap_weight<T, Taps>(tap, fraction, order + 1);
    }
  }
};

template <class T, int Rank, int Taps>
struct Cells {
  static constexpr int corners = Taps * Taps * (Rank == 3 ? Taps : 1);
  AxisTaps<T, Taps> axes[Rank];  // in array order

  static constexpr int tap_of(int corner, int axis) {
    return corner >> Taps / 2 * (Rank - 1 - axis) & (Taps - 1);
  }

  // A corner's pixel, in an image whose numbers start at `first`.
  INLINE UnsignedPlaces<T> pixel(int corner, unsigned first = 0) const {
    UnsignedPlaces<T> flat = {}, outside = {};
    UNROLL for (int axis = 0; axis < Rank; ++axis) {
      const auto place = axes[axis].place[tap_of(corner, axis)];
      outside |= (UnsignedPlaces<T>)(place >= axes[axis].size);
      flat = flat * axes[axis].size + place;
    }
    return (first + flat) | outside;
  }

  // A corner's weight, differentiated along one more axis if one is given.
  INLINE Vector<T> weight(int corner, int along = -1) const {
    Vector<T> product = splat(T(1));
    UNROLL for (int axis = 0; axis < Rank; ++axis) {
      const int tap = tap_of(corner, axis);
      product *= axis == along ? axes[axis].slope[tap] : axes[axis].weight[tap];
    }
    return product;
  }
};

// A sample has one corner, or a multiple of four.
template <class Visit>
INLINE void for_each_of(Span corners, Visit visit) {
  if (corners.count == 1) return visit(corners.start);
  for (Index first = 0; first < corners.count; first += 4) {
    UNROLL for (int i = 0; i < 4; ++i) visit(corners.start + first + i);
  }
}

// Up to Most corners for each of a vector of samples. `at(corner, lane)` points to channels.
template <class T, int Most, int Lanes = kLanes<T>>
struct alignas(64) Corners {
  unsigned pixel[Most][Lanes];
  T weight[Most][Lanes];

  // An `at` for an array that has Width channels in each pixel, and has every listed one.
  template <int Width, class Element>
  INLINE auto within(Element* first) const {
    return [=](Index corner, Index lane)
               INLINED { return first + Index(pixel[corner][lane]) * Width; };
  }

  // One sample.
  template <int Width, class At>
  INLINE Channels<T, Width> blend(Index lane, Span corners, At at) const {
    Channels<T, Width> sum;
    for (auto& part : sum.part)
      part = -typename Channels<T, Width>::Part{};  // or a lone -0 would lose its sign
    for_each_of(corners, [&](Index corner)
                             INLINED { sum.add(weight[corner][lane], sum.at(at(corner, lane))); });
    return sum;
  }

  // Adds one sample's gradient to those of its corners.
  template <int Width, class At>
  INLINE void spread(Index lane, Span corners, const Channels<T, Width>& g, At at) const {
    for_each_of(corners,
                [&](Index corner) INLINED { g.add_to(at(corner, lane), weight[corner][lane]); });
  }

  // For each of `count` samples, the dot product over channels of its gradient and one corner.
  template <int Width, class At>
  INLINE Vector<T> dots(Index corner, Index count, const T* gsamples, Index pitch, At at) const {
    using Block = Channels<T, Width>;
    Vector<T> products[Lanes];
    UNROLL for (int lane = 0; lane < Lanes; ++lane) {
      const Block g = Block::at(gsamples + min(lane, count - 1) * pitch);
      const Block v = Block::at(at(corner, lane));
      typename Block::Part sum = g.part[0] * v.part[0];
      UNROLL for (int i = 1; i < Block::kCount; ++i) sum += g.part[i] * v.part[i];
      if constexpr (Block::kLength == Lanes) {
        products[lane] = sum;
      } else {
        products[lane] = Vector<T>{};
        UNROLL for (int c = 0; c < Width; ++c) products[lane][c] = sum[c];
      }
    }
    return sum_each<T, Lanes>(products);
  }
};

}  // namespace cupyops
