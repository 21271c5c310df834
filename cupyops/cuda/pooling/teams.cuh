// Several threads to a pooling window, for windows that are wide or too few to fill the card.

// A team is a box of 2^z by 2^y by 2^x threads, laid over its window again and again. One that is
// larger than a warp leaves a partial result per warp, for a second kernel to merge.
struct Team {
  Index z, y, x;

  __device__ Index size() const { return Index(1) << (z + y + x); }
  __device__ int lanes() const { return min(size(), Index(WARP)); }

  // Takes the member's number off an item.
  __device__ Index peel(Index& item) const { return take_bits(item, z + y + x); }

  __device__ Region share(Region region, Index member) const {
    thin(region.x, take_bits(member, x), x);
    thin(region.y, take_bits(member, y), y);
    thin(region.z, member, z);
    return region;
  }

  // Where the warp of `member` leaves its partial result for an output.
  __device__ long long part(long long output, Index member) const {
    return output * (size() / WARP) + member / WARP;
  }

  __device__ static Index take_bits(Index& number, Index bits) {
    const Index low = number & ((Index(1) << bits) - 1);
    number >>= bits;
    return low;
  }

  __device__ static void thin(Span& span, Index offset, Index bits) {
    if (span.first >= span.end) return;
    span.first += offset * span.step;
    span.step <<= bits;
  }
};

// Merges one value from each thread of a block, for thread 0. merge_lanes(value, lanes) must do the
// same for each run of `lanes` threads in a warp.
template <class Value, class MergeLanes>
__device__ Value merge_block(Value value, MergeLanes merge_lanes) {
  constexpr int WARPS = BLOCK / WARP;
  __shared__ Value of_warp[WARPS];
  value = merge_lanes(value, WARP);
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  value = of_warp[threadIdx.x % WARPS];
  __syncthreads();
  return merge_lanes(value, WARPS);
}
