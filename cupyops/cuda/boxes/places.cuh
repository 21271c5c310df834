// How threads share an array with a value for each box, channel and bin, and move it in whole
// sectors. An item is one bin of one box.
//
// With VECTORS, a team (see channels_last.py) takes an item, and each of its threads takes DEPTH
// channels. Without, a thread takes one value, in the order of memory, or a share of one if the
// values are few and their bins large. Shares are stored apart, as (value, sharer).

constexpr int DEPTH = VECTORS ? 8 : 1;
constexpr int TEAM = 8;
constexpr int TILE_CHANNELS = TEAM * DEPTH;
constexpr int MOST_TEAMS = 64;  // in a block

// The array is (outer, channels, inner): (boxes, C, bins) in C order, and (items, C, 1) with its
// channels last. A block of teams takes a tile of (stack, TILE_CHANNELS, run).
struct Tiling {
  Index outer;
  Divisor channels, inner;
  Index stack;
  Divisor run, runs;
  Index sharer_bits[3];  // Two to the power of these many threads share a bin along each axis.

  __device__ Index all_sharer_bits() const {
    return sharer_bits[0] + sharer_bits[1] + sharer_bits[2];
  }
};

struct LonePlace {
  static constexpr int RUN = 1;
  static constexpr bool is_live = true;
  const Tiling& tiling;
  Index thread, item, own_channel;

  __device__ LonePlace(const Tiling& tiling, Index thread) : tiling(tiling), thread(thread) {
    Index at = thread >> tiling.all_sharer_bits();
    const Index inner = tiling.inner.peel(at);
    own_channel = tiling.channels.peel(at);
    item = at * tiling.inner.value + inner;
  }

  __device__ Index channel(int) const { return own_channel; }
  __device__ bool has(int) const { return true; }

  // This thread takes every `step`th of a bin's pixels along an axis, from the `first`.
  __device__ Index step(int axis) const { return 1 << tiling.sharer_bits[axis]; }
  __device__ Index first(int axis) const {
    const Index inner = (axis < 1) * tiling.sharer_bits[1] + (axis < 2) * tiling.sharer_bits[2];
    return thread >> inner & (step(axis) - 1);
  }

  template <class Element>
  __device__ void load(const Element* array, Element (&values)[DEPTH]) const {
    values[0] = array[thread >> tiling.all_sharer_bits()];
  }

  template <class Element>
  __device__ void store(Element* array, const Element (&values)[DEPTH]) const {
    array[thread] = values[0];
  }
};

// A thread's channels come in runs of NEIGHBOURS. In C order these lie far apart, so the tile goes
// through shared memory: the whole block must load and store together, live or not.
template <int NEIGHBOURS>
struct TeamPlace {
  static constexpr int RUN = NEIGHBOURS;
  const Tiling& tiling;
  Index first_outer, first_channel, first_inner, item;
  int own_row, own_column;  // in shared memory
  bool is_live;

  __device__ TeamPlace(const Tiling& tiling, Index tile, Index first_channel)
      : tiling(tiling), first_channel(first_channel) {
    first_inner = tiling.runs.peel(tile) * tiling.run.value;
    first_outer = tile * tiling.stack;
    Index layer = seat();
    own_column = tiling.run.peel(layer);
    own_row = layer * TILE_CHANNELS + threadIdx.x * RUN;
    is_live = is_in_tile(layer, own_column);
    item = (first_outer + layer) * tiling.inner.value + first_inner + own_column;
  }

  __device__ Index channel(int i) const { return first_channel + threadIdx.x * RUN + offset(i); }
  __device__ bool has(int i) const { return channel(i) < tiling.channels.value; }
  __device__ Index step(int) const { return 1; }
  __device__ Index first(int) const { return 0; }

  template <class Element>
  __device__ void load(const Element* array, Element (&values)[DEPTH]) const {
    if (tiling.inner.value == 1) {
      return for_each_own([&](int i) { values[i] = array[in_items(i)]; });
    }
    Element* tile = shared_tile<Element>();
    Element loaded[DEPTH];  // so that all the loads are in flight together
    for_each_in_order([&](int i, int, Index at) { loaded[i] = array[at]; });
    for_each_in_order([&](int i, int cell, Index) { tile[cell] = loaded[i]; });
    __syncthreads();
    for_each_own([&](int i) { values[i] = tile[own_cell(i)]; });
    __syncthreads();
  }

  template <class Element>
  __device__ void store(Element* array, const Element (&values)[DEPTH]) const {
    if (tiling.inner.value == 1) {
      return for_each_own<RUN>([&](int i) {
        Run<Element, RUN> run;
#pragma unroll
        for (int j = 0; j < RUN; ++j) run.values[j] = values[i + j];
        store_run(array + in_items(i), run);
      });
    }
    Element* tile = shared_tile<Element>();
    for_each_own([&](int i) { tile[own_cell(i)] = values[i]; });
    __syncthreads();
    for_each_in_order([&](int, int cell, Index at) { array[at] = tile[cell]; });
    __syncthreads();
  }

 private:
  // Rows are of odd length. So a warp's four teams meet in no bank if they take neighbouring items
  // with runs of four channels, or items a TEAM apart with runs of one.
  __device__ static int seat() {
    constexpr int ABREAST = WARP / TEAM;
    const int team = threadIdx.y;
    return RUN > 1 ? team : team / WARP * WARP + team % ABREAST * TEAM + team % WARP / ABREAST;
  }

  template <class Element>
  __device__ static Element* shared_tile() {
    __shared__ double memory[TILE_CHANNELS * (MOST_TEAMS - 1) * sizeof(Element) / sizeof(double)];
    return reinterpret_cast<Element*>(memory);
  }

  __device__ static int offset(int i) { return i / RUN * RUN * TEAM + i % RUN; }
  __device__ int cell(int row, int column) const { return row * (tiling.run.value | 1) + column; }
  __device__ int own_cell(int i) const { return cell(own_row + offset(i), own_column); }
  __device__ Index in_items(int i) const { return item * tiling.channels.value + channel(i); }

  __device__ bool is_in_tile(Index layer, Index column) const {
    return layer < min(tiling.stack, tiling.outer - first_outer) &&
           column < tiling.inner.value - first_inner;
  }

  template <int STEP = 1, class Visit>
  __device__ void for_each_own(Visit visit) const {
#pragma unroll
    for (int i = 0; i < DEPTH; i += STEP) {
      if (is_live && has(i)) visit(i);
    }
  }

  // Deals the tile out to the block in the order of the array's memory.
  template <class Visit>
  __device__ void for_each_in_order(Visit visit) const {
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      Index row = (i * blockDim.y + threadIdx.y) * TEAM + threadIdx.x;
      const Index column = tiling.run.peel(row);
      const Index layer = row / TILE_CHANNELS, channel = first_channel + row % TILE_CHANNELS;
      if (is_in_tile(layer, column) && channel < tiling.channels.value) {
        const Index plane = (first_outer + layer) * tiling.channels.value + channel;
        visit(i, cell(row, column), plane * tiling.inner.value + first_inner + column);
      }
    }
  }
};

template <int NEIGHBOURS, class Visit>
__device__ void for_each_place(const Tiling& tiling, Visit visit) {
  if constexpr (VECTORS) {
    for (Index channel = blockIdx.y * TILE_CHANNELS; channel < tiling.channels.value;
         channel += gridDim.y * TILE_CHANNELS) {
      for (Index tile = blockIdx.x; tiling.runs.quotient(tile) * tiling.stack < tiling.outer;
           tile += gridDim.x) {
        visit(TeamPlace<NEIGHBOURS>(tiling, tile, channel));
      }
    }
  } else {
    const Index size = tiling.outer * tiling.channels.value * tiling.inner.value;
    FOR_EACH_ITEM(thread, size << tiling.all_sharer_bits()) visit(LonePlace(tiling, thread));
  }
}
