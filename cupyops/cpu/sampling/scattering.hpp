// The input's gradient, in one band of pixels. Any number of samples may meet in a pixel, so the
// sums are float64.
#pragma once

#include "locating.hpp"

namespace cupyops {

// Adds to `sums`, which has `width` channels for each pixel of the band, and for one more that
// takes the corners outside it. The rows of `gy` are queries.
template <class T>
void scatter(const Sampling& how, const Queries<T>& queries, Index width, const T* gy, Index pitch,
             Span band, double* sums) {
  constexpr int lanes = kLanes<T>;
  const unsigned start = band.start, extra = band.count;
  for_each_term(how, queries, [&](const Level& level, Index term, Index first) {
    CornerList<T> list;
    locate(how, level, queries, term, first, list);
    const Index corners = list.count;
    Corners<double, kMostCorners, lanes> in_band;
    Places<T> touches = {};
    for (Index corner = 0; corner < corners; ++corner) {
      const auto pixel = lesser(load<unsigned, lanes>(list.pixel[corner]) - start, extra);
      touches |= pixel != extra;
      store(in_band.pixel[corner], pixel);
      for (int lane = 0; lane < lanes; ++lane) {
        in_band.weight[corner][lane] = list.weight[corner][lane];
      }
    }
    // Near the band's ends, no branch could guess which samples touch it.
    int touching[lanes], count = 0;
    for (int lane = 0; lane < min(lanes, queries.count - first); ++lane) {
      touching[count] = lane;
      count -= touches[lane];
    }
    with_width(width, [&](auto width) INLINED {
      for (int i = 0; i < count; ++i) {
        const auto g = Channels<double, width>::widened(gy + (first + touching[i]) * pitch);
        in_band.spread(touching[i], corners, g, dense_pixels<width>(sums));
      }
    });
  });
}

template <class T>
void round_sums(Index count, const double* __restrict sums, T* __restrict to) {
  for (Index i = 0; i < count; ++i) to[i] = sums[i];
}

}  // namespace cupyops
