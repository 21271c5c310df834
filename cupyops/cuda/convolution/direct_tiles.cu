// Direct convolution through a common window: K by K with a stride of S, and anything in depth.
//
// A thread takes a column of ROWS results in each of CHANNELS channels. A warp's accesses are then
// coalesced, and each element loaded serves all the thread's windows that hold it.

constexpr int ROWS = CHANNELS == 1 ? 8 : 4;
constexpr int TILE_BLOCK = 128;
// The blocks that must fit on a multiprocessor, which limit the registers. More would cause spills.
constexpr int CONV_BLOCKS = CHANNELS > 1 && S > 1 ? 3 : 4;
constexpr int INPUT_GRAD_BLOCKS = 4, WEIGHT_GRAD_BLOCKS = 5;
// How many windows that start earlier still cover the first input of a window.
constexpr int HALO = (K - 1) / S;

// The CHANNELS weights of a tap, which were packed side by side.
using Weights = Run<T, CHANNELS>;

// The weights from some source and tap onwards. Offsets take half the registers of pointers.
struct Filter {
  const Weights* packed;
  const Packing& packing;
  unsigned first;

  __device__ Filter from(Index source, Index tap) const {
    return {packed, packing, first + source * packing.source + tap * packing.tap};
  }
  __device__ Weights operator[](int tap) const { return packed[from(0, tap).first]; }
};

// What one load of a patch fetches.
enum Fetch { ELEMENT, COLUMN_PAIR, SOURCE_RUN };

// One thread's sums. In the transpose a tile is S inputs wide, and its top is that of a window, so
// that the row of taps between any two cells is a constant.
template <bool TRANSPOSED>
struct Tile {
  static constexpr int COLUMNS = TRANSPOSED ? S : 1;
  static constexpr int PATCH_HEIGHT = TRANSPOSED ? ROWS / S + HALO : (ROWS - 1) * S + K;
  static constexpr int PATCH_WIDTH = TRANSPOSED ? 1 + HALO : K;

  Real sums[CHANNELS][ROWS][COLUMNS] = {};

  // Adds one layer of one source, or of a run of them. The windows start `lag` columns late, which
  // lets pairs of columns start on even ones whatever the padding.
  template <Fetch FETCH>
  __device__ __forceinline__ void add(const Patch& patch, const Filter& filter, int lag) {
    constexpr int ACROSS = FETCH == COLUMN_PAIR ? 2 : 1,
                  SOURCES = FETCH == SOURCE_RUN ? CHANNELS : 1;
    // No two strips share a load, so taking large ones in turn only saves registers.
#pragma unroll(K > 3 || FETCH != ELEMENT ? 1 : PATCH_WIDTH)
    for (int first = 0; first < PATCH_WIDTH; first += ACROSS) {
      Real strip[ACROSS * SOURCES][PATCH_HEIGHT];
      patch.from_column(first).read<PATCH_HEIGHT, 1, ACROSS * SOURCES>([&](int j, const Real* run) {
#pragma unroll
        for (int i = 0; i < ACROSS * SOURCES; ++i) strip[i][j] = run[i];
      });
      for_each_cell<ACROSS, COLUMNS, SOURCES>([&](int k, int c, int s) {
        const int tx = (TRANSPOSED ? c + (HALO - first - k) * S : first + k) - lag;
        if (S > 1 && (tx < 0 || tx >= K)) return;
        add_column(strip[k + s], c, filter.from(s, tx));
      });
    }
  }

  // Adds a column of the patch, times a column of taps, to column `c` of the sums.
  __device__ __forceinline__ void add_column(const Real (&elements)[PATCH_HEIGHT], int c,
                                             const Filter& filter) {
#pragma unroll
    for (int ty = 0; ty < K; ++ty) {
      const Weights weights = filter[ty * K];
      for_each_cell<1, CHANNELS, ROWS>([&](int, int f, int r) {
        if (TRANSPOSED && (r - ty) % S != 0) return;
        const int j = TRANSPOSED ? (r - ty) / S + HALO : r * S + ty;
        sums[f][r][c] += elements[j] * widened(weights.values[f]);
      });
    }
  }

  // Calls finish(sum, f, pixel) on the cells that lie in the target, and stores what it gives.
  template <class Finish>
  __device__ __forceinline__ void store(Point corner, const Divisor& height, const Divisor& width,
                                        const Planes& planes, T* target, Index first_plane,
                                        Finish finish) const {
    const bool in_runs = has_channel_runs(target, planes);
    const bool in_pairs = TRANSPOSED && has_column_pairs(target, planes, width);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      if (!within(corner.y + r, height)) continue;
      const Index at = (corner.z * height.value + corner.y + r) * width.value + corner.x;
      const auto cell = [&](int f, int c) -> T& {
        return planes.of(target, first_plane + f)[at + c];
      };
      Run<T, COLUMNS> rows[CHANNELS];
#pragma unroll
      for (int c = 0; c < COLUMNS; ++c) {
        if (c > 0 && corner.x + c >= width.value) continue;
        Run<T, CHANNELS> pixel;
#pragma unroll
        for (int f = 0; f < CHANNELS; ++f) {
          rows[f].values[c] = pixel.values[f] = finish(sums[f][r][c], f, at + c);
          if (!in_runs && !in_pairs) cell(f, c) = pixel.values[f];
          if (in_pairs && c == COLUMNS - 1) store_run(&cell(f, 0), rows[f]);
        }
        if (in_runs) store_run(&cell(0, c), pixel);
      }
    }
  }
};

template <bool TRANSPOSED>
__device__ __forceinline__ void convolve_tiles(const T* __restrict__ source, const Planes& sources,
                                               const T* __restrict__ w, const Packing& packing,
                                               const Epilogue& epilogue, const Windows& windows,
                                               const Groups& groups, const Tiles& tiles,
                                               const Planes& targets, T* __restrict__ target) {
  const Divisor& height = TRANSPOSED ? windows.y.output : windows.y.input;
  const Divisor& width = TRANSPOSED ? windows.x.output : windows.x.input;
  const bool in_runs = has_channel_runs(source, sources) && groups.sources % CHANNELS == 0;
  const bool in_pairs = !TRANSPOSED && has_column_pairs(source, sources, width);
  const int lag = TRANSPOSED || in_pairs ? unsigned(windows.x.before) % S : 0;
  FOR_EACH_ITEM(item, tiles.total) {
    Index block = item;
    const Point place = tiles.peel(block);
    const Groups::Target found = groups.find(block);
    const Span layers = TRANSPOSED ? windows.z.readers(place.z) : windows.z.reads(place.z);
    Point corner{place.z, place.y * ROWS, place.x};
    Index y = corner.y * S - windows.y.before, x = corner.x * S - windows.x.before - lag;
    if constexpr (TRANSPOSED) {
      corner = {place.z, place.y * ROWS - windows.y.before % S, place.x * S};
      y = place.y * (ROWS / S) + windows.y.before / S - HALO;
      x = place.x + windows.x.before / S + lag - HALO;
    }

    const Filter whole{reinterpret_cast<const Weights*>(w), packing,
                       unsigned(packing.first_of(groups, found))};
    Tile<TRANSPOSED> tile;
#pragma unroll 1
    for (Index s = 0; s < groups.sources; s += in_runs ? CHANNELS : 1) {
      const auto plane = sources.of(source, found.first_source + s);
#pragma unroll 1
      for (Index z = layers.first, tz = layers.tap; z < layers.end;
           z += layers.step, tz += layers.tap_step) {
        const Patch patch{plane, height, width, z, y, x};
        const Filter filter = whole.from(s, tz * K * K);
        if (in_runs) {
          tile.template add<SOURCE_RUN>(patch, filter, lag);
        } else if (in_pairs) {
          tile.template add<COLUMN_PAIR>(patch, filter, lag);
        } else {
          tile.template add<ELEMENT>(patch, filter, TRANSPOSED ? lag : 0);
        }
      }
    }

    tile.store(corner, TRANSPOSED ? windows.y.input : windows.y.output,
               TRANSPOSED ? windows.x.input : windows.x.output, targets, target, block * CHANNELS,
               [&](Real sum, int f, Index pixel) {
                 return epilogue(sum, found.channel * CHANNELS + f, {block * CHANNELS + f, pixel});
               });
  }
}

extern "C" __global__ void __launch_bounds__(TILE_BLOCK, CONV_BLOCKS)
    conv_tiles(const T* __restrict__ x, Planes x_planes, const T* __restrict__ w, Packing packing,
               const T* __restrict__ bias, const T* __restrict__ residual, Ending ending,
               Windows windows, Groups groups, Tiles tiles, Planes y_planes, T* __restrict__ y) {
  convolve_tiles<false>(x, x_planes, w, packing, {bias, residual, ending}, windows, groups, tiles,
                        y_planes, y);
}

extern "C" __global__ void __launch_bounds__(TILE_BLOCK, INPUT_GRAD_BLOCKS)
    input_grad_tiles(const T* __restrict__ gy, Planes gy_planes, const T* __restrict__ w,
                     Packing packing, const T* __restrict__ bias, const T* __restrict__ residual,
                     Ending ending, Windows windows, Groups groups, Tiles tiles, Planes gx_planes,
                     T* __restrict__ gx) {
  convolve_tiles<true>(gy, gy_planes, w, packing, {bias, residual, ending}, windows, groups, tiles,
                       gx_planes, gx);
}

// A task is one layer of CHANNELS filters on one channel. The tiles cover the outputs of all
// images, and a row of them may run past the last column.
extern "C" __global__ void __launch_bounds__(TILE_BLOCK, WEIGHT_GRAD_BLOCKS)
    weight_grad_tiles(const T* __restrict__ x, Planes x_planes, const T* __restrict__ gy,
                      Planes gy_planes, Windows windows, Groups groups, Tasks tasks, Tiles tiles,
                      Real* __restrict__ parts) {
  constexpr int PATCH_HEIGHT = Tile<false>::PATCH_HEIGHT;
  const bool in_runs = has_channel_runs(gy, gy_planes);
  const bool in_pairs = has_column_pairs(x, x_planes, windows.x.input);
  FOR_EACH_ITEM(item, tasks.threads) {
    const Task task = tasks.find(item);
    Real sums[CHANNELS * K * K] = {};
#pragma unroll 1
    for (Index n = task.first; n < tiles.total; n += task.step) {
      Index image = n;
      const Point place = tiles.peel(image);
      const Point o{place.z, place.y * ROWS, place.x}, start = windows.start(o);
      const Index z = start.z + task.piece * windows.z.dilation.value;
      if (!within(z, windows.z.input)) continue;
      const Index block = image * tasks.filters.value + task.filter;
      const Index rows = within(o.x, windows.x.output) ? windows.y.output.value - o.y : 0;

      Real factors[ROWS][CHANNELS];
      const auto upstream = [&](int f) {
        const auto plane = gy_planes.of(gy, block * CHANNELS + f);
        return Patch{plane, windows.y.output, windows.x.output, o.z, o.y, o.x};
      };
      if (in_runs) {
        upstream(0).read<ROWS, 1, CHANNELS>([&](int r, const Real* run) {
#pragma unroll
          for (int f = 0; f < CHANNELS; ++f) factors[r][f] = run[f];
        });
      } else {
#pragma unroll
        for (int f = 0; f < CHANNELS; ++f) {
          upstream(f).read<ROWS, 1>([&](int r, const Real* run) { factors[r][f] = *run; });
        }
      }

      const auto use = [&](int j, const Real* row) {
        for_each_cell<CHANNELS, ROWS, K>([&](int f, int r, int k) {
          const int ty = j - r * S;
          // Rows past the output must be skipped, since zero times an infinity is NaN.
          if (ty >= 0 && ty < K && r < rows) sums[(f * K + ty) * K + k] += row[k] * factors[r][f];
        });
      };
      const auto plane = x_planes.of(x, groups.find(block).first_source + task.channel);
      const Patch patch{plane, windows.y.input, windows.x.input, z, start.y, start.x};
      const Index needed = (rows - 1) * S + K;
      if (in_pairs) {
        patch.read_in_pairs<PATCH_HEIGHT>(use, needed);
      } else {
        patch.read<PATCH_HEIGHT, K>(use, needed);
      }
    }

    Real* part = tasks.part_of(parts, task);
    tasks.total(task, sums, [&](int n, Real total) {
      const Index tap = task.piece * K * K + n % (K * K);
      part[n / (K * K) * tasks.steps.filter + tap * tasks.steps.tap] = total;
    });
  }
}
