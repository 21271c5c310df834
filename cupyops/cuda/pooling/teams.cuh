// Several threads to a pooling window, for windows that are wide or too few to fill the card.

// A team is a box of 2^z by 2^y by 2^x threads, laid over its window again and again. Each 2^close
// of them are neighbours in a warp, and merge by shuffles. If that is not all of them, they leave
// partial results for a second kernel to merge.
struct Team {
  Index z, y, x, close;

  __device__ int lanes() const { return 1 << close; }
  __device__ bool leads(Index member) const { return (member & (lanes() - 1)) == 0; }
  __device__ Index parts() const { return Index(1) << (z + y + x - close); }
  // How many threads of the second kernel share an output.
  __device__ int mergers() const { return min(parts(), Index(BLOCK)); }

  struct Member {
    Index number, seat;
  };

  // Takes a thread's place in its team, and its seat (see Bundles), off an item.
  __device__ Member peel(Index& item, const Bundles& bundles) const {
    const Index lane = take_bits(item, close), seat = bundles.abreast.peel(item);
    return {take_bits(item, z + y + x - close) << close | lane, seat};
  }

  __device__ Region share(Region region, Index member) const {
    thin(region.x, take_bits(member, x), x);
    thin(region.y, take_bits(member, y), y);
    thin(region.z, member, z);
    return region;
  }

  // Where `member` and its neighbours leave their partial result for an output.
  __device__ long long part(long long output, Index member) const {
    return output * parts() + (member >> close);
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

// Merges the partial results of `count` outputs, in a kernel whose blocks have BLOCK threads.
// collect(value, output, part) takes one in, merge_lanes(value, lanes) merges the values of each
// run of `lanes` threads in a warp, and store(output, value) gets the whole.
template <class Value, class Collect, class MergeLanes, class Store>
__device__ void merge_parts(const Team& team, Index count, Value nothing, Collect collect,
                            MergeLanes merge_lanes, Store store) {
  __shared__ Value of_warp[BLOCK / WARP];
  const int mergers = team.mergers(), per_block = BLOCK / mergers, warps = mergers / WARP;
  const int own = threadIdx.x / mergers, merger = threadIdx.x % mergers;
  for (Index first = Index(blockIdx.x) * per_block; first < count;
       first += Index(gridDim.x) * per_block) {
    const Index output = min(first + own, count - 1);
    Value value = nothing;
    for (Index part = merger; part < team.parts(); part += mergers) {
      collect(value, output, team.part(output, 0) + part);
    }
    value = merge_lanes(value, min(mergers, WARP));
    if (warps > 1) {
      if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
      __syncthreads();
      value = of_warp[own * warps + merger % warps];
      __syncthreads();
      value = merge_lanes(value, warps);
    }
    if (merger == 0 && first + own < count) store(output, value);
  }
}
