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

  __device__ Real weight(const Windows& windows, Index output) const {
    return 1 / cells(windows, windows.peel_output(output));
  }
};

extern "C" __global__ void avg_pool(const T* __restrict__ x, View view, Windows windows, Team team,
                                    Bundles bundles, Index count, Counting counting,
                                    Planes y_planes, Real* parts, T* y) {
  FOR_EACH_ITEM_IN_WARPS(item, count) {
    Index rest = min(item, count - 1);
    const auto [member, seat] = team.peel(rest, bundles);
    const Point o = windows.peel_output(rest);
    const Bundle bundle = spread(bundles, view.is_interleaved, rest, seat);
    const T* planes[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) planes[p] = view.of(x, bundle[p]);
    LongSum<Real> sums[PLANES];
    team.read(team.share(windows.reads(o), member), view, planes,
              [&](int p, Index, T element) { sums[p].add(widened(element)); });

    const Real cells = counting.cells(windows, o);
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const Real sum = sum_lanes(sums[p].total(), team.lanes());
      if (item >= count || !team.leads(member) || !bundle.has(p)) continue;
      const Index output = y_planes.offset({bundle[p], windows.flat_output(o)});
      if (parts) {
        parts[team.part(member, output, bundles.planes * windows.outputs)] = sum;
      } else {
        y[output] = finished<T>(sum / cells);
      }
    }
  }
}

extern "C" __global__ void merge_averages(const Real* parts, Windows windows, Team team,
                                          Index count, Counting counting, Planes y_planes, T* y) {
  merge_parts<Real>(
      team, count, [&](long long part) { return parts[part]; },
      [](Real& sum, Real other) { sum += other; },
      [&](Index output, Real sum) {
        Index pixel = y_planes.place(output).pixel;
        y[output] = finished<T>(sum / counting.cells(windows, windows.peel_output(pixel)));
      });
}

// Averages whole planes in C order that are too small for a warp each. A block copies WARP of them
// to shared memory in one run. Each lane then takes a plane, and each warp some of its pixels.
extern "C" __global__ void average_small_planes(const T* __restrict__ x, View view, Divisor pixels,
                                                Index count, double cells, T* __restrict__ y) {
  constexpr int MOST_PIXELS = 127, WARPS = BLOCK / WARP;  // as in average.py
  __shared__ Real copies[WARP * MOST_PIXELS], sums[WARPS][WARP];
  const int pitch = pixels.value | 1;  // An odd one puts each lane's plane in another bank.
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  for (Index first = Index(blockIdx.x) * WARP; first < count; first += Index(gridDim.x) * WARP) {
    const int planes = min(count - first, Index(WARP));
#pragma unroll 4
    for (int i = threadIdx.x; i < planes * pixels.value; i += BLOCK) {
      Index plane = i;
      const Index pixel = pixels.peel(plane);
      copies[plane * pitch + pixel] = widened(view.of(x, first + plane)[view.at(pixel)]);
    }
    __syncthreads();
    LongSum<Real> own;
    for (int pixel = warp; lane < planes && pixel < pixels.value; pixel += WARPS) {
      own.add(copies[lane * pitch + pixel]);
    }
    sums[warp][lane] = own.total();
    __syncthreads();
    if (threadIdx.x >= planes) continue;
    for (int other = 1; other < WARPS; ++other) own.add(sums[other][lane]);
    y[first + lane] = finished<T>(own.total() / Real(cells));
  }
}

// Tabulates one plane of reciprocal counts, which keeps division out of the transpose's loop.
extern "C" __global__ void window_weights(Windows windows, Counting counting, Real* weights) {
  FOR_EACH_ITEM(output, windows.outputs) weights[output] = counting.weight(windows, output);
}

// `weights` is null if they would take too much room.
extern "C" __global__ void avg_pool_transpose(const T* __restrict__ gy, View view,
                                              const Real* __restrict__ weights, Windows windows,
                                              Counting counting, Bundles bundles, Index count,
                                              Planes gx_planes, T* __restrict__ gx) {
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index seat = bundles.abreast.peel(rest);
    const Point i = windows.peel_input(rest);
    const Bundle bundle = spread(bundles, gx_planes.is_interleaved(), rest, seat);
    const T* planes[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) planes[p] = view.of(gy, bundle[p]);
    LongSum<Real> sums[PLANES];
    windows.readers(i).for_each([&](Index output, Index) {
      const Real weight = weights ? weights[output] : counting.weight(windows, output);
      const Index offset = view.at(output);
#pragma unroll
      for (int p = 0; p < PLANES; ++p) sums[p].add(weight * widened(planes[p][offset]));
    });
    bundle.store(sums, gx_planes, windows.flat_input(i), gx);
  }
}

// The reduction that scans.cuh makes of long windows. A window's count is the product of its counts
// along the axes, so each pass divides by its own: after it sums, or before if it is transposed.
struct Averaging {
  using State = Real;

  const Pass& pass;
  Counting counting;
  const T* x;
  T* y;

  __device__ Real nothing() const { return 0; }
  __device__ Real load(Index offset, Index) const { return widened(x[offset]); }
  __device__ void merge(Real& sum, Real other) const { sum += other; }

  __device__ Real before_merging(Real term, Index o) const {
    return pass.is_transposed ? share(term, o) : term;
  }
  __device__ Real after_merging(Real sum, Index o) const {
    return pass.is_transposed ? sum : share(sum, o);
  }
  __device__ Real share(Real value, Index o) const {
    return counting.divisor != 0 ? value : value / max(counting.along(pass.axis, o), Real(1));
  }

  __device__ void store(Index at, Real sum) const {
    y[at] = finished<T>(counting.divisor != 0 ? sum / Real(counting.divisor) : sum);
  }
};

extern "C" __global__ void total_averages(const T* x, const Real* source, Pass pass,
                                          Counting counting, Level level, Real* totals) {
  fill_level(Averaging{pass, counting, x, nullptr}, source, pass, level, totals);
}

extern "C" __global__ void scan_averages(const T* x, const Real* source, Pass pass,
                                         Counting counting, const Real* totals, Real* target,
                                         T* y) {
  scan(Averaging{pass, counting, x, y}, source, pass, totals, target);
}
