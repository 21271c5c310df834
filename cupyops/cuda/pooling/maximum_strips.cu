// Common windows in C order, where neighbouring lanes pass on the columns that they share.
//
// A row is cut into cells of S inputs. Window o holds all of cell o, and OUTER columns of the cells
// beside it. A lane moves only its own cell, and in one instruction.

constexpr int OUTER = K - S;

// Where the window's nth outer column lies, counted from the start of its cell.
__device__ int outer_column(int n, const Axis& axis) {
  return n - axis.before + (n < axis.before ? 0 : S);
}

// How many cells away such a column is.
__device__ int cells_to(int column) { return S == 1 ? column : column < 0 ? -1 : 1; }

// A lane's work. Its `tile` counts cells along x, and may lie outside the row unless it `owns` it.
struct Seat {
  Index plane;
  Point tile;
  bool owns;
};

// A strip is the cells of one tile's rows that neighbouring lanes take. If a row is several strips,
// each has OUTER more lanes than the `width` that it owns, of which `left` come before.
struct Strips {
  Tiles tiles;
  Divisor lanes, cells;  // in a strip, and in a row
  Index per_warp, width, left, threads;

  // A lane that has no work repeats another's, so that it can join in the shuffles.
  __device__ Seat seat(Index item) const {
    Index slot = item % WARP;
    const Index place = lanes.peel(slot) - left, first = item / WARP * per_warp;
    Index number = min(first + min(slot, per_warp - 1), tiles.total - 1);
    const bool has_work = number == first + slot;
    Point tile = tiles.peel(number);
    tile.x = tile.x * width + place;
    return {number, tile, has_work && place >= 0 && place < width && tile.x < cells.value};
  }
};

// The best of a cell's columns, and of the one that its neighbours' windows hold.
struct CellBest {
  Candidate whole, shared;
};

struct CellOrder {
  const Order& order;

  __device__ void meet_later(CellBest& best, CellBest other) const {
    order.meet_later(best.whole, other.whole);
    order.meet_later(best.shared, other.shared);
  }
};

// Each plane is one run of memory.
extern "C" __global__ void max_pool_strips(const Untyped* __restrict__ x, View view,
                                           Encoding encoding, Windows windows, Strips strips,
                                           Planes y_planes, Untyped* __restrict__ y,
                                           int* __restrict__ narrow, long long* __restrict__ wide) {
  const Order order(encoding);
  FOR_EACH_ITEM(item, strips.threads) {
    const Seat seat = strips.seat(item);
    const Point o{seat.tile.z * LAYERS, seat.tile.y * ROWS, seat.tile.x};
    const Bits* plane = view.of(&x->bits, seat.plane);
    const Maxima maxima = Maxima{y, narrow, wide}.of(y_planes, seat.plane);
    const Index column = S * max(min(o.x, strips.cells.value - 1), Index(0));
    CellBest best[LAYERS][ROWS];
    search_tile(CellOrder{order}, windows, o, best, [&](Point row) {
      const Index at = windows.flat_input(row) + column;
      const auto cell = load_run<S>(plane + at);
      const Candidate first{order.key_of(cell.values[0]), at};
      if constexpr (S == 1) return CellBest{first, first};
      const Candidate last{order.key_of(cell.values[S - 1]), at + 1};
      CellBest in_row{first, windows.x.before ? last : first};
      order.meet_later(in_row.whole, last);
      return in_row;
    });

    for_each_cell<LAYERS, ROWS, 1>([&](int l, int r, int) {
      auto [whole, shared] = best[l][r];
#pragma unroll
      for (int n = 0; n < OUTER; ++n) {
        // In place of a cell in the padding, a lane meets its own again.
        const int away = cells_to(outer_column(n, windows.x));
        const int lane = (threadIdx.x + (within(o.x + away, strips.cells) ? away : 0)) % WARP;
        const Key key = __shfl_sync(ALL_LANES, shared.key, lane);
        order.meet_any(whole, {key, __shfl_sync(ALL_LANES, shared.at, lane)});
      }
      const Point window{o.z + l, o.y + r, o.x};
      if (!seat.owns || !windows.has_output(window)) return;
      const Index at = whole.at;
      const Bits value = order.bits_of(whole.key, [&] { return plane[at]; });
      maxima.store(windows.flat_output(window) * y_planes.interleaved.value, value, at);
    });
  }
}

// A lane sorts the terms of its own windows by column, and hands on those of the outer columns.
extern "C" __global__ void scatter_strips(const T* __restrict__ gy, View view,
                                          const int* __restrict__ argmax, Planes argmax_planes,
                                          Windows windows, Strips strips, Planes gx_planes,
                                          T* __restrict__ gx) {
  FOR_EACH_ITEM(item, strips.threads) {
    const Seat seat = strips.seat(item);
    const Point o = first_window(windows, seat.tile), start = windows.start(o);
    Index columns[K];
#pragma unroll
    for (int c = 0; c < K; ++c) columns[c] = S * o.x + (c < S ? c : outer_column(c - S, windows.x));
    SumType<T> sums[SZ][ROWS * S][K] = {};
    collect(view.of(gy, seat.plane), view, argmax_planes.of(argmax, seat.plane), windows, o,
            columns, K, sums);

    T* plane = gx_planes.of(gx, seat.plane).first;
    for_each_cell<SZ, ROWS * S, 1>([&](int l, int r, int) {
      auto& row = sums[l][r];
#pragma unroll
      for (int n = 0; n < OUTER; ++n) {
        const int column = outer_column(n, windows.x), away = cells_to(column);
        const auto term = __shfl_sync(ALL_LANES, row[S + n], (threadIdx.x - away) % WARP);
#pragma unroll
        for (int c = 0; c < S; ++c) {
          row[c] += within(o.x - away, strips.cells) && c == column - S * away ? term : 0;
        }
      }
      const Point i{start.z + l, start.y + r, columns[0]};
      if (!seat.owns || !windows.has_input(i)) return;
      Run<T, S> cell;
#pragma unroll
      for (int c = 0; c < S; ++c) cell.values[c] = finished<T>(row[c]);
      store_run(plane + windows.flat_input(i), cell);
    });
  }
}
