// Max pooling and its gradient through a common window: KZ by K by K, with a stride of S.
//
// A thread takes a column of windows, so a row that several of them share is loaded once. Here is
// the work along z and y. That along x is left to the kernels.

constexpr int SZ = KZ > 1 ? S : 1;
// A tile, counted in windows.
constexpr int LAYERS = KZ > SZ ? 2 : 1;
constexpr int ROWS = 4;

// Coordinates in the padding are moved to the border. Every window touches the input, so that only
// repeats one of its own elements.
__device__ Index clamp(Index position, const Axis& axis) {
  return max(min(position, axis.input.value - 1), Index(0));
}

template <class Rule, class Best>
__device__ void meet_tap(const Rule& rule, Best& best, Best other, int tap, int taps) {
  if (tap == 0) {
    best = other;
  } else if (tap > 0 && tap < taps) {
    rule.meet_later(best, other);
  }
}

// Finds the maxima one axis at a time, which keeps the order of ties. search_row(point) gives the
// best of the row that starts there.
template <class Rule, class Best, class SearchRow>
__device__ void search_tile(const Rule& rule, const Windows& windows, Point o,
                            Best (&best)[LAYERS][ROWS], SearchRow search_row) {
  const Point start = windows.start(o);
#pragma unroll
  for (int i = 0; i < (LAYERS - 1) * SZ + KZ; ++i) {
    Best in_layer[ROWS];
#pragma unroll
    for (int j = 0; j < (ROWS - 1) * S + K; ++j) {
      const Best in_row =
          search_row(Point{clamp(start.z + i, windows.z), clamp(start.y + j, windows.y), 0});
#pragma unroll
      for (int r = 0; r < ROWS; ++r) meet_tap(rule, in_layer[r], in_row, j - r * S, K);
    }
#pragma unroll
    for (int l = 0; l < LAYERS; ++l) {
#pragma unroll
      for (int r = 0; r < ROWS; ++r) meet_tap(rule, best[l][r], in_layer[r], i - l * SZ, KZ);
    }
  }
}

// The first window of a tile of the gradient, whose SZ by ROWS * S inputs start where that does.
__device__ Point first_window(const Windows& windows, Point tile) {
  return {tile.z + windows.z.before / SZ, tile.y * ROWS + windows.y.before / S, tile.x};
}

// Asks each window in column o.x over such a tile where its maximum was, and adds its term to that
// cell if it lies in one of the first `count` columns.
template <int COLUMNS>
__device__ void collect(const T* terms, const View& view, Plane<const int> targets,
                        const Windows& windows, Point o, const Index (&columns)[COLUMNS], int count,
                        SumType<T> (&sums)[SZ][ROWS * S][COLUMNS]) {
  const Index corner = windows.flat_input({windows.z.start(o.z), windows.y.start(o.y), 0});
  for_each_cell<(KZ - 1) / SZ + 1, (K - 1) / S + ROWS, 1>([&](int i, int j, int) {
    // Where this window starts, counted in windows from the tile's corner.
    const int layer = i - (KZ - 1) / SZ, row = j - (K - 1) / S;
    const Point window{o.z + layer, o.y + row, o.x};
    const bool exists = windows.has_output(window);
    const Index target = exists ? targets[windows.flat_output(window)] : -1;
    const SumType<T> term = exists ? widened(terms[view.at(window)]) : 0;
    for_each_cell<SZ, ROWS * S, COLUMNS>([&](int l, int r, int c) {
      const bool covered = l - layer * SZ < KZ && r >= row * S && r - row * S < K && c < count;
      if (covered && target == corner + windows.flat_input({l, r, columns[c]})) {
        sums[l][r][c] += term;
      }
    });
  });
}
