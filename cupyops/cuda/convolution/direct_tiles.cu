// Direct convolution through a common window: K by K with a stride of S, and anything in depth.
//
// A thread takes a column of ROWS results in each of CHANNELS channels. A warp's accesses are then
// coalesced, and each element loaded serves all the thread's windows that hold it.

constexpr int ROWS = CHANNELS == 1 ? 8 : 4;
// Naming both lets the compiler take 168 registers, where it might spill to fit more blocks.
constexpr int TILE_BLOCK = 128, RESIDENT_BLOCKS = 3;
// How many windows that start earlier still cover the first input of a window.
constexpr int HALO = (K - 1) / S;

struct alignas(sizeof(T) * CHANNELS) Weights {
  T of[CHANNELS];
};

// Calls visit(row, column, element) on HEIGHT by WIDTH elements from (y, x), zero outside a layer.
template <int HEIGHT, int WIDTH, class Visit>
__device__ __forceinline__ void read_patch(const T* __restrict__ layer, const Divisor& height,
                                           const Divisor& width, Index y, Index x, Visit visit) {
  const T* row = layer + (static_cast<long long>(y) * width.value + x);
#pragma unroll
  for (int j = 0; j < HEIGHT; ++j, row += width.value) {
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) {
      visit(j, k, within(y + j, height) && within(x + k, width) ? widened(row[k]) : 0);
    }
  }
}

// `w` is (target, source, depth, K, K, CHANNELS). In the transpose a tile is S inputs wide and
// starts where a window does, so that the tap between any two cells is a constant.
template <bool TRANSPOSED>
__device__ __forceinline__ void convolve_tiles(const T* __restrict__ source,
                                               const T* __restrict__ w, const T* __restrict__ bias,
                                               const Windows& windows, const Groups& groups,
                                               const Tiles& tiles, T* __restrict__ target) {
  constexpr int COLUMNS = TRANSPOSED ? S : 1;
  constexpr int PATCH_HEIGHT = TRANSPOSED ? ROWS / S + HALO : (ROWS - 1) * S + K;
  constexpr int PATCH_WIDTH = TRANSPOSED ? 1 + HALO : K;
  const Divisor& height = TRANSPOSED ? windows.y.output : windows.y.input;
  const Divisor& width = TRANSPOSED ? windows.x.output : windows.x.input;
  const Index source_size = TRANSPOSED ? windows.outputs : windows.inputs;
  FOR_EACH_ITEM(item, tiles.total) {
    Index block = item;
    const Point tile = tiles.peel(block);
    const Groups::Target found = groups.find(block);
    const Span layers = TRANSPOSED ? windows.z.readers(tile.z) : windows.z.reads(tile.z);
    Point corner{tile.z, tile.y * ROWS, tile.x};
    Index y = corner.y * S - windows.y.before, x = corner.x * S - windows.x.before;
    if constexpr (TRANSPOSED) {
      corner = {tile.z, tile.y * ROWS - windows.y.before % S, tile.x * S - windows.x.before % S};
      y = tile.y * (ROWS / S) + windows.y.before / S - HALO;
      x = tile.x + windows.x.before / S - HALO;
    }

    Real sums[CHANNELS][ROWS][COLUMNS] = {};
#pragma unroll 1
    for (Index s = 0; s < groups.sources; ++s) {
      const T* plane = plane_of(source, found.first_source + s, source_size);
      const Index pair = found.channel * groups.sources + s;
#pragma unroll 1
      for (Index z = layers.first, tz = layers.tap; z < layers.end;
           z += layers.step, tz += layers.tap_step) {
        const Weights* filter =
            reinterpret_cast<const Weights*>(w) + (pair * windows.z.kernel.value + tz) * K * K;
        Real weights[K * K][CHANNELS];
#pragma unroll
        for (int tap = 0; tap < K * K; ++tap) {
          const Weights loaded = filter[tap];
#pragma unroll
          for (int f = 0; f < CHANNELS; ++f) weights[tap][f] = widened(loaded.of[f]);
        }
        const auto use = [&](int j, int k, Real element) {
          for_each_cell<CHANNELS, ROWS, COLUMNS>([&](int f, int r, int c) {
            const int ty = TRANSPOSED ? r - (j - HALO) * S : j - r * S;
            const int tx = TRANSPOSED ? c - (k - HALO) * S : k;
            if (ty >= 0 && ty < K && tx < K) sums[f][r][c] += element * weights[ty * K + tx][f];
          });
        };
        const T* layer = plane + z * height.value * width.value;
        read_patch<PATCH_HEIGHT, PATCH_WIDTH>(layer, height, width, y, x, use);
      }
    }

    for_each_cell<CHANNELS, ROWS, COLUMNS>([&](int f, int r, int c) {
      const Point cell{corner.z, corner.y + r, corner.x + c};
      if (!(TRANSPOSED ? windows.has_input(cell) : windows.has_output(cell))) return;
      const Index at = TRANSPOSED ? windows.flat_input(cell) : windows.flat_output(cell);
      const Index size = TRANSPOSED ? windows.inputs : windows.outputs;
      plane_of(target, block * CHANNELS + f, size)[at] =
          finished(sums[f][r][c], bias, found.channel * CHANNELS + f);
    });
  }
}

extern "C" __global__ void __launch_bounds__(TILE_BLOCK, RESIDENT_BLOCKS)
    conv_tiles(const T* __restrict__ x, const T* __restrict__ w, const T* __restrict__ bias,
               Windows windows, Groups groups, Tiles tiles, T* __restrict__ y) {
  convolve_tiles<false>(x, w, bias, windows, groups, tiles, y);
}

extern "C" __global__ void __launch_bounds__(TILE_BLOCK, RESIDENT_BLOCKS)
    input_grad_tiles(const T* __restrict__ gy, const T* __restrict__ w, const T* __restrict__ bias,
                     Windows windows, Groups groups, Tiles tiles, T* __restrict__ gx) {
  convolve_tiles<true>(gy, w, bias, windows, groups, tiles, gx);
}

// A task is one layer of CHANNELS filters on one channel. The tiles cover the outputs of all
// images.
extern "C" __global__ void __launch_bounds__(TILE_BLOCK, RESIDENT_BLOCKS)
    weight_grad_tiles(const T* __restrict__ x, const T* __restrict__ gy, Windows windows,
                      Groups groups, Tasks tasks, Tiles tiles, Real* __restrict__ parts) {
  FOR_EACH_ITEM(item, tasks.threads) {
    const Task task = tasks.find(item);
    Real sums[CHANNELS * K * K] = {};
#pragma unroll 1
    for (Index n = task.split * WARP + item % WARP; n < tiles.total; n += tasks.splits * WARP) {
      Index image = n;
      const Point tile = tiles.peel(image);
      const Point o{tile.z, tile.y * ROWS, tile.x}, start = windows.start(o);
      const Index z = start.z + task.piece * windows.z.dilation.value;
      if (!within(z, windows.z.input)) continue;
      const Index block = image * tasks.filters.value + task.filter;
      const Index rows = windows.y.output.value - o.y;

      Real factors[CHANNELS][ROWS];
      for_each_cell<1, CHANNELS, ROWS>([&](int, int f, int r) {
        const T* plane = plane_of(gy, block * CHANNELS + f, windows.outputs);
        factors[f][r] = r < rows ? widened(plane[windows.flat_output({o.z, o.y + r, o.x})]) : 0;
      });
      const auto use = [&](int j, int k, Real element) {
        for_each_cell<1, CHANNELS, ROWS>([&](int, int f, int r) {
          const int ty = j - r * S;
          // Rows past the output must be skipped, since zero times an infinity is NaN.
          if (ty >= 0 && ty < K && r < rows) sums[(f * K + ty) * K + k] += element * factors[f][r];
        });
      };
      const T* plane = plane_of(x, groups.find(block).first_source + task.channel, windows.inputs);
      read_patch<(ROWS - 1) * S + K, K>(plane + windows.flat_input({z, 0, 0}), windows.y.input,
                                        windows.x.input, start.y, start.x, use);
    }

    Real* part = plane_of(parts, task.split, tasks.weights);
    total_over_warp(sums, [&](int n, Real total) {
      const Index pair = (task.filter * CHANNELS + n / (K * K)) * groups.sources + task.channel;
      part[(pair * tasks.pieces.value + task.piece) * K * K + n % (K * K)] = total;
    });
  }
}
