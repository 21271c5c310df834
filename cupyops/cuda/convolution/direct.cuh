// What the direct convolution kernels share.

using Real = SumType<T>;

// How the planes of a result, the targets, draw on those of an operand, the sources. In the tiled
// kernels a target is a block of channels.
struct Groups {
  Divisor number, targets;  // how many groups there are, and targets in each
  Index sources;            // in each group

  struct Target {
    Index first_source;  // a plane of the operand
    Index group, channel;
  };

  __device__ Target find(Index plane) const {
    const Index within_group = targets.peel(plane), first_source = plane * sources;
    const Index group = number.peel(plane);
    return {first_source, group, group * targets.value + within_group};
  }
};

// The steps between weights, in the order in which they were packed.
struct Packing {
  Index group, target, source, tap;

  __device__ Index first_of(const Groups& groups, const Groups::Target& found) const {
    return found.group * group + (found.channel - found.group * groups.targets.value) * target;
  }
};

// A share of a weight gradient: a few taps of one filter on one channel, over the items `first`,
// `first + step` and so on.
struct Task {
  Index split, filter, channel, piece, first, step;
};

// Each split of the outputs leaves a partial gradient of its own, so no atomics are needed.
//
// A warp shares a task, with its threads on neighbouring pixels. If the channels are last, each
// thread has a task `alone`, and its neighbours have the neighbouring channels.
struct Tasks {
  Divisor filters, channels, pieces;
  Index splits, weights, threads;
  bool alone;

  __device__ Task find(Index thread) const {
    Index rest = alone ? thread : thread / WARP;
    if (alone) {
      const Index channel = channels.peel(rest), filter = filters.peel(rest);
      const Index piece = pieces.peel(rest);
      return {rest, filter, channel, piece, rest, splits};
    }
    const Index piece = pieces.peel(rest), channel = channels.peel(rest);
    const Index filter = filters.peel(rest);
    return {rest, filter, channel, piece, rest * WARP + thread % WARP, splits * WARP};
  }
};

// Totals each of N values over the warp and hands it to one lane's store(number, total). Lanes swap
// half of what they hold at each step, which takes one shuffle per value in place of five.
template <int N, class Store>
__device__ __forceinline__ void total_over_warp(const Real (&values)[N], Store store) {
  const int lane = threadIdx.x % WARP;
#pragma unroll
  for (int first = 0; first < N; first += WARP) {
    Real held[WARP];
#pragma unroll
    for (int v = 0; v < WARP; ++v) held[v] = first + v < N ? values[first + v] : 0;
#pragma unroll
    for (int step = 1; step <= 5; ++step) {
      const int half = WARP >> step;
      const bool upper = lane & half;
#pragma unroll
      for (int v = 0; v < WARP / 2; ++v) {
        if (v >= half) continue;
        const Real low = held[v], high = held[v + half];
        held[v] = (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, half);
      }
    }
    if (first + lane < N) store(first + lane, held[0]);
  }
}

// Calls store(number, total) once for each of a task's N sums.
template <int N, class Store>
__device__ __forceinline__ void total_over_task(const Tasks& tasks, const Real (&values)[N],
                                                Store store) {
  if (!tasks.alone) return total_over_warp(values, store);
#pragma unroll
  for (int n = 0; n < N; ++n) store(n, values[n]);
}
