// Max pooling through any window. At most one of the two index pointers is not null.

__device__ Candidate best_of_lanes(Candidate best, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const Key key = __shfl_xor_sync(ALL_LANES, best.key, distance);
    best.meet_any({key, __shfl_xor_sync(ALL_LANES, best.at, distance)});
  }
  return best;
}

// The indices are laid out as the values are.
struct Maxima {
  Bits* values;
  int* narrow;
  long long* wide;

  __device__ void store(Index output, Plane<const Bits> plane, Index at) const {
    values[output] = at < 0 ? EMPTY_WINDOW : plane[at];
    if (narrow) narrow[output] = at;
    if (wide) wide[output] = at;
  }
};

extern "C" __global__ void max_pool(const T* __restrict__ x, Planes x_planes, Windows windows,
                                    Team team, Bundles bundles, Index count, Planes y_planes,
                                    Key* keys, Index* places, T* y, int* narrow, long long* wide) {
  const Bits* bits = reinterpret_cast<const Bits*>(x);
  const Maxima maxima{reinterpret_cast<Bits*>(y), narrow, wide};
  FOR_EACH_ITEM_IN_WARPS(item, count) {
    Index rest = min(item, count - 1);
    const auto [member, seat] = team.peel(rest, bundles);
    const Point o = windows.peel_output(rest);
    const Bundle bundle = spread(bundles, x_planes, rest, seat);
    const Region region = team.share(windows.reads(o), member);

    Plane<const Bits> plane[PLANES];
    Candidate best[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      plane[p] = x_planes.of(bits, bundle[p]);
      best[p] = {LOWEST, region.empty() ? -1 : region.first()};
    }
    team.read(region, plane,
              [&](int p, Index at, Bits element) { best[p].meet_later({key_of(element), at}); });

#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const auto [key, at] = best_of_lanes(best[p], team.lanes());
      if (item >= count || !team.leads(member) || !bundle.has(p)) continue;
      const Index output = y_planes.offset({bundle[p], windows.flat_output(o)});
      if (keys) {
        const long long part = team.part(member, output, bundles.planes * windows.outputs);
        keys[part] = key;
        places[part] = at;
      } else {
        maxima.store(output, plane[p], at);
      }
    }
  }
}

extern "C" __global__ void merge_maxima(const T* x, Planes x_planes, const Key* keys,
                                        const Index* places, Team team, Index count,
                                        Planes y_planes, T* y, int* narrow, long long* wide) {
  const Maxima maxima{reinterpret_cast<Bits*>(y), narrow, wide};
  const Bits* bits = reinterpret_cast<const Bits*>(x);
  merge_parts<Candidate>(
      team, count, [&](long long part) { return Candidate{keys[part], places[part]}; },
      [](Candidate& best, Candidate other) { best.meet_any(other); },
      [&](Index output, Candidate best) {
        maxima.store(output, x_planes.of(bits, y_planes.place(output).plane), best.at);
      });
}
