// Average pooling through any window, and its transpose.

using Real = SumType<T>;

// What geometry.Average divides by.
struct Counting {
  double divisor;  // zero if there is none
  bool padding;

  __device__ Real along(const Axis& axis, Index o) const {
    if (padding && !axis.adaptive) {
      const Index room = axis.input.value + axis.after - axis.start(o);
      return max(min(axis.kernel.value, room), Index(0));
    }
    const Span span = axis.reads(o);
    return max(span.end - span.first, Index(0));
  }

  // A window that counts nothing sums nothing, so any count but zero will do for it.
  __device__ Real cells(const Windows& windows, Point o) const {
    if (divisor != 0) return divisor;
    const Real count = along(windows.z, o.z) * along(windows.y, o.y) * along(windows.x, o.x);
    return count > 0 ? count : 1;
  }
};

// Adds up weigh(position) times each element of a region, in each of a thread's planes.
template <class Weigh>
__device__ void sum_region(const T* __restrict__ array, const Planes& planes, Bundle bundle,
                           const Region& region, Weigh weigh, LongSum<Real> (&sums)[PLANES]) {
  Plane<const T> plane[PLANES];
#pragma unroll
  for (int p = 0; p < PLANES; ++p) plane[p] = planes.of(array, bundle[p]);
  region.for_each([&](Index at, Index) {
    const Real weight = weigh(at);
#pragma unroll
    for (int p = 0; p < PLANES; ++p) sums[p].add(weight * widened(plane[p][at]));
  });
}

extern "C" __global__ void avg_pool(const T* __restrict__ x, Planes x_planes, Windows windows,
                                    Team team, Bundles bundles, Index count, Counting counting,
                                    Planes y_planes, Real* parts, T* y) {
  FOR_EACH_ITEM_IN_WARPS(item, count) {
    Index rest = min(item, count - 1);
    const auto [member, seat] = team.peel(rest, bundles);
    const Point o = windows.peel_output(rest);
    const Bundle bundle = bundles.at(rest, seat);
    LongSum<Real> sums[PLANES];
    const Region region = team.share(windows.reads(o), member);
    sum_region(x, x_planes, bundle, region, [](Index) { return Real(1); }, sums);

    const Real cells = counting.cells(windows, o);
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const Real sum = sum_lanes(sums[p].total(), team.lanes());
      if (item >= count || !team.leads(member) || !bundle.has(p)) continue;
      const Index output = y_planes.offset({bundle[p], windows.flat_output(o)});
      if (parts) {
        parts[team.part(output, member)] = sum;
      } else {
        y[output] = finished<T>(sum / cells);
      }
    }
  }
}

extern "C" __global__ void merge_averages(const Real* parts, Windows windows, Team team,
                                          Index count, Counting counting, Planes y_planes, T* y) {
  merge_parts(
      team, count, Real(0), [&](Real& sum, Index, long long part) { sum += parts[part]; },
      [](Real own, int lanes) { return sum_lanes(own, lanes); },
      [&](Index output, Real sum) {
        Index pixel = y_planes.place(output).pixel;
        y[output] = finished<T>(sum / counting.cells(windows, windows.peel_output(pixel)));
      });
}

// Tabulates one plane of reciprocal counts, which keeps division out of the transpose's loop.
extern "C" __global__ void window_weights(Windows windows, Counting counting, Real* weights) {
  FOR_EACH_ITEM(output, windows.outputs) {
    Index rest = output;
    weights[output] = 1 / counting.cells(windows, windows.peel_output(rest));
  }
}

extern "C" __global__ void avg_pool_transpose(const T* __restrict__ gy, Planes gy_planes,
                                              const Real* __restrict__ weights, Windows windows,
                                              Bundles bundles, Index count, Planes gx_planes,
                                              T* __restrict__ gx) {
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index seat = bundles.abreast.peel(rest);
    const Point i = windows.peel_input(rest);
    const Bundle bundle = bundles.at(rest, seat);
    LongSum<Real> sums[PLANES];
    const auto weigh = [&](Index output) { return weights[output]; };
    sum_region(gy, gy_planes, bundle, windows.readers(i), weigh, sums);
    bundle.store(sums, gx_planes, windows.flat_input(i), gx);
  }
}
