// Affine grids and their transpose, in double precision. A block takes a chunk of one item's
// elements. Its size is a multiple of either rank, so each thread keeps to one row of theta.

constexpr int THREADS = 192, CHUNK = 32 * THREADS;  // as in affine.py

// One axis of a lattice, whose points lie from -1 to 1. `step` is the reciprocal of `span`.
struct Axis {
  Divisor points;
  double span, step;

  // Takes this axis off a flat position, and gives its coordinate.
  __device__ double peel(Index& position) const {
    const double twice = 2 * points.peel(position) + 1 - points.value;
    // Division is slow, and only double could tell that a product misses 1.
    return sizeof(T) == sizeof(double) ? twice / span : twice * step;
  }
};

// `elements` and `chunks` are those of one item, and `blocks` are all the items' chunks.
struct Lattice {
  Axis x, y, z;
  Divisor rank, chunks;
  Index elements, blocks;
};

// Calls `visit(element, x, y, z)` on the calling thread's elements of a chunk.
template <class Visit>
__device__ void for_each_element(const Lattice& lattice, Index item, Index chunk, Visit visit) {
  const Index end = min((chunk + 1) * CHUNK, lattice.elements);
#pragma unroll 4
  for (Index element = chunk * CHUNK + threadIdx.x; element < end; element += THREADS) {
    Index point = lattice.rank.quotient(element);
    const double x = lattice.x.peel(point), y = lattice.y.peel(point), z = lattice.z.peel(point);
    visit(item * lattice.elements + element, x, y, z);
  }
}

extern "C" __global__ void affine_grid(const T* __restrict__ theta, Lattice lattice,
                                       T* __restrict__ grid) {
  const int rank = lattice.rank.value, component = threadIdx.x % rank;
  for (Index block = blockIdx.x; block < lattice.blocks; block += gridDim.x) {
    Index item = block;
    const Index chunk = lattice.chunks.peel(item);
    const T* row = theta + (item * rank + component) * (rank + 1);
    const double by_x = widened(row[0]), by_y = widened(row[1]), shift = widened(row[rank]);
    const double by_z = rank == 3 ? widened(row[2]) : 0;
    for_each_element(lattice, item, chunk, [&](Index element, double x, double y, double z) {
      grid[element] = T(SumType<T>(by_x * x + (by_y * y + (by_z * z + shift))));
    });
  }
}

// `partials` is (N, chunks, rank, rank + 1). Each sum has a fixed order.
extern "C" __global__ void affine_grid_transpose(const T* __restrict__ grid, Lattice lattice,
                                                 double* __restrict__ partials) {
  constexpr int LAST_THREADS = 6;  // Halving down to this many keeps the components apart.
  __shared__ double sums[4][THREADS];
  const int rank = lattice.rank.value, thread = threadIdx.x;
  for (Index block = blockIdx.x; block < lattice.blocks; block += gridDim.x) {
    Index item = block;
    const Index chunk = lattice.chunks.peel(item);
    double own[4] = {};
    for_each_element(lattice, item, chunk, [&](Index element, double x, double y, double z) {
      const double value = widened(grid[element]);
      own[0] += value * x;
      own[1] += value * y;
      own[2] += value * z;
      own[3] += value;
    });

#pragma unroll
    for (int term = 0; term < 4; ++term) sums[term][thread] = own[term];
    __syncthreads();
    for (int half = THREADS / 2; half >= LAST_THREADS; half /= 2) {
      if (thread < half) {
#pragma unroll
        for (int term = 0; term < 4; ++term) {
          sums[term][thread] = own[term] += sums[term][thread + half];
        }
      }
      __syncthreads();
    }
    if (thread < rank * (rank + 1)) {
      const int component = thread / (rank + 1), column = thread % (rank + 1);
      const double* terms = sums[column == rank ? 3 : column];
      double total = 0;
      for (int i = component; i < LAST_THREADS; i += rank) total += terms[i];
      partials[block * rank * (rank + 1) + thread] = total;
    }
    __syncthreads();
  }
}
