// Direct convolution through any window, for groups of few channels.

constexpr int TAPS_PER_TASK = 9;

template <bool TRANSPOSED>
__device__ void convolve(const T* __restrict__ source, const Planes& sources,
                         const T* __restrict__ w, const Packing& packing, const Epilogue& epilogue,
                         const Windows& windows, const Groups& groups, const Bundles& bundles,
                         Index count, const Planes& targets, T* __restrict__ target) {
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index seat = bundles.abreast.peel(rest);
    const Point point = TRANSPOSED ? windows.peel_input(rest) : windows.peel_output(rest);
    const Region region = TRANSPOSED ? windows.readers(point) : windows.reads(point);
    const Bundle bundle = bundles.at(rest, seat);

    Groups::Target found[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) found[p] = groups.find(bundle[p]);
    LongSum<Real> sums[PLANES];
    for (Index s = 0; s < groups.sources; ++s) {
      Plane<const T> plane[PLANES];
      const T* filter[PLANES];
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        plane[p] = sources.of(source, found[p].first_source + s);
        filter[p] = w + (packing.first_of(groups, found[p]) + s * packing.source);
      }
      region.for_each([&](Index at, Index tap) {
#pragma unroll
        for (int p = 0; p < PLANES; ++p)
          sums[p].add(widened(plane[p][at]) * widened(filter[p][tap * packing.tap]));
      });
    }

    const Index at = TRANSPOSED ? windows.flat_input(point) : windows.flat_output(point);
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      if (!bundle.has(p)) continue;
      targets.of(target, bundle[p])[at] =
          epilogue(sums[p].total(), found[p].channel, {bundle[p], at});
    }
  }
}

extern "C" __global__ void direct_conv(const T* __restrict__ x, Planes x_planes,
                                       const T* __restrict__ w, Packing packing,
                                       const T* __restrict__ bias, const T* __restrict__ residual,
                                       Ending ending, Windows windows, Groups groups,
                                       Bundles bundles, Index count, Planes y_planes,
                                       T* __restrict__ y) {
  convolve<false>(x, x_planes, w, packing, {bias, residual, ending}, windows, groups, bundles,
                  count, y_planes, y);
}

extern "C" __global__ void direct_input_grad(const T* __restrict__ gy, Planes gy_planes,
                                             const T* __restrict__ w, Packing packing,
                                             const T* __restrict__ bias,
                                             const T* __restrict__ residual, Ending ending,
                                             Windows windows, Groups groups, Bundles bundles,
                                             Index count, Planes gx_planes, T* __restrict__ gx) {
  convolve<true>(gy, gy_planes, w, packing, {bias, residual, ending}, windows, groups, bundles,
                 count, gx_planes, gx);
}

// A task is a run of one filter's taps on one channel. `count` is the outputs of all images.
extern "C" __global__ void direct_weight_grad(const T* __restrict__ x, Planes x_planes,
                                              const T* __restrict__ gy, Planes gy_planes,
                                              Windows windows, Groups groups, Tasks tasks,
                                              Index count, Real* __restrict__ parts) {
  const Index taps = windows.taps();
  FOR_EACH_ITEM(item, tasks.threads) {
    const Task task = tasks.find(item);
    const Index first_tap = task.piece * TAPS_PER_TASK;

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
    for (Index n = task.first; n < count; n += task.step) {
      Index image = n;
      const Point o = windows.peel_output(image);
      const Index target = image * tasks.filters.value + task.filter;
      const Real factor = widened(gy_planes.of(gy, target)[windows.flat_output(o)]);
      const auto plane = x_planes.of(x, groups.find(target).first_source + task.channel);
      const Point start = windows.start(o);
#pragma unroll
      for (int t = 0; t < TAPS_PER_TASK; ++t) {
        const Point i{start.z + offsets[t].z, start.y + offsets[t].y, start.x + offsets[t].x};
        sums[t] += factor * (windows.has_input(i) ? widened(plane[windows.flat_input(i)]) : 0);
      }
    }

    Real* part = tasks.part_of(parts, task);
    tasks.total(task, sums, [&](int t, Real total) {
      if (first_tap + t < taps) part[(first_tap + t) * tasks.steps.tap] = total;
    });
  }
}
