// Common windows in any layout. Each thread reads the whole width of its windows itself.

// Left to itself, the compiler spends registers on what the loop over items does not change.
#if __CUDA_ARCH__ >= 800
constexpr int RESIDENT_BLOCKS = KZ > 2 ? (sizeof(Bits) > 1 ? 3 : 2) : KZ > 1 || K > 3 ? 5 : 6;
#else
constexpr int RESIDENT_BLOCKS = 2;
#endif

extern "C" __global__ void __launch_bounds__(BLOCK, RESIDENT_BLOCKS)
    max_pool_tiles(const Untyped* __restrict__ x, View view, Encoding encoding, Windows windows,
                   Tiles tiles, Planes y_planes, Untyped* __restrict__ y, int* __restrict__ narrow,
                   long long* __restrict__ wide) {
  const Order order(encoding);
  const Maxima maxima{y, narrow, wide};
  FOR_EACH_ITEM(item, tiles.total) {
    Index number = item;
    const Point tile = tiles.peel(number);
    const Point o{tile.z * LAYERS, tile.y * ROWS, tile.x};
    const Bits* plane = view.of(&x->bits, number);
    const long long start = y_planes.start(number);
    Candidate best[LAYERS][ROWS];
    search_tile(order, windows, o, best, [&](Point i) {
      Candidate in_row;
#pragma unroll
      for (int k = 0; k < K; ++k) {
        i.x = clamp(windows.x.start(o.x) + k, windows.x);
        const Key key = order.key_of(plane[view.at(i)]);
        meet_tap(order, in_row, {key, windows.flat_input(i)}, k, K);
      }
      return in_row;
    });
    for_each_cell<LAYERS, ROWS, 1>([&](int l, int r, int) {
      const Point window{o.z + l, o.y + r, o.x};
      if (!windows.has_output(window)) return;
      const Index at = best[l][r].at;
      const Bits value = order.bits_of(best[l][r].key, [&] { return plane[view.at(at)]; });
      maxima.store(start + windows.flat_output(window) * y_planes.interleaved.value, value, at);
    });
  }
}

// A thread owns SZ by ROWS * S by S inputs.
extern "C" __global__ void scatter_tiles(const T* __restrict__ gy, View view,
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
      collect(view.of(gy, number), view, argmax_planes.of(argmax, number), windows,
              {o.z, o.y, o.x - back}, columns, K - back * S, sums);
    }

    const auto plane = gx_planes.of(gx, number);
    for_each_cell<SZ, ROWS * S, S>([&](int l, int r, int c) {
      const Point i{start.z + l, start.y + r, columns[c]};
      if (windows.has_input(i)) plane[windows.flat_input(i)] = finished<T>(sums[l][r][c]);
    });
  }
}
