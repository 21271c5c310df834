// Queries of a grid whose taps all lie inside the image. No edge matters to them, and they need no
// list of their corners: only the first, and a fraction for each axis.
//
// The arithmetic is that of `locate`, so which way a query goes changes no bit.
#pragma once

#include "planes.hpp"

namespace cupyops {

constexpr int kRowsAhead = 4;

// A compiler that could see this would drop it, and then fuse other products than the lists' loop.
template <class T>
constexpr T kEmptySum = -T(0);

// For each vector of a tile, whether it is whole and in the interior.
template <class T>
using Inner = bool[kLongestTile / kLanes<T>];

// Whether enough of an image's vectors are clear of its edges to be worth looking for.
template <class T>
INLINE bool has_interior(const Sampling& how) {
  bool roomy = how.levels->rulers[0].size >= 3 * kLanes<T>;
  for (Index i = 0; i < how.rank; ++i) {
    roomy &= how.levels->rulers[i].size > how.taps && how.orders[i] == 0;
  }
  return roomy;
}

// Finds the first corner of each query, and its fractions. Only those of `inner` vectors hold.
template <class T, int Rank, int Taps>
INLINE void locate_interior(const Level& level, const Queries<T>& queries, Inner<T>& inner,
                            int* starts, Vector<T> (*fractions)[Rank]) {
  constexpr int count = max(Taps, 2);  // the nearest is one of two
  for (Index v = 0; v < queries.count / kLanes<T>; ++v) {
    UnsignedPlaces<T> start = {};
    Places<T> outside = {};
    UNROLL for (int i = Rank - 1; i >= 0; --i) {
      const Ruler ruler = level.rulers[i];
      const Split<T> at =
          split<T, Taps>(ruler, load(queries.positions + i * queries.pitch + v * kLanes<T>));
      Places<T> place = at.cell - (count / 2 - 1);
      outside |= (UnsignedPlaces<T>)place > unsigned(ruler.size - count);
      if constexpr (Taps == 1) place += next_is_nearer<T>(at.fraction, place) & 1;
      start = start * unsigned(ruler.size) + (UnsignedPlaces<T>)place;
      if constexpr (Taps > 1) fractions[v][i] = at.fraction;
    }
    inner[v] = !any(outside);
    if (inner[v]) queries.ahead->fetch(1);
    store(starts + v * kLanes<T>, (Places<T>)start);
  }
}

template <class T, int Rank, int Taps>
void sample_interior(const Level& level, const Queries<T>& queries, const Planes& x, T* y,
                     Index y_pitch, Inner<T>& inner) {
  constexpr int lanes = kLanes<T>, rows = Cells<T, Rank, Taps>::corners / Taps;
  alignas(64) int starts[kLongestTile];
  Vector<T> fractions[kLongestTile / lanes][Rank];
  locate_interior<T, Rank, Taps>(level, queries, inner, starts, fractions);
  const Index width = level.rulers[0].size, slice = width * level.rulers[1].size;
  // However a smooth grid turns the image, its next rows tend to read further down.
  const Index lead = (Rank - 2) * (Taps - 1) * slice + (Taps + kRowsAhead) * width;
  for (Index c = 0; c < x.count; ++c) {
    const T* plane = x.plane<T>(c);
    for (Index v = 0; v < queries.count / lanes; ++v) {
      if (!inner[v]) continue;
      Cells<T, Rank, Taps> cells;
      UNROLL for (int i = 0; i < Rank; ++i) {
        cells.axes[Rank - 1 - i].weigh(Taps > 1 ? fractions[v][i] : Vector<T>{}, 0);
      }
      prefetch(plane, starts[v * lanes] + lead);
      Vector<T> sum = splat(*opaque(&kEmptySum<T>));
      UNROLL for (int row = 0; row < rows; ++row) {
        Vector<T> values[Taps];
        read_runs<T, Taps>(opaque(plane + row / Taps * slice + row % Taps * width),
                           starts + v * lanes, values);
        UNROLL for (int tap = 0; tap < Taps; ++tap) {
          const int corner = row * Taps + tap;
          Integers<T> weighs = ~Integers<T>{};
          UNROLL for (int axis = 0; axis < Rank; ++axis) {
            weighs &= cells.axes[axis].weight[cells.tap_of(corner, axis)] != 0;
          }
          sum += cells.weight(corner) * keep<T>(weighs, values[tap]);
        }
      }
      store(y + c * y_pitch + v * lanes, sum);
    }
  }
}

// Calls `visit(first, some)` for each run of queries that are not inner.
template <class T, class Visit>
INLINE void for_each_outer(const Queries<T>& queries, const Inner<T>& inner, Visit visit) {
  for (Index first = 0, end; first < queries.count; first = end + kLanes<T>) {
    for (end = first; end < queries.count && !inner[end / kLanes<T>];) end += kLanes<T>;
    Queries<T> some = queries;
    some.positions += first, some.count = min(end, queries.count) - first;
    if (some.count) visit(first, some);
  }
}

// Writes the pixel that each query of a grid takes, or kOutside, up to a whole vector.
template <class T>
void nearest_pixels(const Sampling& how, const Queries<T>& queries, unsigned* pixels) {
  Inner<T> inner = {};
  if (has_interior<T>(how)) {
    with_constant<2>(how.rank - 1, [&](auto outer) INLINED {
      locate_interior<T, outer + 1, 1>(*how.levels, queries, inner, (int*)pixels, nullptr);
    });
  }
  for_each_outer(queries, inner, [&](Index first, const Queries<T>& some) {
    for_each_batch<T>(how, some, 1, nullptr, [&](const Batch<T>& batch) {
      batch.for_each([&](Group group) INLINED {
        std::memcpy(pixels + first + group.first, batch.pixel[group.corners.start],
                    sizeof batch.pixel[0]);
      });
    });
  });
}

}  // namespace cupyops
