// How threads find their work. It needs only the variant's `Index`.

constexpr int WARP = 32;
constexpr int BLOCK = 256;  // as in launch.py
constexpr unsigned ALL_LANES = 0xffffffff;

// geometry.Window, with axes in the order z, y, x.
struct Window {
  Index rank, input[3], output[3], kernel[3], stride[3], dilation[3], before[3], after[3];
};

// Shares the items from 0 to `count` among the threads along the grid's x axis.
#define FOR_EACH_ITEM(item, count)                                                \
  for (Index item = Index(blockIdx.x) * blockDim.x + threadIdx.x; item < (count); \
       item += Index(gridDim.x) * blockDim.x)

// Likewise, but whole warps stay together so that they can shuffle: `item` may pass `count`.
#define FOR_EACH_ITEM_IN_WARPS(item, count) FOR_EACH_ITEM(item, ((count) + WARP - 1) / WARP * WARP)

// Divides numbers that are not negative with a multiplication, since a GPU has no integer divider.
struct Divisor {
  unsigned long long magic;
  Index shift, value;

  __device__ Index quotient(Index n) const {
    if constexpr (sizeof(Index) == 4) {
      return (__umulhi(n, unsigned(magic >> 32) + 1) + n) >> shift;
    } else {
      return (__umul64hi(n, magic + 1) + n) >> shift;
    }
  }

  // Takes the fastest-varying coordinate off a flat position.
  __device__ Index peel(Index& position) const {
    const Index whole = position;
    position = quotient(whole);
    return whole - position * value;
  }
};
