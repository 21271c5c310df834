// Max pooling through any window.

__device__ Bits value_at(const Untyped* plane, const View& view, const Order& order, Index at) {
  return at < 0 ? order.of_nothing() : plane[view.at(at)].bits;
}

extern "C" __global__ void max_pool(const Untyped* __restrict__ x, View view, Encoding encoding,
                                    Windows windows, Team team, Bundles bundles, Index count,
                                    Planes y_planes, Key* keys, Index* places, Untyped* y,
                                    int* narrow, long long* wide) {
  const Order order(encoding);
  const Maxima maxima{y, narrow, wide};
  FOR_EACH_ITEM_IN_WARPS(item, count) {
    Index rest = min(item, count - 1);
    const auto [member, seat] = team.peel(rest, bundles);
    const Point o = windows.peel_output(rest);
    const Bundle bundle = spread(bundles, view.is_interleaved, rest, seat);
    const Region region = team.share(windows.reads(o), member);

    const Untyped* planes[PLANES];
    Candidate best[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      planes[p] = view.of(x, bundle[p]);
      best[p] = {LOWEST, region.empty() ? -1 : region.first()};
    }
    team.read(region, view, planes, [&](int p, Index at, Untyped element) {
      order.meet_later(best[p], {order.key_of(element.bits), at});
    });

#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const auto [key, at] = order.best_of_lanes(best[p], team.lanes());
      if (item >= count || !team.leads(member) || !bundle.has(p)) continue;
      const Index output = y_planes.offset({bundle[p], windows.flat_output(o)});
      if (keys) {
        const long long part = team.part(member, output, bundles.planes * windows.outputs);
        keys[part] = key;
        places[part] = at;
      } else {
        maxima.store(output, value_at(planes[p], view, order, at), at);
      }
    }
  }
}

extern "C" __global__ void merge_maxima(const Untyped* x, View view, Encoding encoding,
                                        const Key* keys, const Index* places, Team team,
                                        Index count, Planes y_planes, Untyped* y, int* narrow,
                                        long long* wide) {
  const Order order(encoding);
  const Maxima maxima{y, narrow, wide};
  merge_parts<Candidate>(
      team, count, [&](long long part) { return Candidate{keys[part], places[part]}; },
      [&](Candidate& best, Candidate other) { order.meet_any(best, other); },
      [&](Index output, Candidate best) {
        const Untyped* plane = view.of(x, y_planes.place(output).plane);
        maxima.store(output, value_at(plane, view, order, best.at), best.at);
      });
}

// The reduction that scans.cuh makes of long windows. Each maximum takes its index along, so ties
// are settled alike in any order of the axes.
struct Choosing {
  using Field = decltype(Key() + Index());
  struct alignas(2 * sizeof(Field)) State {
    Field bits, at;
  };

  Order order;
  const Untyped* x;
  Maxima maxima;

  __device__ State nothing() const { return {order.of_nothing(), -1}; }
  __device__ State load(Index offset, Index pixel) const { return {x[offset].bits, pixel}; }
  __device__ State before_merging(State state, Index) const { return state; }
  __device__ State after_merging(State state, Index) const { return state; }
  __device__ void store(Index at, State best) const { maxima.store(at, best.bits, best.at); }

  __device__ void merge(State& best, State other) const {
    if (order.beats(candidate(other), candidate(best))) best = other;
  }
  __device__ Candidate candidate(State s) const { return {order.key_of(s.bits), Index(s.at)}; }
};

extern "C" __global__ void total_maxima(const Untyped* x, const Choosing::State* source, Pass pass,
                                        Encoding encoding, Level level, Choosing::State* totals) {
  fill_level(Choosing{Order(encoding), x, {}}, source, pass, level, totals);
}

extern "C" __global__ void scan_maxima(const Untyped* x, const Choosing::State* source, Pass pass,
                                       Encoding encoding, const Choosing::State* totals,
                                       Choosing::State* target, Untyped* y, int* narrow,
                                       long long* wide) {
  scan(Choosing{Order(encoding), x, {y, narrow, wide}}, source, pass, totals, target);
}
