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
__device__ void sum_region(const T* __restrict__ array, Index plane_size, Bundle bundle,
                           const Region& region, Weigh weigh, LongSum<Real> (&sums)[PLANES]) {
  const T* plane[PLANES];
#pragma unroll
  for (int p = 0; p < PLANES; ++p) plane[p] = plane_of(array, bundle[p], plane_size);
  region.for_each([&](Index at, Index) {
    const Real weight = weigh(at);
#pragma unroll
    for (int p = 0; p < PLANES; ++p) sums[p].add(weight * widened(plane[p][at]));
  });
}

extern "C" __global__ void avg_pool(const T* __restrict__ x, Windows windows, Team team,
                                    Index planes, Index count, Counting counting, Real* parts,
                                    T* y) {
  FOR_EACH_ITEM_IN_WARPS(item, count) {
    Index rest = min(item, count - 1);
    const Index member = team.peel(rest);
    const Point o = windows.peel_output(rest);
    const Bundle bundle(rest, planes);
    LongSum<Real> sums[PLANES];
    const Region region = team.share(windows.reads(o), member);
    sum_region(x, windows.inputs, bundle, region, [](Index) { return Real(1); }, sums);

    const Real cells = counting.cells(windows, o);
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const Real sum = sum_lanes(sums[p].total(), team.lanes());
      if (item >= count || member % WARP != 0 || !bundle.has(p)) continue;
      const long long output = bundle[p] * (long long)windows.outputs + windows.flat_output(o);
      if (parts) {
        parts[team.part(output, member)] = sum;
      } else {
        y[output] = finished<T>(sum / cells);
      }
    }
  }
}

// One block to an output.
extern "C" __global__ void merge_averages(const Real* parts, Windows windows, Team team,
                                          Index count, Counting counting, T* y) {
  for (Index output = blockIdx.x; output < count; output += gridDim.x) {
    Real sum = 0;
    for (Index member = threadIdx.x * WARP; member < team.size(); member += BLOCK * WARP) {
      sum += parts[team.part(output, member)];
    }
    sum = merge_block(sum, [](Real own, int lanes) { return sum_lanes(own, lanes); });
    Index rest = output;
    if (threadIdx.x == 0)
      y[output] = finished<T>(sum / counting.cells(windows, windows.peel_output(rest)));
  }
}

// Tabulates one plane of reciprocal counts, which keeps division out of the transpose's loop.
extern "C" __global__ void window_weights(Windows windows, Counting counting, Real* weights) {
  FOR_EACH_ITEM(output, windows.outputs) {
    Index rest = output;
    weights[output] = 1 / counting.cells(windows, windows.peel_output(rest));
  }
}

extern "C" __global__ void avg_pool_transpose(const T* __restrict__ gy,
                                              const Real* __restrict__ weights, Windows windows,
                                              Index planes, Index count, T* __restrict__ gx) {
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Point i = windows.peel_input(rest);
    const Bundle bundle(rest, planes);
    LongSum<Real> sums[PLANES];
    const auto weigh = [&](Index output) { return weights[output]; };
    sum_region(gy, windows.outputs, bundle, windows.readers(i), weigh, sums);
    bundle.store(sums, windows.inputs, windows.flat_input(i), gx);
  }
}
