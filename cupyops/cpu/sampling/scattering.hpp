// The input's gradient, in one band of pixels. Any number of samples may meet in a pixel, so the
// sums are float64.
#pragma once

#include "locating.hpp"

namespace cupyops {

// Adds to `sums`, which has `width` channels for each pixel of the band, and for one more that
// takes the corners outside it. The rows of `gy` are queries, and may be shorter than
// `width`: what follows them is added to channels that are thrown away.
template <class T>
void scatter(const Sampling& how, const Queries<T>& queries, Index width, const T* gy, Index pitch,
             Span band, double* sums) {
  constexpr int lanes = kLanes<T>;
  const unsigned start = band.start, extra = band.count;
  for_each_batch<T>(how, queries, 1, nullptr, [&](const Batch<T>& batch) {
    Corners<double, kMostCorners, lanes> in_band;
    int touches[kMostCorners][lanes];  // by each group's first corner
    for (Index first = 0; first < batch.corners; first += how.corners) {
      Places<T> inside = {};
      for (Index corner = first; corner < first + how.corners; ++corner) {
        const auto pixel = lesser(load<unsigned, lanes>(batch.pixel[corner]) - start, extra);
        inside |= pixel != extra;
        store(in_band.pixel[corner], pixel);
        for (int j = 0; j < lanes; ++j) in_band.weight[corner][j] = batch.weight[corner][j];
      }
      store(touches[first], inside);
    }
    with_width(width, [&](auto width) {
      batch.for_each([&](Group group) INLINED {
        // Near the band's ends, no branch could guess which samples touch it.
        int touching[lanes], count = 0;
        if (any(~load<int, lanes>(touches[group.corners.start]))) {
          for (int lane = 0; lane < group.count; ++lane) {
            touching[count] = lane;
            count -= touches[group.corners.start][lane];
          }
        } else {
          store(touching, as_places<T>(iota<T>()));
          count = group.count;
        }
        for (int i = 0; i < count; ++i) {
          const auto g = Channels<double, width>::widened(gy + (group.first + touching[i]) * pitch);
          in_band.spread(touching[i], group.corners, g, in_band.template within<width>(sums));
        }
      });
    });
  });
}

template <class T>
void round_sums(Index count, const double* __restrict sums, T* __restrict to) {
  for (Index i = 0; i < count; ++i) to[i] = sums[i];
}

}  // namespace cupyops
