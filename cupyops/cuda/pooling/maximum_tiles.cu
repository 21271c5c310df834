// Max pooling and its gradient through a common window: KZ by K by K, with a stride of S.
//
// A thread takes a column of results, so a warp's accesses are coalesced and a row that several
// windows share is loaded once.

constexpr int SZ = KZ > 1 ? S : 1;
// A tile, counted in windows.
constexpr int LAYERS = KZ > SZ ? 2 : 1;
constexpr int ROWS = 4;

// Coordinates in the padding are moved to the border. Every window touches the input, so that only
// repeats one of its own elements.
__device__ Index clamp(Index position, const Axis& axis) {
  return max(min(position, axis.input.value - 1), Index(0));
}

__device__ void meet_tap(Candidate& best, Candidate other, int tap, int taps) {
  if (tap == 0) {
    best = other;
  } else if (tap > 0 && tap < taps) {
    best.meet_later(other);
  }
}

// Finds the maxima one axis at a time, which keeps the order of ties.
__device__ void search_tile(Plane<const Bits> plane, const Windows& windows, Point o,
                            Candidate (&best)[LAYERS][ROWS]) {
  const Point start = windows.start(o);
#pragma unroll
  for (int i = 0; i < (LAYERS - 1) * SZ + KZ; ++i) {
    Candidate in_layer[ROWS];
#pragma unroll
    for (int j = 0; j < (ROWS - 1) * S + K; ++j) {
      const Index row =
          windows.flat_input({clamp(start.z + i, windows.z), clamp(start.y + j, windows.y), 0});
      Candidate in_row;
#pragma unroll
      for (int k = 0; k < K; ++k) {
        const Index at = row + clamp(start.x + k, windows.x);
        meet_tap(in_row, {key_of(plane[at]), at}, k, K);
      }
#pragma unroll
      for (int r = 0; r < ROWS; ++r) meet_tap(in_layer[r], in_row, j - r * S, K);
    }
#pragma unroll
    for (int l = 0; l < LAYERS; ++l) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) meet_tap(best[l][r], in_layer[r], i - l * SZ, KZ);
    }
  }
}

template <bool ARGMAX>
__device__ void pool_tiles(const T* __restrict__ x, const Planes& x_planes, const Windows& windows,
                           const Tiles& tiles, const Planes& y_planes, T* __restrict__ y,
                           int* __restrict__ argmax) {
  FOR_EACH_ITEM(item, tiles.total) {
    Index number = item;
    const Point tile = tiles.peel(number);
    const Point o{tile.z * LAYERS, tile.y * ROWS, tile.x};
    const auto plane = x_planes.of(reinterpret_cast<const Bits*>(x), number);
    Candidate best[LAYERS][ROWS];
    search_tile(plane, windows, o, best);

    const auto maxima = y_planes.of(reinterpret_cast<Bits*>(y), number);
#pragma unroll
    for (int l = 0; l < LAYERS; ++l) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        if (o.z + l >= windows.z.output.value || o.y + r >= windows.y.output.value) continue;
        const Index output = windows.flat_output({o.z + l, o.y + r, o.x});
        const Index at = best[l][r].at;
        maxima[output] = plane[at];
        if constexpr (ARGMAX) y_planes.of(argmax, number)[output] = at;
      }
    }
  }
}

extern "C" __global__ void max_pool_tiles(const T* __restrict__ x, Planes x_planes, Windows windows,
                                          Tiles tiles, Planes y_planes, T* __restrict__ y) {
  pool_tiles<false>(x, x_planes, windows, tiles, y_planes, y, nullptr);
}

extern "C" __global__ void argmax_tiles(const T* __restrict__ x, Planes x_planes, Windows windows,
                                        Tiles tiles, Planes y_planes, T* __restrict__ y,
                                        int* __restrict__ argmax) {
  pool_tiles<true>(x, x_planes, windows, tiles, y_planes, y, argmax);
}

// A thread owns SZ by ROWS * S by S inputs, and asks each window over them where its maximum was.
extern "C" __global__ void scatter_tiles(const T* __restrict__ gy, Planes gy_planes,
                                         const int* __restrict__ argmax, Planes argmax_planes,
                                         Windows windows, Tiles tiles, Planes gx_planes,
                                         T* __restrict__ gx) {
  FOR_EACH_ITEM(item, tiles.total) {
    Index number = item;
    const Point tile = tiles.peel(number);
    const Point o{tile.z + windows.z.before / SZ, tile.y * ROWS + windows.y.before / S,
                  tile.x + windows.x.before / S};
    const Point start = windows.start(o);
    const auto terms = gy_planes.of(gy, number);
    const auto targets = argmax_planes.of(argmax, number);
    const Index corner = windows.flat_input(start);

    SumType<T> sums[SZ][ROWS * S][S] = {};
    for_each_cell<(KZ - 1) / SZ + 1, (K - 1) / S + ROWS, (K - 1) / S + 1>([&](int i, int j, int k) {
      // Where this window starts, counted in windows from the tile's corner.
      const Point from{i - (KZ - 1) / SZ, j - (K - 1) / S, k - (K - 1) / S};
      const Point window{o.z + from.z, o.y + from.y, o.x + from.x};
      const bool exists = windows.has_output(window);
      const Index target = exists ? targets[windows.flat_output(window)] : -1;
      const SumType<T> term = exists ? widened(terms[windows.flat_output(window)]) : 0;
      for_each_cell<SZ, ROWS * S, S>([&](int l, int r, int c) {
        const bool covered =
            l - from.z * SZ < KZ && r >= from.y * S && r - from.y * S < K && c - from.x * S < K;
        if (covered && target == corner + windows.flat_input({l, r, c})) sums[l][r][c] += term;
      });
    });

    const auto plane = gx_planes.of(gx, number);
    for_each_cell<SZ, ROWS * S, S>([&](int l, int r, int c) {
      if (windows.has_input({start.z + l, start.y + r, start.x + c})) {
        plane[corner + windows.flat_input({l, r, c})] = finished<T>(sums[l][r][c]);
      }
    });
  }
}
