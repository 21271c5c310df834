// Weighted sums of taps, along any of three axes at once.

using Real = SumType<From>;

// One result's taps along one axis.
struct Taps {
  Reach reach;
  const Real* weights;  // null if each is one
  Index pitch;

  __device__ Taps(const Table& table, const Reach* reaches, const Real* all, Index result)
      : reach(table.copied ? consecutive(result, result + 1) : reaches[table.first_reach + result]),
        weights(table.copied || table.taps == 0 ? nullptr : all + table.weight_at(result, 0)),
        pitch(table.tap_pitch) {}

  __device__ Real weight(Index tap) const { return weights ? weights[tap * pitch] : 1; }
};

// Each run of `team` threads, a power of two, shares the taps along x of its results.
extern "C" __global__ void resample(const From* __restrict__ source, Planes source_planes,
                                    Index height, Index width, const Reach* __restrict__ reaches,
                                    const Real* __restrict__ weights, Table z_table, Table y_table,
                                    Table x_table, Shares shares, Divisor team, Index count,
                                    Planes target_planes, To* target) {
  FOR_EACH_ITEM_IN_WARPS(item, count) {
    Index rest = min(item, count - 1);
    const Index member = team.peel(rest);
    const Share share = shares.at(rest);
    const Taps z(z_table, reaches, weights, share.z), y(y_table, reaches, weights, share.y),
        x(x_table, reaches, weights, share.x);
    Plane<const From> planes[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) planes[p] = source_planes.of(source, share.bundle[p]);

    LongSum<Real> sums[PLANES];
    for (Index k = member; k < x.reach.count; k += team.value) {
      const Real x_weight = x.weight(k);
      for (Index i = 0; i < z.reach.count; ++i) {
        const Real outer_weight = x_weight * z.weight(i);
        for (Index j = 0; j < y.reach.count; ++j) {
          const Real weight = outer_weight * y.weight(j);
          if (weight == 0) continue;
          const Index pixel = (z.reach[i] * height + y.reach[j]) * width + x.reach[k];
#pragma unroll
          for (int p = 0; p < PLANES; ++p) {
            if (share.bundle.has(p)) sums[p].add(weight * widened(planes[p][pixel]));
          }
        }
      }
    }

#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const Real sum = sum_lanes(sums[p].total(), team.value);
      if (item < count && member == 0 && share.bundle.has(p)) {
        target_planes.of(target, share.bundle[p])[share.pixel] = finished<To>(sum);
      }
    }
  }
}
