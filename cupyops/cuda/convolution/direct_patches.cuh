// How the tiled kernels reach memory. Where a thread's elements lie side by side, one instruction
// moves them, or each of its requests would touch the same sectors and use only a part of them.

template <int N>
__device__ bool starts_run(const T* array) {
  return size_t(array) % sizeof(Run<T, N>) == 0;
}

// Whether each block of CHANNELS channels is a run, as it can be where the channels are last.
__device__ bool has_channel_runs(const T* array, const Planes& planes) {
  return CHANNELS > 1 && planes.interleaved.value % CHANNELS == 0 && starts_run<CHANNELS>(array);
}

// Whether each even column makes a run with the next. That serves windows with a stride of two.
__device__ bool has_column_pairs(const T* array, const Planes& planes, const Divisor& width) {
  return S == 2 && planes.interleaved.value == 1 && width.value % 2 == 0 && starts_run<2>(array);
}

// The elements from (y, x) onwards in layer z of a plane, with zeros outside it.
struct Patch {
  Plane<const T> plane;
  const Divisor &height, &width;
  Index z, y, x;

  __device__ Patch from_column(int k) const { return {plane, height, width, z, y, x + k}; }

  // Calls visit(j, row) on HEIGHT rows. Each holds RUNS runs of N, which start APART columns apart.
  // It stops half way if no more are `needed`. That branch also keeps the compiler from starting
  // every load at once, which would take a register for each.
  template <int HEIGHT, int RUNS, int N = 1, int APART = 1, class Visit>
  __device__ __forceinline__ void read(Visit visit, Index needed = HEIGHT) const {
    // Offsets take half the registers of pointers. Those of elements outside may wrap round.
    const unsigned step = APART * plane.step, to_next_row = width.value * plane.step - RUNS * step;
    unsigned at = ((unsigned(z) * height.value + y) * width.value + x) * plane.step;
#pragma unroll
    for (int j = 0; j < HEIGHT; ++j, at += to_next_row) {
      if (j == HEIGHT / 2 && j >= needed) return;
      // One comparison for each run, with a bound of zero in a row that is outside.
      const unsigned bound = within(y + j, height) ? width.value : 0;
      Real row[RUNS * N];
#pragma unroll
      for (int k = 0; k < RUNS; ++k, at += step) {
        Run<T, N> run{};
        if (unsigned(x + k * APART) < bound) run = load_run<N>(&plane.first[at]);
#pragma unroll
        for (int i = 0; i < N; ++i) row[k * N + i] = widened(run.values[i]);
      }
      visit(j, row);
    }
  }

  // Likewise with rows of K columns, from a plane that `has_column_pairs`.
  template <int HEIGHT, class Visit>
  __device__ __forceinline__ void read_in_pairs(Visit visit, Index needed) const {
    const int odd = x & 1;
    const auto trim = [&](int j, const Real* pairs) {
      Real row[K];
#pragma unroll
      for (int k = 0; k < K; ++k) row[k] = odd ? pairs[k + 1] : pairs[k];
      visit(j, row);
    };
    from_column(-odd).read<HEIGHT, K / 2 + 1, 2, 2>(trim, needed);
  }
};
