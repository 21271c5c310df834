// Reading the corners of a vector of samples from planes.
//
// Gather instructions are slow on many processors, and the taps along x are nearly always
// neighbours. So each lane's taps are loaded as one run, and the runs are shuffled apart.
#pragma once

#include "locating.hpp"
#include "simd/elements.hpp"

namespace cupyops {

// The channels of one image, where they lie. Distances are in bytes.
struct Planes {
  Rectangle array;  // whose rows are channels, and whose step is that along x
  Index count;
  Index width, height, row, slice;
  bool is_even;   // whether all pixels are one step apart
  bool is_plain;  // and side by side, aligned, and as the loops hold them

  template <class T>
  INLINE const T* plane(Index c) const {
    return reinterpret_cast<const T*>(array.first + c * array.pitch);
  }

  INLINE Index offset_of(unsigned pixel) const {
    if (is_even) return pixel * array.step;
    const unsigned rows = pixel / unsigned(width), z = rows / unsigned(height);
    return z * slice + (rows - z * height) * row + (pixel - rows * width) * array.step;
  }
};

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

constexpr int kFewPlanes = 3;

// A row of a batch is the Taps corners along x.
template <class T, int Taps>
class PlaneReader {
  const Batch<T>& batch_;
  const Planes& x_;
  alignas(64) int places_[kMostCorners][kLanes<T>];  // of a row's runs, or else of each tap
  bool in_runs_[kMostCorners];

  INLINE Places<T> pixel(Index corner) const {
    return (Places<T>)load<unsigned, kLanes<T>>(batch_.pixel[corner]);
  }

 public:
  INLINE PlaneReader(const Batch<T>& batch, const Planes& x, int pixels) : batch_(batch), x_(x) {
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
  INLINE void ask_for_next(Index c) const {
    for (Index row = 0; row < (x_.count > kFewPlanes ? batch_.corners : 0); row += Taps) {
      for (const int place : places_[row])
        prefetch(x_.plane<T>(c), x_.array.pitch / Index(sizeof(T)) + place);
    }
  }

  // Calls `visit(corner, values)` for each of some corners.
  template <class Visit>
  INLINE void read(Index c, Span corners, Visit visit) const {
    const T* plane = x_.plane<T>(c);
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

// The same for planes in any other form, from which it converts only the elements that it reads.
template <class T>
class ElementReader {
  const Batch<T>& batch_;
  const Planes& x_;
  Index offsets_[kMostCorners][kLanes<T>];

 public:
  ElementReader(const Batch<T>& batch, const Planes& x) : batch_(batch), x_(x) {
    for (Index corner = 0; corner < batch.corners; ++corner) {
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const unsigned pixel = batch.pixel[corner][lane];
        offsets_[corner][lane] = pixel == kOutside ? 0 : x.offset_of(pixel);
      }
    }
  }

  void ask_for_next(Index) const {}

  template <class Visit>
  void read(Index c, Span corners, Visit visit) const {
    const Rectangle array = x_.array;
    for (Index corner = corners.start; corner < corners.start + corners.count; ++corner) {
      T values[kLanes<T>];
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const char* place = array.first + c * array.pitch + offsets_[corner][lane];
        const bool inside = batch_.pixel[corner][lane] != kOutside;
        values[lane] = inside ? element_at<T>(place, array.element, array.swapped) : 0;
      }
      visit(corner, load(values));
    }
  }
};

// Calls `body` with a reader of the batch's corners.
template <class T, class Body>
INLINE void with_reader(const Sampling& how, const Batch<T>& batch, const Planes& x, Body body) {
  if (!x.is_plain) return body(ElementReader<T>(batch, x));
  with_taps(how.taps,
            [&](auto taps) { body(PlaneReader<T, taps>(batch, x, how.levels->pixels.count)); });
}

}  // namespace cupyops
