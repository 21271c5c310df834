// Several threads to a pooling window, for windows that are wide or too few to fill the card.

// A team is a box of 2^z by 2^y by 2^x threads, laid over its window again and again. Each 2^close
// of them are neighbours in a warp, and merge by shuffles. If that is not all of them, they leave
// partial results for a second kernel to merge.
struct Team {
  Index z, y, x, close;
  Index mergers;  // the threads of the second kernel that share an output
  bool paired;    // whether each member takes two neighbours at a time

  __device__ int lanes() const { return 1 << close; }
  __device__ bool leads(Index member) const { return (member & (lanes() - 1)) == 0; }
  __device__ Index parts() const { return Index(1) << (z + y + x - close); }

  struct Member {
    Index number, seat;
  };

  // Takes a thread's place in its team, and its seat (see Bundles), off an item.
  __device__ Member peel(Index& item, const Bundles& bundles) const {
    const Index lane = take_bits(item, close), seat = bundles.abreast.peel(item);
    return {take_bits(item, z + y + x - close) << close | lane, seat};
  }

  __device__ Region share(Region region, Index member) const {
    if (paired) region.x.step = 2;
    thin(region.x, take_bits(member, x), x);
    thin(region.y, take_bits(member, y), y);
    thin(region.z, member, z);
    return region;
  }

  // Calls visit(p, position, element) for a member's share of each plane, by rising position.
  template <class Element, class Visit>
  __device__ void read(const Region& share, const View& view,
                       const Element* const (&planes)[PLANES], Visit visit) const {
    if (paired && view.has_pairs) return read_runs<2>(share, view, planes, visit, 1);
    read_runs<1>(share, view, planes, visit, 1 + paired);
  }

  // Where `member` and its neighbours leave their partial result for one of `outputs`.
  __device__ long long part(Index member, Index output, long long outputs) const {
    return (member >> close) * outputs + output;
  }

  template <int COUNT, class Element, class Visit>
  __device__ static void read_runs(const Region& share, const View& view,
                                   const Element* const (&planes)[PLANES], Visit visit, int runs) {
    share.for_each([&](Index first, Index) {
#pragma unroll 1
      for (Index at = first; at < first + runs; ++at) {
        const Index offset = COUNT > 1 ? at : view.at(at);
#pragma unroll
        for (int p = 0; p < PLANES; ++p) {
          const auto run = load_run<COUNT>(planes[p] + offset);
#pragma unroll
          for (int k = 0; k < COUNT; ++k) visit(p, at + k, run.values[k]);
        }
      }
    });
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
// load(part) gives one, merge(value, other) takes one in, and store(output, value) gets the whole.
// Neighbouring threads take neighbouring outputs.
template <class Value, class Load, class Merge, class Store>
__device__ void merge_parts(const Team& team, Index count, Load load, Merge merge, Store store) {
  __shared__ Run<Value, 1> of_thread[BLOCK];  // aligned, so that a pair moves in one access
  const int across = BLOCK / team.mergers, merger = threadIdx.x / across;
  for (Index first = Index(blockIdx.x) * across; first < count;
       first += Index(gridDim.x) * across) {
    const Index own = first + threadIdx.x % across, output = min(own, count - 1);
    const auto load_part = [&](long long part) { return load(part * count + output); };
    Value value = load_part(merger);
#pragma unroll 4
    for (Index part = merger + team.mergers; part < team.parts(); part += team.mergers) {
      merge(value, load_part(part));
    }
    for (int half = team.mergers / 2; half > 0; half /= 2) {
      if (merger >= half && merger < 2 * half) of_thread[threadIdx.x] = {value};
      __syncthreads();
      if (merger >= half) continue;
      const Run<Value, 1> other = of_thread[threadIdx.x + half * across];
      merge(value, other.values[0]);
    }
    if (merger == 0 && own < count) store(output, value);
    __syncthreads();
  }
}
