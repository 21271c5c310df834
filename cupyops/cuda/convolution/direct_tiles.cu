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

// Calls visit(row, column, element) on HEIGHT by WIDTH elements from (y, x), zero outside layer z.
template <int HEIGHT, int WIDTH, class Visit>
__device__ __forceinline__ void read_patch(Plane<const T> plane, Index z, const Divisor& height,
                                           const Divisor& width, Index y, Index x, Visit visit) {
  // Offsets take half the registers of pointers. Those of elements outside may wrap round.
  const unsigned step = plane.step, to_next_row = (width.value - WIDTH) * step;
  unsigned at = ((unsigned(z) * height.value + y) * width.value + x) * step;
#pragma unroll
  for (int j = 0; j < HEIGHT; ++j, at += to_next_row) {
    // One comparison for each element, with a bound of zero in a row that is outside.
    const unsigned bound = within(y + j, height) ? width.value : 0;
#pragma unroll
    for (int k = 0; k < WIDTH; ++k, at += step) {
      visit(j, k, unsigned(x + k) < bound ? widened(plane.first[at]) : 0);
    }
  }
}

// `w` has the CHANNELS weights of a tap side by side. In the transpose a tile is S inputs wide and
// starts where a window does, so that the tap between any two cells is a constant.
template <bool TRANSPOSED>
__device__ __forceinline__ void convolve_tiles(const T* __restrict__ source, const Planes& sources,
                                               const T* __restrict__ w, const Packing& packing,
                                               const Epilogue& epilogue, const Windows& windows,
                                               const Groups& groups, const Tiles& tiles,
                                               const Planes& targets, T* __restrict__ target) {
  constexpr int COLUMNS = TRANSPOSED ? S : 1;
  constexpr int PATCH_HEIGHT = TRANSPOSED ? ROWS / S + HALO : (ROWS - 1) * S + K;
  constexpr int PATCH_WIDTH = TRANSPOSED ? 1 + HALO : K;
  const Divisor& height = TRANSPOSED ? windows.y.output : windows.y.input;
  const Divisor& width = TRANSPOSED ? windows.x.output : windows.x.input;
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
      const auto plane = sources.of(source, found.first_source + s);
      const Index pair = packing.first_of(groups, found) + s * packing.source;
#pragma unroll 1
      for (Index z = layers.first, tz = layers.tap; z < layers.end;
           z += layers.step, tz += layers.tap_step) {
        const Weights* filter =
            reinterpret_cast<const Weights*>(w) + (pair + tz * K * K * packing.tap);
        // No two columns share a load, so taking a wide patch's in turn only saves registers.
#pragma unroll(K > 3 ? 1 : PATCH_WIDTH)
        for (int k = 0; k < PATCH_WIDTH; ++k) {
          const int first_tx = TRANSPOSED ? (HALO - k) * S : k;
          Real weights[COLUMNS][K][CHANNELS];
          for_each_cell<1, COLUMNS, K>([&](int, int c, int ty) {
            const Weights loaded = filter[(ty * K + min(first_tx + c, K - 1)) * packing.tap];
#pragma unroll
            for (int f = 0; f < CHANNELS; ++f) weights[c][ty][f] = widened(loaded.of[f]);
          });
          const auto use = [&](int j, int, Real element) {
            for_each_cell<CHANNELS, ROWS, COLUMNS>([&](int f, int r, int c) {
              const int ty = TRANSPOSED ? r - (j - HALO) * S : j - r * S;
              const bool meets = ty >= 0 && ty < K && (c == 0 || first_tx + c < K);
              if (meets) sums[f][r][c] += element * weights[c][ty][f];
            });
          };
          read_patch<PATCH_HEIGHT, 1>(plane, z, height, width, y, x + k, use);
        }
      }
    }

    for_each_cell<CHANNELS, ROWS, COLUMNS>([&](int f, int r, int c) {
      const Point cell{corner.z, corner.y + r, corner.x + c};
      if (!(TRANSPOSED ? windows.has_input(cell) : windows.has_output(cell))) return;
      const Index at = TRANSPOSED ? windows.flat_input(cell) : windows.flat_output(cell);
      const Index plane = block * CHANNELS + f;
      targets.of(target, plane)[at] =
          epilogue(sums[f][r][c], found.channel * CHANNELS + f, {plane, at});
    });
  }
}

extern "C" __global__ void __launch_bounds__(TILE_BLOCK, RESIDENT_BLOCKS)
    conv_tiles(const T* __restrict__ x, Planes x_planes, const T* __restrict__ w, Packing packing,
               const T* __restrict__ bias, const T* __restrict__ residual, Ending ending,
               Windows windows, Groups groups, Tiles tiles, Planes y_planes, T* __restrict__ y) {
  convolve_tiles<false>(x, x_planes, w, packing, {bias, residual, ending}, windows, groups, tiles,
                        y_planes, y);
}

extern "C" __global__ void __launch_bounds__(TILE_BLOCK, RESIDENT_BLOCKS)
    input_grad_tiles(const T* __restrict__ gy, Planes gy_planes, const T* __restrict__ w,
                     Packing packing, const T* __restrict__ bias, const T* __restrict__ residual,
                     Ending ending, Windows windows, Groups groups, Tiles tiles, Planes gx_planes,
                     T* __restrict__ gx) {
  convolve_tiles<true>(gy, gy_planes, w, packing, {bias, residual, ending}, windows, groups, tiles,
                       gx_planes, gx);
}

// A task is one layer of CHANNELS filters on one channel. The tiles cover the outputs of all
// images.
extern "C" __global__ void __launch_bounds__(TILE_BLOCK, RESIDENT_BLOCKS)
    weight_grad_tiles(const T* __restrict__ x, Planes x_planes, const T* __restrict__ gy,
                      Planes gy_planes, Windows windows, Groups groups, Tasks tasks, Tiles tiles,
                      Real* __restrict__ parts) {
  FOR_EACH_ITEM(item, tasks.threads) {
    const Task task = tasks.find(item);
    Real sums[CHANNELS * K * K] = {};
#pragma unroll 1
    for (Index n = task.first; n < tiles.total; n += task.step) {
      Index image = n;
      const Point tile = tiles.peel(image);
      const Point o{tile.z, tile.y * ROWS, tile.x}, start = windows.start(o);
      const Index z = start.z + task.piece * windows.z.dilation.value;
      if (!within(z, windows.z.input)) continue;
      const Index block = image * tasks.filters.value + task.filter;
      const Index rows = windows.y.output.value - o.y;

      Real factors[CHANNELS][ROWS];
      for_each_cell<1, CHANNELS, ROWS>([&](int, int f, int r) {
        const auto plane = gy_planes.of(gy, block * CHANNELS + f);
        factors[f][r] = r < rows ? widened(plane[windows.flat_output({o.z, o.y + r, o.x})]) : 0;
      });
      const auto use = [&](int j, int k, Real element) {
        for_each_cell<1, CHANNELS, ROWS>([&](int, int f, int r) {
          const int ty = j - r * S;
          // Rows past the output must be skipped, since zero times an infinity is NaN.
          if (ty >= 0 && ty < K && r < rows) sums[(f * K + ty) * K + k] += element * factors[f][r];
        });
      };
      const auto plane = x_planes.of(x, groups.find(block).first_source + task.channel);
      read_patch<(ROWS - 1) * S + K, K>(plane, z, windows.y.input, windows.x.input, start.y,
                                        start.x, use);
    }

    Real* part = start_of(parts, task.split, tasks.weights);
    total_over_task(tasks, sums, [&](int n, Real total) {
      const Index pair = (task.filter * CHANNELS + n / (K * K)) * groups.sources + task.channel;
      part[(pair * tasks.pieces.value + task.piece) * K * K + n % (K * K)] = total;
    });
  }
}
