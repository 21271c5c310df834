// Samples, and their gradients in the positions and the weights. Each has two forms.
//
// Across channels, the image, the samples and their gradients are rows of pixels, `pitch` apart,
// and `zeros` is a pixel that stands for those outside.
// Across positions they are planes, `pitch` apart, and there is one level with one point.
#pragma once

#include "interior.hpp"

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

// The address of each corner of a batch. Choosing them one by one would take branches that no
// processor could guess.
template <class T>
struct Addresses {
  alignas(64) std::uintptr_t of[kMostCorners][kLanes<T>];

  INLINE Addresses(const Batch<T>& batch, const T* x, Index pitch, const T* zeros) {
    for (Index corner = 0; corner < batch.corners; ++corner) {
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const std::intptr_t pixel = int(batch.pixel[corner][lane]);
        of[corner][lane] =
            pixel < 0 ? std::uintptr_t(zeros) : std::uintptr_t(x) + pixel * pitch * sizeof(T);
      }
    }
  }

  INLINE auto from(Index channel) const {
    return [=](Index corner, Index lane)
               INLINED { return reinterpret_cast<const T*>(of[corner][lane]) + channel; };
  }
};

template <class T>
void sample_across_channels(const Sampling& how, const Queries<T>& queries, Index channels,
                            const T* x, Index x_pitch, const T* zeros, T* y, Index y_pitch) {
  // A longer chain of additions than of 16 corners would stall the next sample's.
  for_each_batch<T>(how, queries, max(16 / how.corners, 1), nullptr, [&](const Batch<T>& batch) {
    const Addresses<T> pixels(batch, x, x_pitch, zeros);
    batch.for_each([&](Group group) INLINED {
      for_each_block(channels, [&](Index c, auto width) INLINED {
        T* to = y + group.first * y_pitch + c;
        for (Index lane = 0; lane < group.count; ++lane, to += y_pitch) {
          const auto sum = batch.template blend<width>(lane, group.corners, pixels.from(c));
          group.terms.start ? sum.add_to(to, 1) : sum.write(to);
        }
      });
    });
  });
}

template <class T>
void sample_from_lists(const Sampling& how, const Queries<T>& queries, const Planes& x, T* y,
                       Index y_pitch) {
  for_each_batch<T>(how, queries, 1, nullptr, [&](const Batch<T>& batch) {
    with_reader(how, batch, x, [&](const auto& reader) {
      for (Index c = 0; c < x.count; ++c) {
        reader.ask_for_next(c);
        batch.for_each([&](Group group) INLINED {
          Vector<T> sum = -Vector<T>{};  // or a lone -0 would lose its sign
          reader.read(c, group.corners, [&](Index corner, Vector<T> values) INLINED {
            sum += load(batch.weight[corner]) * values;
          });
          store_up_to(y + c * y_pitch + group.first, sum, group.count);
        });
      }
    });
  });
}

template <class T>
void sample_across_positions(const Sampling& how, const Queries<T>& queries, const Planes& x, T* y,
                             Index y_pitch) {
  Inner<T> inner = {};
  if (x.is_plain && x.count <= kFewPlanes && has_interior<T>(how)) {
    with_taps(how.taps, [&](auto taps) INLINED {
      const auto sample = how.rank == 2 ? sample_interior<T, 2, taps> : sample_interior<T, 3, taps>;
      sample(*how.levels, queries, x, y, y_pitch, inner);
    });
  }
  for_each_outer(queries, inner, [&](Index first, const Queries<T>& some) {
    sample_from_lists(how, some, x, y + first, y_pitch);
  });
}

// Both gradients combine one product per corner, of its channels with the sample's gradient.
// `find_dots(batch, dots)` gives those. The gradients are laid out like the queries' own planes,
// and either may be null.
template <class T, class FindDots>
INLINE void query_grads(const Sampling& how, const Queries<T>& queries, T* gpositions, T* gweights,
                        FindDots find_dots) {
  Slopes<T> slopes;
  Vector<T> dots[kMostCorners];
  for_each_batch(how, queries, 1, &slopes, [&](const Batch<T>& batch) INLINED {
    find_dots(batch, dots);
    batch.for_each([&](Group group) INLINED {
      const auto combined = [&](auto weight_of) INLINED {
        Vector<T> sum = {};
        for (Index i = 0, corner = group.corners.start; i < how.corners; ++i, ++corner) {
          sum += weight_of(corner) * dots[corner];
        }
        return sum;
      };
      const Index term = group.terms.start;
      if (gweights) {
        store(gweights + term * queries.pitch + group.first,
              combined([&](Index corner) INLINED { return load(batch.weight[corner]); }));
      }
      for (Index i = 0; i < (gpositions ? how.rank : 0); ++i) {
        Vector<T> slope = {};
        if (how.orders[i] + 1 < how.taps) {
          slope = combined([&](Index corner) INLINED { return slopes[corner][i]; });
          slope *= queries.weight(term, group.first);
        }
        store(gpositions + (term * how.rank + i) * queries.pitch + group.first, slope);
      }
    });
  });
}

template <class T>
void grads_across_channels(const Sampling& how, const Queries<T>& queries, Index channels,
                           const T* x, Index x_pitch, const T* zeros, const T* gy, Index gy_pitch,
                           T* gpositions, T* gweights) {
  query_grads(how, queries, gpositions, gweights, [&](const Batch<T>& batch, Vector<T>* dots) {
    const Addresses<T> pixels(batch, x, x_pitch, zeros);
    batch.for_each([&](Group group) INLINED {
      for_each_block(channels, [&](Index c, auto width) INLINED {
        const T* g = gy + group.first * gy_pitch + c;
        for (Index i = 0, corner = group.corners.start; i < how.corners; ++i, ++corner) {
          const Vector<T> part =
              batch.template dots<width>(corner, group.count, g, gy_pitch, pixels.from(c));
          dots[corner] = c ? dots[corner] + part : part;
        }
      });
    });
  });
}

template <class T>
void grads_across_positions(const Sampling& how, const Queries<T>& queries, const Planes& x,
                            const T* gy, Index gy_pitch, T* gpositions, T* gweights) {
  query_grads(how, queries, gpositions, gweights, [&](const Batch<T>& batch, Vector<T>* dots) {
    with_reader(how, batch, x, [&](const auto& reader) {
      for (Index c = 0; c < x.count; ++c) {
        reader.ask_for_next(c);
        batch.for_each([&](Group group) INLINED {
          const Vector<T> g = load_up_to(gy + c * gy_pitch + group.first, group.count);
          reader.read(c, group.corners, [&](Index corner, Vector<T> values) INLINED {
            dots[corner] = (c ? dots[corner] : Vector<T>{}) + g * values;
          });
        });
      }
    });
  });
}

}  // namespace cupyops
