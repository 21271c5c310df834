// Reading the corners of a vector of samples from planes.
//
// Gather instructions are slow on many processors, and the taps along x are nearly always
// neighbours. So each lane's taps are loaded as one run, and the runs are shuffled apart.
#pragma once

#include "locating.hpp"

namespace cupyops {

template <std::size_t Bytes>
using Piece =
    std::conditional_t<Bytes == 4, float, std::conditional_t<Bytes == 8, double, __int128>>;

// A vector whose i-th piece of so many Bytes is the one at `at(i)`.
template <class T, std::size_t Bytes, class At, int... I>
INLINE Vector<T> joined(At at, std::integer_sequence<int, I...>) {
  const auto piece = [](const T* from) INLINED {
    Piece<Bytes> bits;
    std::memcpy(&bits, from, Bytes);
    return bits;
  };
  return (Vector<T>)Vector<Piece<Bytes>, sizeof...(I)>{piece(at(I))...};
}

template <class T, int Length, class At>
INLINE Vector<T> joined(At at) {
  return joined<T, Length * sizeof(T)>(at, std::make_integer_sequence<int, kLanes<T> / Length>{});
}

template <int Odd>
struct EveryOther {
  static constexpr int source(int i, int) { return 2 * i + Odd; }
};

// Lane j of values[i] is plane[starts[j] + i].
template <class T, int Taps>
INLINE void read_runs(const T* plane, const int* starts, Vector<T>* values) {
  constexpr int length = min(Taps, kGroup<T>);
  UNROLL for (int v = 0; v < Taps; ++v) {
    values[v] = joined<T, length>([&](int piece) INLINED {
      const int element = v * kLanes<T> + piece * length;
      return plane + starts[element / Taps] + element % Taps;
    });
  }
  UNROLL for (int round = 0; round < Taps / 2; ++round) {
    Vector<T> sorted[Taps];
    UNROLL for (int v = 0; v < Taps / 2; ++v) {
      sorted[v] = shuffle<EveryOther<0>>(values[2 * v], values[2 * v + 1]);
      sorted[Taps / 2 + v] = shuffle<EveryOther<1>>(values[2 * v], values[2 * v + 1]);
    }
    UNROLL for (int v = 0; v < Taps; ++v) values[v] = sorted[v];
  }
}

// A row of a batch is the Taps corners along x.
template <class T, int Taps>
class PlaneReader {
  const Batch<T>& batch_;
  alignas(64) int places_[kMostCorners][kLanes<T>];  // of a row's runs, or else of each tap
  bool in_runs_[kMostCorners];

  INLINE Places<T> pixel(Index corner) const {
    return (Places<T>)load<unsigned, kLanes<T>>(batch_.pixel[corner]);
  }

 public:
  INLINE PlaneReader(const Batch<T>& batch, int pixels) : batch_(batch) {
    for (Index row = 0; row < batch.corners; row += Taps) {
      Places<T> start = {}, astray = {};
      UNROLL for (int tap = 0; tap < Taps; ++tap) start = greater(start, pixel(row + tap) - tap);
      start = lesser(start, int(max(pixels - Taps, 0)));
      UNROLL for (int tap = 0; tap < Taps; ++tap) {
        astray |= (pixel(row + tap) >= 0) & (pixel(row + tap) != start + tap);
      }
      in_runs_[row] = Taps == 1 || (pixels >= Taps && !any(astray));
      store(places_[row], start);
      if (in_runs_[row]) continue;
      UNROLL for (int tap = 0; tap < Taps; ++tap) {
        store(places_[row + tap], greater(pixel(row + tap), 0));
      }
    }
  }

  // Many planes are read this way only if their samples are sparse, and then each run is a miss.
  INLINE void ask_for_next(const T* x, Index plane, Index planes, Index pitch) const {
    constexpr int few = 3;
    for (Index row = 0; row < (planes > few ? batch_.corners : 0); row += Taps) {
      for (const int place : places_[row]) prefetch(x, (plane + 1) * pitch + place);
    }
  }

  // Calls `visit(corner, values)` for each of some corners.
  template <class Visit>
  INLINE void read(const T* plane, Span corners, Visit visit) const {
    for (Index row = corners.start; row < corners.start + corners.count; row += Taps) {
      Vector<T> values[Taps];
      if (Taps == 1 || in_runs_[row]) {
        read_runs<T, Taps>(plane, places_[row], values);
      } else {
        for (int tap = 0; tap < Taps; ++tap) {
          read_runs<T, 1>(plane, opaque<const int*>(places_[row + tap]), values + tap);
        }
      }
      UNROLL for (int tap = 0; tap < Taps; ++tap) {
        const auto inside = __builtin_convertvector(pixel(row + tap) >= 0, Integers<T>);
        visit(row + tap, keep<T>(inside, values[tap]));
      }
    }
  }
};

}  // namespace cupyops
