// grid_sample, deformable attention, and their gradients.

// The levels are indexed at run time, for which each thread might otherwise copy them to its stack.
#if __CUDA_ARCH__ >= 700
#define IN_PLACE const __grid_constant__
#else
#define IN_PLACE const
#endif

// Where a query has several samples, a band has one vector for each thread of the team, so the
// query's sum stays in registers. With `adds`, that joins the sum of earlier levels in `y`.
extern "C" __global__ void sample_sums(const T* __restrict__ x,
                                       const Untyped* __restrict__ positions,
                                       const Untyped* __restrict__ weights, IN_PLACE Sampling s,
                                       Teams teams, bool adds, T* __restrict__ y) {
  teams.for_each_band(s, [&](Index band) {
    LongSum<Real> sums[VECTOR];
    for_each_round(s, teams, [&](const Round& round) {
      Sample own = round.locate(positions, weights).sample;
      own.drop_weightless_taps(s.orders);
      round.for_each_step(own, [&](const Sample& sample, int step) {
        const bool is_last = round.within(step) + 1 == s.end_sample;
        teams.for_each_channel<VECTOR>(s, sample, band, [&](Index in_input, Index in_result) {
          Run<Real, VECTOR> value = {};
          sample.for_each_slab([&](const Cell& cell) {
            Real shares[Cell::CORNERS];
            cell.find_shares(s.orders, shares);
            cell.interpolate(x, in_input, shares, value);
          });
#pragma unroll
          for (int v = 0; v < VECTOR; ++v) sums[v].add(sample.modulation * value.values[v]);
          if (!is_last) return;
          Run<T, VECTOR> result = {};
          if (adds) result = load_run<VECTOR>(y + in_result);
#pragma unroll
          for (int v = 0; v < VECTOR; ++v) {
            result.values[v] = finished<T>(sums[v].total() + widened(result.values[v]));
            sums[v] = {};
          }
          store_run(y + in_result, result);
        });
      });
    });
  });
}

// A team has all of a sample's channels in one band, so it needs no atomics.
extern "C" __global__ void sample_position_grads(const T* __restrict__ x, const T* __restrict__ gy,
                                                 const Untyped* __restrict__ positions,
                                                 const Untyped* __restrict__ weights,
                                                 IN_PLACE Sampling s, Teams teams,
                                                 Untyped* __restrict__ gpositions,
                                                 Untyped* __restrict__ gweights) {
  for_each_round(s, teams, [&](const Round& round) {
    const LocatedSample own = round.locate(positions, weights);
    Real own_value = 0;
    Point own_slope = {};
    round.for_each_step(own.sample, [&](const Sample& sample, int step) {
      sample.for_each_slab([&](const Cell& cell) {
        Real products[Cell::CORNERS] = {};
        teams.for_each_channel<VECTOR>(s, sample, 0, [&](Index in_input, Index in_result) {
          cell.multiply(x, in_input, load_run<VECTOR>(gy + in_result), products);
        });
        const auto collect = [&](int orders, Real& kept) {
          const Real sum = sum_lanes(cell.combine(products, orders), teams.size());
          if (step == teams.member()) kept += sum;
        };
        if (gweights) collect(s.orders, own_value);
#pragma unroll
        for (int axis = 0; axis < RANK; ++axis) {
          if (!gpositions || !Cell::is_sloped(s.orders, axis)) continue;
          collect(Cell::differentiated(s.orders, axis), own_slope.along[axis]);
        }
      });
    });
    if (const Index number = round.number(round.own_seat()); gweights && number >= 0) {
      store_real(gweights, s.has_wide_weights, number, own_value * own.factor);
    }
    if (!gpositions) return;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
      if (!Cell::is_sloped(s.orders, axis)) continue;
      Real& slope = own_slope.along[axis];
      slope = (own.pace[axis] == 0 ? 0 : slope * own.pace[axis]) * own.sample.modulation;
    }
    round.store(own_slope, gpositions);
  });
}

// Takes one channel at a time, so that a team's atomics fall on neighbouring addresses.
extern "C" __global__ void sample_input_grad(const T* __restrict__ gy,
                                             const Untyped* __restrict__ positions,
                                             const Untyped* __restrict__ weights,
                                             IN_PLACE Sampling s, Teams teams, int digit_bits,
                                             double* sums, Word* cells) {
  if (VECTOR > 1) return;  // Never launched, so not worth compiling.
  const Accumulator<Real> gx{digit_bits, sums, cells};
  teams.for_each_band(s, [&](Index band) {
    for_each_round(s, teams, [&](const Round& round) {
      Sample own = round.locate(positions, weights).sample;
      own.drop_weightless_taps(s.orders);
      round.for_each_step(own, [&](const Sample& sample, int) {
        sample.for_each_slab([&](const Cell& cell) {
          Real shares[Cell::CORNERS];
          cell.find_shares(s.orders, shares);
          teams.for_each_channel<1>(s, sample, band, [&](Index in_input, Index in_result) {
            const Real g = widened(gy[in_result]) * sample.modulation;
#pragma unroll
            for (int k = 0; k < Cell::CORNERS; ++k) {
              if (cell.corner_at[k] >= 0) gx.add(cell.corner_at[k] + in_input, shares[k] * g);
            }
          });
        });
      });
    });
  });
}

template <class Bits>
__device__ void move_element(const Untyped* x, Index from, Bits blank, Untyped* y, Index to) {
  reinterpret_cast<Bits*>(y)[to] = from < 0 ? blank : reinterpret_cast<const Bits*>(x)[from];
}

// Moves elements of any dtype as bits. `T` is the dtype of the positions, and `undefined` is what a
// NaN among them gives.
extern "C" __global__ void sample_nearest(const Untyped* __restrict__ x,
                                          const Untyped* __restrict__ positions,
                                          const Untyped* __restrict__ weights, IN_PLACE Sampling s,
                                          Teams teams, int element_bytes, Word undefined,
                                          Untyped* __restrict__ y) {
  if (VECTOR > 1 || TAPS > 2) return;  // Never launched, so not worth compiling.
  teams.for_each_band(s, [&](Index band) {
    for_each_round(s, teams, [&](const Round& round) {
      round.for_each_step(round.locate(positions, weights).sample, [&](const Sample& sample, int) {
        const Index pixel = sample.cell(0).corner_at[0];
        const Word blank = isnan(sample.modulation) ? undefined : 0;
        teams.for_each_channel<1>(s, sample, band, [&](Index in_input, Index to) {
          const Index from = pixel < 0 ? -1 : pixel + in_input;
          if (element_bytes == 1) move_element<unsigned char>(x, from, blank, y, to);
          if (element_bytes == 2) move_element<unsigned short>(x, from, blank, y, to);
          if (element_bytes == 4) move_element<unsigned>(x, from, blank, y, to);
          if (element_bytes == 8) move_element<Word>(x, from, blank, y, to);
        });
      });
    });
  });
}
