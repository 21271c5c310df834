// What the kernels of normalisation pass to each other.

using Real = SumType<T>;

// The sums of one channel in one part, with d = x - shift and g the other operand: d, d², g, g d.
// Their table is (SUMS, images, parts of an image, channels).
enum Sum { SHIFT, LINEAR, SQUARE, OTHER, PRODUCT };

// A result is slope * (x - centre) + offset + first * g + second * h, and the normalised input is
// scale * (x - centre) + residue. Their table is (TERMS, samples, channels).
enum Term { CENTRE, SLOPE, OFFSET, FIRST, SECOND, SCALE, RESIDUE };

struct Strides {
  Index image, channel, pixel;

  __device__ Index at(Index n, Index c, Index s) const {
    return n * image + c * channel + s * pixel;
  }
};

// Each image is cut into parts of `step` pixels.
struct Grid {
  Divisor channels, pixels, parts;
  Index images, step, sum_pitch, term_pitch;
  bool pooled;

  __device__ Index pixels_in(Index part) const { return min(step, pixels.value - part * step); }
  __device__ Index cell(Index image, Index channel) const {
    return pooled ? channel : image * channels.value + channel;
  }
};

// Each task is shared by a power of two of threads, its lanes. They are 2^spacing apart, with the
// threads of the next tasks between them.
struct Teams {
  Index tasks, bits, spacing;

  __device__ int lanes() const { return 1 << bits; }
  __device__ int abreast() const { return 1 << spacing; }
  __device__ int span() const { return lanes() * abreast(); }
  // Whole warps, so that they can shuffle, or whole blocks if a team needs barriers.
  __device__ Index threads() const {
    const int unit = span() > WARP ? BLOCK : WARP;
    return ((tasks << bits) + unit - 1) & -unit;
  }

  __device__ Index lane(Index item) const { return (item >> spacing) & (lanes() - 1); }
  __device__ Index number(Index item) const {
    return (item >> (bits + spacing) << spacing) + (item & (abreast() - 1));
  }
  // Threads past the end repeat the last task, and write nothing.
  __device__ Index task(Index item) const { return min(number(item), tasks - 1); }
  __device__ bool writes(Index item) const { return number(item) < tasks; }

  // Gives each thread its team's total. All the `threads` must call it.
  __device__ Real sum(Real own) const {
    __shared__ Real of_thread[BLOCK];
    for (int distance = min(span(), WARP) / 2; distance >= abreast(); distance /= 2) {
      own += __shfl_xor_sync(ALL_LANES, own, distance);
    }
    if (span() <= WARP) return own;
    of_thread[threadIdx.x] = own;
    __syncthreads();
    const Real* team = of_thread + (threadIdx.x & -span()) + threadIdx.x % WARP;
    Real total = 0;
    for (int warp = 0; warp < span(); warp += WARP) total += team[warp];
    __syncthreads();
    return total;
  }
};
