// Multiplying panels, with tensor cores or without, and adding up a tile's sums.

// A tile's sums in shared memory, one set for each slice. Columns are shuffled by row, so that no
// two lanes meet in a bank, whether they follow a row, a column or the pattern of `Sums`.
struct Totals {
  float values[SLICES][ROWS][COLUMNS];

  __device__ float& at(int slice, unsigned row, unsigned column) {
    return values[slice][row][column ^ ((row & 1) | (row & 6) << 2 | (row & 24) >> 2)];
  }

  __device__ float total(unsigned row, unsigned column) {
    float sum = at(0, row, column);
#pragma unroll
    for (int slice = 1; slice < SLICES; ++slice) sum += at(slice, row, column);
    return sum;
  }
};

// A thread's sums, in blocks of 16 by 8 that a warp shares as tensor_cores.cuh describes.
struct Sums {
  static constexpr int DOWN = WARP_ROWS / 16, ACROSS = WARP_COLUMNS / 8;
  float blocks[DOWN][ACROSS][4] = {};

  __device__ static unsigned lane() { return threadIdx.x % WARP; }
  __device__ static unsigned warp() { return threadIdx.x / WARP; }
  __device__ static unsigned slice() { return warp() % SLICES; }
  __device__ static unsigned top() { return warp() / SLICES % (ROWS / WARP_ROWS) * WARP_ROWS; }
  __device__ static unsigned left() { return warp() / SLICES / (ROWS / WARP_ROWS) * WARP_COLUMNS; }

  // A thread has two rows and two columns in each block.
  __device__ static unsigned row(int i) { return top() + lane() / 4 + 8 * i; }
  __device__ static unsigned column(int j) { return left() + lane() % 4 * 2 + j % 2 + j / 2 * 8; }
  __device__ float& at(int i, int j) { return blocks[i / 2][j / 2][i % 2 * 2 + j % 2]; }

  // Multiplies this warp's slice of a step, in which only so many terms and columns count.
  __device__ __forceinline__ void add(Panel<ROWS>& a, Panel<COLUMNS>& b, int terms, int columns) {
    const int first = slice() * WARP_CHUNKS;
    if constexpr (TENSOR_CORES) {
      if (first * PER_CHUNK >= terms) return;
#pragma unroll
      for (int chunk = 0; chunk < WARP_CHUNKS; chunk += 2) add_on_tensor_cores(a, b, first + chunk);
    } else {
#pragma unroll 1
      for (int chunk = first; chunk < first + WARP_CHUNKS && chunk * PER_CHUNK < terms; ++chunk) {
        // The gradient of an image has few columns, and would be nearly all padding.
        columns <= 8 ? add_in_turn<2>(a, b, chunk) : add_in_turn<2 * ACROSS>(a, b, chunk);
      }
    }
  }

  __device__ __forceinline__ void add_on_tensor_cores(Panel<ROWS>& a, Panel<COLUMNS>& b,
                                                      int chunk) {
    unsigned right[ACROSS / 2][4];
#pragma unroll
    for (int j = 0; j < ACROSS / 2; ++j) {
      const unsigned own = left() + 16 * j + lane() / 16 * 8 + lane() % 8;
      load_matrices(&b.at(own, chunk + lane() / 8 % 2), right[j]);
    }
#pragma unroll
    for (int i = 0; i < DOWN; ++i) {
      unsigned quarters[4];
      load_matrices(&a.at(top() + 16 * i + lane() % 16, chunk + lane() / 16), quarters);
#pragma unroll
      for (int j = 0; j < ACROSS; ++j) {
        const unsigned* halves = right[j / 2] + j % 2 * 2;
        multiply_matrices(quarters, {halves[0], halves[1]}, blocks[i][j]);
      }
    }
  }

  template <int WIDTH>
  __device__ __forceinline__ void add_in_turn(Panel<ROWS>& a, Panel<COLUMNS>& b, int chunk) {
    float right[WIDTH][PER_CHUNK];
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) widen(b.at(column(j), chunk), right[j]);
#pragma unroll
    for (int i = 0; i < 2 * DOWN; ++i) {
      float own[PER_CHUNK];
      widen(a.at(row(i), chunk), own);
#pragma unroll
      for (int j = 0; j < WIDTH; ++j) {
        float sum = at(i, j);
#pragma unroll
        for (int k = 0; k < PER_CHUNK; ++k) sum += own[k] * right[j][k];
        at(i, j) = sum;
      }
    }
  }

  __device__ __forceinline__ static void widen(const Chunk& stored, float (&values)[PER_CHUNK]) {
    const Chunk chunk = stored;
    T elements[PER_CHUNK];
    memcpy(elements, &chunk, sizeof chunk);
#pragma unroll
    for (int k = 0; k < PER_CHUNK; ++k) values[k] = widened(elements[k]);
  }

  __device__ __forceinline__ void join(Totals& totals, bool is_first) {
#pragma unroll
    for (int i = 0; i < 2 * DOWN; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * ACROSS; ++j) {
        float& total = totals.at(slice(), row(i), column(j));
        total = is_first ? at(i, j) : total + at(i, j);
      }
    }
  }
};
