// From coordinates to taps along one axis, by the rules in core/sampling.py.
#pragma once

#include <cmath>

#include "simd/sampler.hpp"

namespace cupyops {

enum Edge { kZeros, kBorder, kMirrorAtCentres, kMirrorAtSides, kWrap };

struct Ruler {
  Index size;
  double scale, shift;
};

// a * b + c, where a float32 product is not rounded.
template <class T>
INLINE Vector<T> fused(Vector<T> a, T b, Vector<T> c) {
#if (defined(__FMA__) || defined(__aarch64__)) && !defined(FOR_TESTING)
  return a * b + c;  // which the build has the compiler contract
#else
  using Wide = Vector<double, kLanes<T> >;
  const Wide sum = __builtin_convertvector(a, Wide) * double(b) + __builtin_convertvector(c, Wide);
  return __builtin_convertvector(sum, Vector<T>);
#endif
}

// A vector of positions, each as a cell and a fraction.
template <class T>
struct Split {
  Places<T> cell;
  Vector<T> fraction;
};

// A NaN lies far away.
template <class T, int Taps>
INLINE Split<T> split(const Ruler& ruler, Vector<T> coordinate) {
  const T scale = ruler.scale, shift = ruler.shift;
  const Vector<T> exact = fused<T>(coordinate, scale, splat(shift)), far = splat(T(kFarthest));
  const Vector<T> position = exact < far ? (exact > -far ? exact : -far) : far;
  const Vector<T> whole = floor<T>(position);
  Split<T> at = {as_places<T>(whole), position - whole};
  if constexpr (Taps > 1) {
    at.fraction = keep<T>(position != whole, fused<T>(coordinate, scale, shift - whole));
  }
  return at;
}

// Whether the pixel after a cell's own is the nearest. A tie goes to the even one.
template <class T>
INLINE Places<T> next_is_nearer(Vector<T> fraction, Places<T> own) {
  return as_places<T>(fraction > T(0.5)) | (as_places<T>(fraction == T(0.5)) & own & 1);
}

// Floats hold whole numbers up to here with digits to spare, as `wrapped` needs.
constexpr int kWrappable = 1 << 20;

// Brings the positions beyond kWrappable back by whole periods. No infinity has a remainder.
template <class T>
__attribute__((noinline)) Split<T> brought_near(Split<T> at, Vector<T> coordinate, Ruler ruler,
                                                int period) {
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (at.cell[lane] > -kWrappable && at.cell[lane] < kWrappable) continue;
    // A scale is a multiple of a half. Reducing the coordinate first keeps the product finite.
    const double near = std::fmod(double(coordinate[lane]), 2.0 * period);
    const double position = std::fmod(near * ruler.scale + ruler.shift, period);
    const double whole = std::floor(position);
    at.cell[lane] = position == position ? int(whole) : 0;
    at.fraction[lane] = position - whole;
  }
  return at;
}

// The remainder, from zero up, of a cell within kWrappable or within about a period.
template <class T>
INLINE Places<T> wrapped(Places<T> cell, int period) {
  const auto turns = as_places<T>(__builtin_convertvector(cell, Vector<T>) * (T(1) / period));
  cell -= turns * period;
  cell += (cell < 0) & period;
  return cell - ((cell >= period) & period);
}

// Lists the places of Count consecutive taps round each cell, under an edge that repeats.
template <class T, int Count>
INLINE void repeat_taps(Split<T>& at, Vector<T> coordinate, const Ruler& ruler, Edge edge,
                        Places<T>* places) {
  const int size = ruler.size, last = edge == kMirrorAtCentres ? 2 * size - 2 : 2 * size - 1;
  const int period = edge == kWrap ? size : edge == kMirrorAtSides ? 2 * size : max(last, 1);
  if (any((at.cell <= -kWrappable) | (at.cell >= kWrappable))) {
    at = brought_near(at, coordinate, ruler, period);
  }
  Places<T> place = wrapped<T>(at.cell - (Count / 2 - 1), period);
  UNROLL for (int tap = 0; tap < Count; ++tap) {
    places[tap] = place < size ? place : last - place;
    place = (place + 1) & (place + 1 < period);
  }
}

// The same under kBorder. Gives the lanes that have no slope.
template <class T, int Count>
INLINE Integers<T> clamp_taps(Split<T>& at, int size, Places<T>* places) {
  constexpr int reach = Count / 2 - 1;
  UNROLL for (int tap = 0; tap < Count; ++tap) {
    places[tap] = lesser(greater(at.cell + (tap - reach), 0), size - 1);
  }
  const auto flat = __builtin_convertvector(places[0] == places[Count - 1], Integers<T>);
  at.fraction = flat ? 0 * at.fraction : at.fraction;
  if constexpr (Count > 2) return flat;
  return flat | ((at.fraction == 0) & __builtin_convertvector(at.cell == 0, Integers<T>));
}

// The taps of a vector of coordinates, with weights that are differentiated `order` times in them.
template <class T, int Taps>
INLINE AxisTaps<T, Taps> taps_along(const Ruler& ruler, Edge edge, int order,
                                    Vector<T> coordinate) {
  Split<T> at = split<T, Taps>(ruler, coordinate);
  at.fraction = coordinate == coordinate ? at.fraction : coordinate;

  constexpr int count = max(Taps, 2);  // the nearest is one of two
  Places<T> places[count];
  Vector<T> gain = splat(T(ruler.scale));
  if (edge == kZeros) {
    UNROLL for (int tap = 0; tap < count; ++tap) places[tap] = at.cell + (tap + 1 - count / 2);
  } else if (edge == kBorder) {
    gain = keep<T>(~clamp_taps<T, count>(at, ruler.size, places), gain);
  } else {
    repeat_taps<T, count>(at, coordinate, ruler, edge, places);
  }
  if constexpr (Taps == 1) {
    places[0] = next_is_nearer<T>(at.fraction, places[0]) ? places[1] : places[0];
  }

  AxisTaps<T, Taps> taps;
  taps.size = ruler.size;
  taps.weigh(at.fraction, order);
  const auto undefined = as_places<T>(at.fraction != at.fraction);
  Vector<T> power = splat(T(1));
  for (int i = 0; i < order; ++i) power *= gain;
  UNROLL for (int tap = 0; tap < Taps; ++tap) {
    taps.place[tap] = (UnsignedPlaces<T>)(places[tap] | undefined);
    taps.weight[tap] *= power;
    taps.slope[tap] *= power * gain;
  }
  return taps;
}

}  // namespace cupyops
