// From a tile of queries to the corners of their samples. Only this step knows the rank, the taps
// and the edge: the loops that read and add pixels work from its lists.
#pragma once

#include "rulers.hpp"
#include "simd/ahead.hpp"

namespace cupyops {

// One image of those that a query samples.
struct Level {
  Ruler rulers[3];  // x first
  Span pixels;      // among those of all levels
};

struct Sampling {
  Index rank, taps, corners;
  Edge edge;
  int orders[3];  // x first
  const Level* levels;
  Index points;  // of one query in one level
};

constexpr int kLongestTile = 256;

// A tile of queries, with a plane for each level, point and coordinate. A term is a point of a
// level, and `weights`, if there are any, has a plane for each.
template <class T>
struct Queries {
  Index count, pitch;
  Span levels;
  const T *positions, *weights;
  Ahead* ahead;  // whose work is counted in terms of whole vectors

  INLINE Vector<T> coordinate(Index plane, Index first) const {
    return load_up_to(positions + plane * pitch + first, count - first);
  }
  INLINE Vector<T> weight(Index term, Index first) const {
    return weights ? load_up_to(weights + term * pitch + first, count - first) : splat(T(1));
  }
};

constexpr int kMostCorners = 64;

template <class T>
using CornerList = Corners<T, kMostCorners>;

// Each corner's weight, differentiated in each coordinate.
template <class T>
using Slopes = Vector<T>[kMostCorners][3];

// Lists the corners of one term, for the vector of queries from `first` on, after those `listed`.
// With `slopes`, the query's own weight is left out, and corners of weight zero stay inside.
template <class T, int Rank, int Taps>
void locate(const Sampling& how, const Level& level, const Queries<T>& queries, Index term,
            Index first, CornerList<T>& list, Index listed, Slopes<T>* slopes) {
  Cells<T, Rank, Taps> cells;
  UNROLL for (int i = 0; i < Rank; ++i) {
    auto& taps = cells.axes[Rank - 1 - i];
    taps = taps_along<T, Taps>(level.rulers[i], how.edge, how.orders[i],
                               queries.coordinate(term * Rank + i, first));
    UNROLL for (int tap = 0; tap < Taps; ++tap) {
      if (!slopes) taps.place[tap] |= (UnsignedPlaces<T>)as_places<T>(taps.weight[tap] == 0);
    }
  }
  const Vector<T> scale = slopes ? splat(T(1)) : queries.weight(term, first);
  const unsigned start = level.pixels.start;
  UNROLL for (int row = 0; row < cells.corners; row += Taps) {
    UNROLL for (int corner = row; corner < row + Taps; ++corner) {
      store(list.pixel[listed + corner], cells.pixel(corner, start));
      store(list.weight[listed + corner], cells.weight(corner) * scale);
    }
  }
  if (!slopes) return;
  _Pragma("GCC unroll 16") for (int corner = 0; corner < cells.corners; ++corner) {
    UNROLL for (int i = 0; i < Rank; ++i)(*slopes)[listed + corner][i] =
        cells.weight(corner, Rank - 1 - i);
  }
}

template <class Body>
INLINE void with_taps(Index taps, Body body) {
  with_constant<3>(taps / 2 + 1, [&](auto bits) INLINED {
    body(std::integral_constant<int, 1 << (bits - 1)>{});
  });
}

// Some terms of the `count` queries from `first` on, which fill up to one vector.
struct Group {
  Index first, count;
  Span terms, corners;
};

// Groups are located a whole list at a time, so that no read of a pixel waits for its number.
template <class T>
struct Batch : CornerList<T> {
  Index corners, count;
  Group groups[kMostCorners];
  Ahead* ahead;

  template <class Visit>
  INLINE void for_each(Visit visit) const {
    for (Index i = 0; i < count; ++i) {
      ahead->fetch(groups[i].terms.count);
      visit(groups[i]);
    }
  }
};

// Visits all the queries' terms, in order, with up to `together` in a group.
template <class T, class Visit>
INLINE void for_each_batch(const Sampling& how, const Queries<T>& queries, Index together,
                           Slopes<T>* slopes, Visit visit) {
  decltype(&locate<T, 2, 1>) locate_term;
  with_taps(how.taps, [&](auto taps) INLINED {
    locate_term = how.rank == 2 ? locate<T, 2, taps> : locate<T, 3, taps>;
  });
  const Level* levels = how.levels + queries.levels.start;
  const Index terms = queries.levels.count * how.points;
  Batch<T> batch;
  batch.ahead = queries.ahead;
  for (Index first = 0, term = 0, level = 0, point = 0; first < queries.count;) {
    for (batch.corners = batch.count = 0; first < queries.count;) {
      const Span run = {term, min(together, terms - term)};
      const Span corners = {batch.corners, run.count * how.corners};
      if (corners.start + corners.count > kMostCorners) break;
      batch.groups[batch.count++] = {first, min(kLanes<T>, queries.count - first), run, corners};
      for (; term < run.start + run.count; ++term, batch.corners += how.corners) {
        locate_term(how, levels[level], queries, term, first, batch, batch.corners, slopes);
        if (++point == how.points) point = 0, ++level;
      }
      if (term == terms) first += kLanes<T>, term = level = 0;
    }
    visit(batch);
  }
}

// Bounds the pixels that queries touch in their one level, by its outermost long axis alone.
template <class T>
Span reach(const Sampling& how, const Queries<T>& queries) {
  const Level& level = how.levels[queries.levels.start];
  Index axis = how.rank - 1;
  while (axis > 0 && level.rulers[axis].size == 1) --axis;
  const Ruler ruler = level.rulers[axis];
  UnsignedPlaces<T> lowest = kOutside - UnsignedPlaces<T>{}, after = {};
  with_taps(how.taps, [&](auto count) {
    for (Index point = 0; point < how.points; ++point) {
      for (Index first = 0; first < queries.count; first += kLanes<T>) {
        const Vector<T> coordinate = queries.coordinate(point * how.rank + axis, first);
        const auto idle = as_places<T>(iota<T>() >= Integer<T>(queries.count - first));
        const auto taps = taps_along<T, count>(ruler, how.edge, 0, coordinate);
        for (auto place : taps.place) {
          place |= (UnsignedPlaces<T>)(idle | (place >= taps.size));
          lowest = lesser(lowest, place);
          after = greater(after, place + 1);
        }
        queries.ahead->fetch(1);
      }
    }
  });
  Index start = ruler.size, stop = 0;
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    start = min(start, lowest[lane]), stop = max(stop, after[lane]);
  }
  const Index pitch = level.pixels.count / ruler.size;
  return {level.pixels.start + start * pitch, max(stop - start, 0) * pitch};
}

}  // namespace cupyops
