// Max pooling through any window. At most one of the two index pointers is not null.

__device__ Candidate best_of_lanes(Candidate best, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const Key key = __shfl_xor_sync(ALL_LANES, best.key, distance);
    best.meet_any({key, __shfl_xor_sync(ALL_LANES, best.at, distance)});
  }
  return best;
}

struct Maxima {
  Bits* values;
  int* narrow;
  long long* wide;

  __device__ void store(long long output, const Bits* plane, Index at) const {
    values[output] = at < 0 ? EMPTY_WINDOW : plane[at];
    if (narrow) narrow[output] = at;
    if (wide) wide[output] = at;
  }
};

extern "C" __global__ void max_pool(const T* __restrict__ x, Windows windows, Team team,
                                    Index planes, Index count, Index* parts, T* y, int* narrow,
                                    long long* wide) {
  const Bits* bits = reinterpret_cast<const Bits*>(x);
  const Maxima maxima{reinterpret_cast<Bits*>(y), narrow, wide};
  FOR_EACH_ITEM_IN_WARPS(item, count) {
    Index rest = min(item, count - 1);
    const Index member = team.peel(rest);
    const Point o = windows.peel_output(rest);
    const Bundle bundle(rest, planes);
    const Region region = team.share(windows.reads(o), member);

    const Bits* plane[PLANES];
    Candidate best[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      plane[p] = plane_of(bits, bundle[p], windows.inputs);
      best[p] = {LOWEST, region.empty() ? -1 : region.first()};
    }
    region.for_each([&](Index at, Index) {
#pragma unroll
      for (int p = 0; p < PLANES; ++p) best[p].meet_later({key_of(plane[p][at]), at});
    });

#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const Index at = best_of_lanes(best[p], team.lanes()).at;
      if (item >= count || member % WARP != 0 || !bundle.has(p)) continue;
      const long long output = bundle[p] * (long long)windows.outputs + windows.flat_output(o);
      if (parts) {
        parts[team.part(output, member)] = at;
      } else {
        maxima.store(output, plane[p], at);
      }
    }
  }
}

// One block to an output.
extern "C" __global__ void merge_maxima(const T* x, const Index* parts, Windows windows, Team team,
                                        Index count, T* y, int* narrow, long long* wide) {
  const Maxima maxima{reinterpret_cast<Bits*>(y), narrow, wide};
  for (Index output = blockIdx.x; output < count; output += gridDim.x) {
    Index number = output;
    windows.peel_output(number);
    const Bits* plane = plane_of(reinterpret_cast<const Bits*>(x), number, windows.inputs);
    Candidate best{LOWEST, -1};
    for (Index member = threadIdx.x * WARP; member < team.size(); member += BLOCK * WARP) {
      const Index at = parts[team.part(output, member)];
      if (at >= 0) best.meet_any({key_of(plane[at]), at});
    }
    best = merge_block(best, [](Candidate own, int lanes) { return best_of_lanes(own, lanes); });
    if (threadIdx.x == 0) maxima.store(output, plane, best.at);
  }
}
