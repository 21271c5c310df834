// Common windows in any layout. Each thread reads the whole width of its windows itself.

extern "C" __global__ void max_pool_tiles(const T* __restrict__ x, Planes x_planes, Windows windows,
                                          Tiles tiles, Planes y_planes, T* __restrict__ y,
                                          int* __restrict__ argmax) {
  FOR_EACH_ITEM(item, tiles.total) {
    Index number = item;
    const Point tile = tiles.peel(number);
    const Point o{tile.z * LAYERS, tile.y * ROWS, tile.x};
    const Pooled plane(x, x_planes, y, argmax, y_planes, number);
    Candidate best[LAYERS][ROWS];
    search_tile(windows, o, best, [&](Index row) {
      Candidate in_row;
#pragma unroll
      for (int k = 0; k < K; ++k) {
        const Index at = row + clamp(windows.x.start(o.x) + k, windows.x);
        meet_tap(in_row, {key_of(plane.input[at]), at}, k, K);
      }
      return in_row;
    });
    for_each_cell<LAYERS, ROWS, 1>(
        [&](int l, int r, int) { plane.store(windows, {o.z + l, o.y + r, o.x}, best[l][r]); });
  }
}

// A thread owns SZ by ROWS * S by S inputs.
extern "C" __global__ void scatter_tiles(const T* __restrict__ gy, Planes gy_planes,
                                         const int* __restrict__ argmax, Planes argmax_planes,
                                         Windows windows, Tiles tiles, Planes gx_planes,
                                         T* __restrict__ gx) {
  FOR_EACH_ITEM(item, tiles.total) {
    Index number = item;
    Point o = first_window(windows, tiles.peel(number));
    o.x += windows.x.before / S;
    const Point start = windows.start(o);
    Index columns[S];
#pragma unroll
    for (int c = 0; c < S; ++c) columns[c] = start.x + c;

    SumType<T> sums[SZ][ROWS * S][S] = {};
#pragma unroll
    for (int back = (K - 1) / S; back >= 0; --back) {
      collect(gy_planes.of(gy, number), argmax_planes.of(argmax, number), windows,
              {o.z, o.y, o.x - back}, columns, K - back * S, sums);
    }

    const auto plane = gx_planes.of(gx, number);
    for_each_cell<SZ, ROWS * S, S>([&](int l, int r, int c) {
      const Point i{start.z + l, start.y + r, columns[c]};
      if (windows.has_input(i)) plane[windows.flat_input(i)] = finished<T>(sums[l][r][c]);
    });
  }
}
