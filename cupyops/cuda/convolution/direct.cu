// Direct convolution through any window, for groups of few channels.

constexpr int TAPS_PER_TASK = 9;

template <bool TRANSPOSED>
__device__ void convolve(const T* __restrict__ source, const T* __restrict__ w,
                         const T* __restrict__ bias, const Windows& windows, const Groups& groups,
                         Index planes, Index count, T* __restrict__ target) {
  const Index taps = windows.taps();
  const Index source_size = TRANSPOSED ? windows.outputs : windows.inputs;
  const Index filter_step = TRANSPOSED ? groups.targets.value * taps : taps;
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Point point = TRANSPOSED ? windows.peel_input(rest) : windows.peel_output(rest);
    const Region region = TRANSPOSED ? windows.readers(point) : windows.reads(point);
    const Bundle bundle(rest, planes);

    const T *plane[PLANES], *filter[PLANES];
    LongSum<Real> sums[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const auto [first_source, group, channel] = groups.find(bundle[p]);
      const Index pair = TRANSPOSED ? channel + group * (groups.sources - 1) * groups.targets.value
                                    : channel * groups.sources;
      plane[p] = plane_of(source, first_source, source_size);
      filter[p] = w + pair * taps;
      if (bias) sums[p].add(widened(bias[channel]));
    }
    for (Index s = 0; s < groups.sources; ++s) {
      region.for_each([&](Index at, Index tap) {
#pragma unroll
        for (int p = 0; p < PLANES; ++p)
          sums[p].add(widened(plane[p][at]) * widened(filter[p][tap]));
      });
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        plane[p] += source_size;
        filter[p] += filter_step;
      }
    }
    const Index at = TRANSPOSED ? windows.flat_input(point) : windows.flat_output(point);
    bundle.store(sums, TRANSPOSED ? windows.inputs : windows.outputs, at, target);
  }
}

extern "C" __global__ void direct_conv(const T* __restrict__ x, const T* __restrict__ w,
                                       const T* __restrict__ bias, Windows windows, Groups groups,
                                       Index planes, Index count, T* __restrict__ y) {
  convolve<false>(x, w, bias, windows, groups, planes, count, y);
}

extern "C" __global__ void direct_input_grad(const T* __restrict__ gy, const T* __restrict__ w,
                                             const T* __restrict__ bias, Windows windows,
                                             Groups groups, Index planes, Index count,
                                             T* __restrict__ gx) {
  convolve<true>(gy, w, bias, windows, groups, planes, count, gx);
}

// A task is a run of one filter's taps on one channel. `count` is the outputs of all images.
extern "C" __global__ void direct_weight_grad(const T* __restrict__ x, const T* __restrict__ gy,
                                              Windows windows, Groups groups, Tasks tasks,
                                              Index count, Real* __restrict__ parts) {
  const Index taps = windows.taps();
  FOR_EACH_ITEM(item, tasks.threads) {
    const auto [split, filter, channel, piece] = tasks.find(item);
    const Index first_tap = piece * TAPS_PER_TASK;

    Point offsets[TAPS_PER_TASK];
#pragma unroll
    for (int t = 0; t < TAPS_PER_TASK; ++t) {
      Index tap = min(first_tap + t, taps - 1);
      offsets[t].x = windows.x.kernel.peel(tap) * windows.x.dilation.value;
      offsets[t].y = windows.y.kernel.peel(tap) * windows.y.dilation.value;
      offsets[t].z = tap * windows.z.dilation.value;
    }

    Real sums[TAPS_PER_TASK] = {};
#pragma unroll 1
    for (Index n = split * WARP + item % WARP; n < count; n += tasks.splits * WARP) {
      Index image = n;
      const Point o = windows.peel_output(image);
      const Index target = image * tasks.filters.value + filter;
      const Real factor = widened(plane_of(gy, target, windows.outputs)[windows.flat_output(o)]);
      const T* plane = plane_of(x, groups.find(target).first_source + channel, windows.inputs);
      const Point start = windows.start(o);
#pragma unroll
      for (int t = 0; t < TAPS_PER_TASK; ++t) {
        const Point i{start.z + offsets[t].z, start.y + offsets[t].y, start.x + offsets[t].x};
        sums[t] += factor * (windows.has_input(i) ? widened(plane[windows.flat_input(i)]) : 0);
      }
    }

    Real* part = plane_of(parts, split, tasks.weights) + (filter * groups.sources + channel) * taps;
    total_over_warp(sums, [&](int t, Real total) {
      if (first_tap + t < taps) part[first_tap + t] = total;
    });
  }
}
