// IoU, and greedy suppression in memory that is linear in the number of boxes.
//
// Boxes come best first, and are settled one slab after another. The whole card compares a slab's
// boxes with the survivors of earlier slabs and with each other; then one block walks the slab in
// order. A tile is WARP boxes, and a set of them is one word.

// One row of boxes, which is read in the widest pieces that its length allows.
struct alignas(RANK == 2 ? 16 : 2 * sizeof(T)) Corners {
  T start[RANK], end[RANK];
};

struct Box : Corners {
  T volume = 1;

  __device__ Box(const T* boxes, Index row) {
    const Corners corners = reinterpret_cast<const Corners*>(boxes)[row];
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
      start[axis] = corners.start[axis];
      end[axis] = corners.end[axis];
      volume = times(volume, end[axis] - start[axis]);
    }
  }
};

// Shares boxes among the threads along the grid's x axis. The whole block must call it.
template <class Visit>
__device__ void for_each_box(const T* boxes, Index count, Visit visit) {
  for (Index first = Index(blockIdx.x) * blockDim.x; first < count;
       first += Index(gridDim.x) * blockDim.x) {
    const Index row = first + threadIdx.x;
    if constexpr (RANK == 2) {
      if (row < count) visit(row, Box(boxes, row));
    } else {
      // No one load holds a cuboid, so threads that each read their own would waste sectors.
      __shared__ __align__(alignof(Corners)) T shared[BLOCK * 2 * RANK];
      const int values = 2 * RANK * min(count - first, Index(blockDim.x));
      __syncthreads();
      for (int i = threadIdx.y * blockDim.x + threadIdx.x; i < values;
           i += blockDim.x * blockDim.y) {
        shared[i] = boxes[2 * RANK * first + i];
      }
      __syncthreads();
      if (row < count) visit(row, Box(shared, threadIdx.x));
    }
  }
}

__device__ T intersection(const Box& a, const Box& b) {
  T volume = 1;
#pragma unroll
  for (int axis = 0; axis < RANK; ++axis) {
    const T side = fmin(a.end[axis], b.end[axis]) - fmax(a.start[axis], b.start[axis]);
    volume = times(volume, fmax(side, T(0)));
  }
  return volume;
}

__device__ T iou(const Box& a, const Box& b) {
  const T shared = intersection(a, b), either = a.volume + b.volume - shared;
  return either == 0 ? 0 : shared / either;
}

// Most pairs do not meet, and are spared the division.
__device__ bool overlap(const Box& a, const Box& b, double threshold) {
  return (threshold < 0 || intersection(a, b) > 0) && iou(a, b) > threshold;
}

extern "C" __global__ void box_iou(const T* __restrict__ boxes1, const T* __restrict__ boxes2,
                                   Index rows, Index columns, T* __restrict__ result) {
  for_each_box(boxes2, columns, [&](Index column, const Box& box) {
    for (Index row = blockIdx.y * blockDim.y + threadIdx.y; row < rows;
         row += gridDim.y * blockDim.y) {
      result[row * columns + column] = iou(Box(boxes1, row), box);
    }
  });
}

// Raises `found` to `mark` if any value is NaN, or of a magnitude above the limit.
extern "C" __global__ void mark_beyond(const T* __restrict__ values, Index count, T limit,
                                       Index mark, Index* found) {
  FOR_EACH_ITEM(i, count) {
    if (!(fabs(values[i]) <= limit)) atomicMax(found, mark);
  }
}

struct Slab {
  Index first, size;  // `first` is a multiple of WARP
};

// Marks the slab's boxes that an earlier slab suppresses. Writes `rivals`, of shape (tiles, boxes)
// within the slab: the earlier boxes of each tile that would suppress each box, were they kept.
extern "C" __global__ void nms_compare(const T* __restrict__ boxes,
                                       const long long* __restrict__ classes,
                                       const unsigned* __restrict__ kept, double threshold,
                                       Slab slab, unsigned* suppressed, unsigned* rivals) {
  const Index first_tile = slab.first / WARP;
  for_each_box(boxes + 2 * RANK * slab.first, slab.size, [&](Index place, const Box& box) {
    const Index row = slab.first + place, own_tile = row / WARP;
    const auto is_own_class = [&](Index other) {
      return !classes || classes[other] == classes[row];
    };
    const auto rivals_among = [&](Index tile, unsigned candidates) {
      unsigned found = 0;
      for (; candidates; candidates &= candidates - 1) {
        const int bit = __ffs(candidates) - 1;
        const Index other = tile * WARP + bit;
        if (overlap(Box(boxes, other), box, threshold) && is_own_class(other)) found |= 1u << bit;
      }
      return found;
    };
    // A class is one run, so going backwards it ends at the first tile that does not end in it.
    Index tile = own_tile - blockIdx.y;
    for (; tile >= first_tile; tile -= gridDim.y) {
      unsigned earlier = (1u << row % WARP) - 1;
      if (tile < own_tile) earlier = is_own_class(tile * WARP + WARP - 1) ? ALL_LANES : 0;
      rivals[(tile - first_tile) * slab.size + place] = rivals_among(tile, earlier);
    }
    for (; tile >= 0 && is_own_class(tile * WARP + WARP - 1); tile -= gridDim.y) {
      if (rivals_among(tile, kept[tile])) {
        atomicOr(suppressed + row, 1u);
        break;
      }
    }
  });
}

// A tile's survivors. Each round makes at least one more box final, and a few usually do for all.
__device__ unsigned settle_tile(bool alive, unsigned rivals) {
  unsigned survivors = 0, previous;
  do {
    previous = survivors;
    survivors = __ballot_sync(ALL_LANES, alive && !(rivals & previous));
  } while (survivors != previous);
  return survivors;
}

constexpr int MOST_WARPS = 32;

// One block of whole warps, which takes a box per thread at a time.
extern "C" __global__ void __launch_bounds__(MOST_WARPS* WARP)
    nms_settle(const unsigned* __restrict__ suppressed, const unsigned* __restrict__ rivals,
               Slab slab, unsigned* kept, bool* keep) {
  __shared__ unsigned survivors[MOST_WARPS];
  const int size = slab.size, warps = blockDim.x / WARP;
  const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
  kept += slab.first / WARP;
  for (int settled = 0; settled * WARP < size; settled += warps) {
    const int place = settled * WARP + threadIdx.x;
    bool alive = place < size && !suppressed[slab.first + place];
    if (alive) {
      unsigned found = 0;
      for (int tile = 0; tile < settled; ++tile) found |= rivals[tile * size + place] & kept[tile];
      alive = !found;
    }
    // Loaded ahead, so that the warps' turns wait for no memory.
    unsigned near_rivals[MOST_WARPS];
#pragma unroll
    for (int turn = 0; turn < MOST_WARPS; ++turn) {
      near_rivals[turn] = alive && turn <= warp ? rivals[(settled + turn) * size + place] : 0;
    }
#pragma unroll
    for (int turn = 0; turn < MOST_WARPS; ++turn) {
      if (turn == warps) break;
      if (turn == warp) {
        const unsigned tile = settle_tile(alive, near_rivals[turn]);
        if (lane == 0 && place < size) kept[settled + turn] = tile;
        if (lane == 0) survivors[turn] = tile;
        if (place < size) keep[slab.first + place] = tile >> lane & 1;
      }
      __syncthreads();
      if (turn < warp && near_rivals[turn] & survivors[turn]) alive = false;
    }
  }
}
