// Sums over any axes, in double precision and in an order that depends only on the layout.

// A thread loads this many terms before it adds any, so that enough loads are in flight.
constexpr int IN_FLIGHT = 4;

// Where each result and its first term lie, and where its other terms lie from there. A total is
// multiplied by `repeats`, which stands for the broadcast axes, and divided by `divisor`.
struct Sums {
  Strided places, starts, terms;
  Index results, length;
  double repeats, divisor;
};

// A block's threads are (group, row, seat, lane), which is the order of their terms in memory. Each
// group and seat has a result. Its rows, in all `splits` blocks, take turns at runs of its terms,
// one term to a lane. There is a power of two of lanes, so any past the `run` are idle.
struct Teams {
  Divisor lanes, seats, rows, splits;
  Index groups, run, blocks;
};

template <class Term>
__device__ double sum_share(const Term* __restrict__ start, const Sums& sums, Index first,
                            Index step) {
  double total = 0;
#pragma unroll 1
  for (; first < sums.length; first += IN_FLIGHT * step) {
    SumType<Term> terms[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i) {
      const Index term = first + i * step;
      terms[i] = term < sums.length ? widened(start[sums.terms.offset(term)]) : 0;
    }
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i) total += terms[i];
  }
  return total;
}

// Gives the first of `rows` threads, `pitch` apart, their total. The whole block must call it.
__device__ double sum_rows(double own, int row, int rows, int pitch) {
  __shared__ double of_thread[BLOCK];
  while (rows > 1) {
    const int half = (rows + 1) / 2;
    if (row >= half && row < rows) of_thread[threadIdx.x] = own;
    __syncthreads();
    if (row + half < rows) own += of_thread[threadIdx.x + half * pitch];
    rows = half;
  }
  __syncthreads();
  return own;
}

// The terms are one of `elements`, `working` and `doubles`, and the other two are null. The totals
// go to `y`, or else as they are to `partials`, which is (splits, results).
extern "C" __global__ void add_up(const T* __restrict__ elements,
                                  const SumType<T>* __restrict__ working,
                                  const double* __restrict__ doubles, Sums sums, Teams teams,
                                  double* __restrict__ partials, T* __restrict__ y) {
  Index group = threadIdx.x;
  const Index lane = teams.lanes.peel(group), seat = teams.seats.peel(group);
  const Index row = teams.rows.peel(group);
  const Index step = teams.splits.value * teams.rows.value * teams.run;
  for (Index block = blockIdx.x; block < teams.blocks; block += gridDim.x) {
    Index tile = block;
    const Index split = teams.splits.peel(tile);
    const Index result = (tile * teams.groups + group) * teams.seats.value + seat;
    const bool has_result = group < teams.groups && result < sums.results;

    double total = 0;
    if (has_result && lane < teams.run) {
      const Index start = sums.starts.offset(result);
      const Index first = (split * teams.rows.value + row) * teams.run + lane;
      total = elements  ? sum_share(elements + start, sums, first, step)
              : working ? sum_share(working + start, sums, first, step)
                        : sum_share(doubles + start, sums, first, step);
    }
    // The threads that only fill the last warp have no rows to merge.
    const int rows = teams.rows.value, pitch = teams.seats.value * teams.lanes.value;
    total = sum_rows(total, group < teams.groups ? row : rows, rows, pitch);
    total = sum_lanes(total, teams.lanes.value);

    if (!has_result || row != 0 || lane != 0) continue;
    if (y) {
      y[sums.places.offset(result)] = T(total * sums.repeats / sums.divisor);
    } else {
      partials[split * sums.results + result] = total;
    }
  }
}
