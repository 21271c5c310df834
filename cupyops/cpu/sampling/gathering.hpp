// Samples, and their gradients in the positions and the weights. Each has two forms.
//
// Across channels, the image, the samples and their gradients are rows of pixels, `pitch` apart.
// Across positions they are planes, `pitch` apart, and there is one level with one point.
#pragma once

#include "locating.hpp"

namespace cupyops {

constexpr int kWidestBlock = 32;

// Calls `body(first, width)` for blocks of channels whose widths are compile-time constants.
template <class Body>
INLINE void for_each_block(Index channels, Body body) {
  for (Index first = 0, width = kWidestBlock; first < channels; first += width) {
    while (width > channels - first) width /= 2;
    with_width(width, [&](auto width) INLINED { body(first, width); });
  }
}

// Finds pixels where they lie. Those outside read as zero.
template <class T>
struct PixelRows {
  static constexpr T zeros[kWidestBlock] = {};
  const T* first;
  Index pitch;

  INLINE const T* operator()(unsigned pixel) const {
    return pixel == kOutside ? zeros : first + pixel * pitch;
  }
};

template <class T>
void sample_across_channels(const Sampling& how, const Queries<T>& queries, Index channels,
                            const T* x, Index x_pitch, T* y, Index y_pitch) {
  constexpr int enough = 16;  // corners: a longer chain of additions would stall the next sample's
  const Index terms = queries.levels.count * how.points;
  CornerList<T> list;
  for_each_term(how, queries, [&](const Level& level, Index term, Index first) {
    locate(how, level, queries, term, first, list);
    if (list.count < enough && term + 1 < terms) return;
    const Index corners = list.count, count = min(kLanes<T>, queries.count - first);
    const bool begun = (term + 1) * how.corners > corners;
    for_each_block(channels, [&](Index c, auto width) INLINED {
      T* to = y + first * y_pitch + c;
      for (Index lane = 0; lane < count; ++lane, to += y_pitch) {
        const auto sum = list.template blend<width>(lane, corners, PixelRows<T>{x + c, x_pitch});
        begun ? sum.add_to(to, 1) : sum.write(to);
      }
    });
    list.count = 0;
  });
}

// Reads the listed corners of planes into vectors. Gather instructions are slow on many processors,
// and the taps along x are nearly always neighbours, so each lane's are moved as one run.
template <class T, int Taps>
class PlaneReader {
  static constexpr int lanes = kLanes<T>;
  const CornerList<T>& list_;
  bool in_runs_;
  alignas(64) int starts_[kMostCorners / Taps][lanes];
  alignas(64) T runs_[kMostCorners / Taps + 1][lanes][Taps];

  INLINE Places<T> pixel(Index corner) const {
    return (Places<T>)load<unsigned, lanes>(list_.pixel[corner]);
  }

 public:
  INLINE PlaneReader(const CornerList<T>& list, int pixels) : list_(list) {
    Places<T> astray = {};
    for (Index row = 0; row < list.count / Taps; ++row) {
      Places<T> start = {};
      UNROLL for (int tap = 0; tap < Taps; ++tap) {
        start = greater(start, pixel(row * Taps + tap) - tap);
      }
      start = lesser(start, int(max(pixels - Taps, 0)));
      UNROLL for (int tap = 0; tap < Taps; ++tap) {
        astray |= (pixel(row * Taps + tap) >= 0) & (pixel(row * Taps + tap) != start + tap);
      }
      store(starts_[row], start);
    }
    in_runs_ = pixels >= Taps && !any(astray);
  }

  // Calls `visit(corner, values)` for each corner in turn.
  template <class Visit>
  INLINE void read(const T* plane, Visit visit) {
    const Index rows = list_.count / Taps;
    for (Index row = 0; row < rows; ++row) {
      if (in_runs_) {
        UNROLL for (int lane = 0; lane < lanes; ++lane) {
          std::memcpy(runs_[row][lane], plane + starts_[row][lane], Taps * sizeof(T));
        }
        continue;
      }
      for (int tap = 0; tap < Taps; ++tap) {
        UNROLL for (int lane = 0; lane < lanes; ++lane) {
          runs_[row][lane][tap] = plane[max(int(list_.pixel[row * Taps + tap][lane]), 0)];
        }
      }
    }
    using Every = Strided<T, Taps>;
    for (Index row = 0; row < rows; ++row) {
      UNROLL for (int tap = 0; tap < Taps; ++tap) {
        const auto inside = __builtin_convertvector(pixel(row * Taps + tap) >= 0, Integers<T>);
        visit(row * Taps + tap, keep<T>(inside, Every::in_order(Every::read(runs_[row][0] + tap))));
      }
    }
  }
};

template <class T>
void sample_across_positions(const Sampling& how, const Queries<T>& queries, Index channels,
                             const T* x, Index x_pitch, T* y, Index y_pitch) {
  with_taps(how.taps, [&](auto taps) {
    for_each_term(how, queries, [&](const Level& level, Index term, Index first) INLINED {
      CornerList<T> list;
      locate(how, level, queries, term, first, list);
      PlaneReader<T, taps> reader(list, level.pixels.count);
      for (Index c = 0; c < channels; ++c) {
        Vector<T> sum = {};
        reader.read(x + c * x_pitch, [&](Index corner, Vector<T> values)
                                         INLINED { sum += load(list.weight[corner]) * values; });
        store_up_to(y + c * y_pitch + first, sum, queries.count - first);
      }
    });
  });
}

// Both gradients combine one product per corner, of its channels with the sample's gradient.
// `add_dots(list, first, dots)` finds those. The gradients are laid out like the queries' own
// planes, and either may be null.
template <class T, class AddDots>
INLINE void query_grads(const Sampling& how, const Queries<T>& queries, T* gpositions, T* gweights,
                        AddDots add_dots) {
  for_each_term(how, queries, [&](const Level& level, Index term, Index first) INLINED {
    CornerList<T> list;
    Slopes<T> slopes;
    Vector<T> dots[kMostCorners];
    locate(how, level, queries, term, first, list, &slopes);
    add_dots(list, first, dots);
    const auto combined = [&](auto weight_of) INLINED {
      Vector<T> sum = {};
      for (Index corner = 0; corner < list.count; ++corner) sum += weight_of(corner) * dots[corner];
      return sum;
    };
    if (gweights) {
      store(gweights + term * queries.pitch + first,
            combined([&](Index corner) INLINED { return load(list.weight[corner]); }));
    }
    for (Index i = 0; i < (gpositions ? how.rank : 0); ++i) {
      Vector<T> slope = {};
      if (how.orders[i] + 1 < how.taps) {
        slope = combined([&](Index corner) INLINED { return slopes[corner][i]; });
        slope *= queries.weight(term, first);
      }
      store(gpositions + (term * how.rank + i) * queries.pitch + first, slope);
    }
  });
}

template <class T>
void grads_across_channels(const Sampling& how, const Queries<T>& queries, Index channels,
                           const T* x, Index x_pitch, const T* gy, Index gy_pitch, T* gpositions,
                           T* gweights) {
  const auto add_dots = [&](const CornerList<T>& list, Index first, Vector<T>* dots) {
    for_each_block(channels, [&](Index c, auto width) INLINED {
      for (Index corner = 0; corner < list.count; ++corner) {
        const Vector<T> part =
            list.template dots<width>(corner, queries.count - first, gy + first * gy_pitch + c,
                                      gy_pitch, PixelRows<T>{x + c, x_pitch});
        dots[corner] = c ? dots[corner] + part : part;
      }
    });
  };
  query_grads(how, queries, gpositions, gweights, add_dots);
}

template <class T>
void grads_across_positions(const Sampling& how, const Queries<T>& queries, Index channels,
                            const T* x, Index x_pitch, const T* gy, Index gy_pitch, T* gpositions,
                            T* gweights) {
  const auto add_dots = [&](const CornerList<T>& list, Index first, Vector<T>* dots) {
    with_taps(how.taps, [&](auto taps) INLINED {
      PlaneReader<T, taps> reader(list, how.levels->pixels.count);
      for (Index c = 0; c < channels; ++c) {
        const Vector<T> g = load_up_to(gy + c * gy_pitch + first, queries.count - first);
        reader.read(x + c * x_pitch, [&](Index corner, Vector<T> values) INLINED {
          dots[corner] = c ? dots[corner] + g * values : g * values;
        });
      }
    });
  };
  query_grads(how, queries, gpositions, gweights, add_dots);
}

}  // namespace cupyops
