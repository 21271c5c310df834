// Dense convolution and its transpose as one product, whose column matrix is never written.
//
// A row is one result pixel of one image, a column is a filter, and a term is one tap of one
// channel. An element of the left factor lies at the sum of its row's spot and its term's, so two
// small tables in shared memory stand for the whole matrix.

// Sums move to shared memory after this many terms, which bounds their error.
constexpr int LONGEST_RUN = sizeof(T) == 4 ? 256 : 4096;
// Results that a thread finishes together, so that their residuals' loads overlap.
constexpr int BATCH = 8;
// This allows 168 registers. Widening halves takes more.
constexpr int RESIDENT_BLOCKS = sizeof(T) == 4 || TENSOR_CORES ? 3 : 2;
// No row or term brings a spot from here back inside the source.
constexpr int NOWHERE = -(1 << 30);

struct WeightSteps {
  int group, filter, channel, tap;
};

struct Product {
  Line z, y, x;
  Divisor channels, column_tiles, row_tiles;  // channels and filters are those of one group
  int images, groups, filters, tiles;
  WeightSteps weights;
  int source_reading, weight_reading;
  bool taps_inner;  // whether terms go through a channel's taps, or a tap's channels
};

// The offset may wrap round for a place outside the source.
struct alignas(16) Spot {
  unsigned offset;
  int z, y, x;
};

// Where a row's first filter is in the result, or -1, and in the residual.
struct alignas(8) Target {
  int result, residual;
};

struct TilePlace {
  Phase z, y, x;
  int group, first_row, first_filter;
};

__shared__ TilePlace tile;
__shared__ Spot row_spots[ROWS], term_spots[DEPTH];
__shared__ Target targets[ROWS];
__shared__ int term_weights[DEPTH];
__shared__ Panel<ROWS> sources;
__shared__ Panel<COLUMNS> weights;
__shared__ Totals totals;

// Shuffles the tables of terms, so that the first terms of the chunks are in different banks.
__device__ unsigned entry_of(unsigned term) { return term ^ term / 8 % 8 ^ term / 64; }

// Tiles that read the same sources come together, and so meet them in the cache.
__device__ TilePlace find_tile(const Product& p, int number) {
  const int first_filter = p.column_tiles.peel(number) * COLUMNS;
  const Phase x = p.x.phase(p.x.phases.peel(number)), y = p.y.phase(p.y.phases.peel(number));
  const Phase z = p.z.phase(p.z.phases.peel(number));
  const int first_row = p.row_tiles.peel(number) * ROWS;
  return {z, y, x, number, first_row, first_filter};
}

__device__ Spot spot_at(const Product& p, const Planes& planes, int offset, int z, int y, int x) {
  const unsigned pixel = (unsigned(z) * p.y.sources + y) * p.x.sources + x;
  return {offset + pixel * planes.interleaved.value, z, y, x};
}

__device__ void describe_row(const Product& p, const Planes& x_planes, const Planes& y_planes,
                             const Planes& residual_planes, int row) {
  int image = tile.first_row + row;
  const int k = p.x.points.peel(image), j = p.y.points.peel(image), i = p.z.points.peel(image);
  const int z = tile.z.first_result + i * p.z.period, y = tile.y.first_result + j * p.y.period;
  const int x = tile.x.first_result + k * p.x.period;
  Spot spot{0, NOWHERE, 0, 0};
  Target target{-1, 0};
  if (image < p.images && z < p.z.results && y < p.y.results && x < p.x.results) {
    const int set = image * p.groups + tile.group;
    spot = spot_at(p, x_planes, x_planes.offset({set * p.channels.value, 0}),
                   tile.z.first_source + i * p.z.step, tile.y.first_source + j * p.y.step,
                   tile.x.first_source + k * p.x.step);
    const Place place{set * p.filters + tile.first_filter, (z * p.y.results + y) * p.x.results + x};
    target = {y_planes.offset(place), residual_planes.offset(place)};
  }
  row_spots[row] = spot;
  targets[row] = target;
}

// Each of the first DEPTH threads describes one term of the step that starts at `first`.
__device__ void describe_terms(const Product& p, const Planes& x_planes, int first, int terms) {
  if (threadIdx.x >= DEPTH) return;
  int rest = first + threadIdx.x, weight = -1;
  Spot spot{0, NOWHERE, 0, 0};
  if (rest < terms) {
    const int inner_channel = p.taps_inner ? 0 : p.channels.peel(rest);
    const int k = tile.x.taps.peel(rest), j = tile.y.taps.peel(rest), i = tile.z.taps.peel(rest);
    const int channel = inner_channel + rest;
    spot = spot_at(p, x_planes, channel * x_planes.plane_step(), i * p.z.source_step,
                   j * p.y.source_step, k * p.x.source_step);
    const int z = tile.z.first_tap + i * p.z.tap_step, y = tile.y.first_tap + j * p.y.tap_step;
    const int tap = (z * p.y.kernel + y) * p.x.kernel + tile.x.first_tap + k * p.x.tap_step;
    weight = channel * p.weights.channel + tap * p.weights.tap;
  }
  term_spots[entry_of(threadIdx.x)] = spot;
  term_weights[entry_of(threadIdx.x)] = weight;
}

// Leaves the tile's sums in `totals`.
__device__ __forceinline__ void multiply(const Product& p, const Bits* x, const Planes& x_planes,
                                         const Bits* w) {
  const int terms = p.channels.value * tile.z.taps.value * tile.y.taps.value * tile.x.taps.value;
  const int filters = p.filters - tile.first_filter;
  w += tile.group * p.weights.group + tile.first_filter * p.weights.filter;
  Cargo<ROWS> next_sources;
  Cargo<COLUMNS> next_weights;
  Sums sums;
  // The first pass only fetches.
#pragma unroll 1
  for (int first = -DEPTH; first < max(terms, 1); first += DEPTH) {
    if (first >= 0) {
      next_sources.stow(p.source_reading, sources);
      next_weights.stow(p.weight_reading, weights);
    }
    const int next = first + DEPTH;
    describe_terms(p, x_planes, next, terms);
    __syncthreads();
    if (next < max(terms, 1)) {
      next_sources.fetch(p.source_reading, x, [&](unsigned row, unsigned term) {
        const Spot a = row_spots[row], b = term_spots[entry_of(term)];
        const bool inside = (unsigned(a.z + b.z) < p.z.sources) &
                            (unsigned(a.y + b.y) < p.y.sources) &
                            (unsigned(a.x + b.x) < p.x.sources);
        return inside ? int(a.offset + b.offset) : -1;
      });
      next_weights.fetch(p.weight_reading, w, [&](int filter, unsigned term) {
        const int at = term_weights[entry_of(term)];
        return (filter < filters) & (at >= 0) ? filter * p.weights.filter + at : -1;
      });
    }
    if (first >= 0) {
      sums.add(sources, weights, terms - first, filters);
      if (next % LONGEST_RUN == 0 || next >= terms) {
        sums.join(totals, first < LONGEST_RUN);
        sums = {};
      }
    }
    __syncthreads();
  }
}

// Lanes follow the filters or the rows, whichever are neighbours in the result.
__device__ __forceinline__ void finish(const Product& p, const Epilogue& epilogue,
                                       const Planes& y_planes, T* y) {
  const int filters = p.filters - tile.first_filter, step = y_planes.plane_step();
  const int first_channel = tile.group * p.filters + tile.first_filter;
  const int residual_step = epilogue.ending.residual_planes.plane_step();
#pragma unroll 1
  for (unsigned first = threadIdx.x; first < ROWS * COLUMNS; first += BATCH * THREADS) {
    float sums[BATCH];
    int places[BATCH];
#pragma unroll
    for (int b = 0; b < BATCH; ++b) {
      const unsigned cell = first + b * THREADS;
      const int row = step == 1 ? cell / COLUMNS : cell % ROWS;
      const int column = step == 1 ? cell % COLUMNS : cell / ROWS;
      const Target target = targets[row];
      places[b] = -1;
      if (target.result < 0 || column >= filters) continue;
      places[b] = target.result + column * step;
      sums[b] = epilogue.joined(totals.total(row, column), first_channel + column,
                                target.residual + column * residual_step);
    }
#pragma unroll
    for (int b = 0; b < BATCH; ++b) {
      if (places[b] >= 0) y[places[b]] = epilogue.closed(sums[b]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    implicit_product(const T* __restrict__ x, Planes x_planes, const T* __restrict__ w,
                     const T* __restrict__ bias, const T* __restrict__ residual, Ending ending,
                     Product p, Planes y_planes, T* __restrict__ y) {
  for (int number = blockIdx.x; number < p.tiles; number += gridDim.x) {
    if (threadIdx.x == 0) tile = find_tile(p, number);
    __syncthreads();
    if (threadIdx.x < ROWS)
      describe_row(p, x_planes, y_planes, ending.residual_planes, threadIdx.x);
    multiply(p, reinterpret_cast<const Bits*>(x), x_planes, reinterpret_cast<const Bits*>(w));
    finish(p, {bias, residual, ending}, y_planes, y);
    __syncthreads();
  }
}
