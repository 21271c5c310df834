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

// A power of two of neighbouring threads, up to a warp, share each task.
struct Teams {
  Index tasks, bits;

  __device__ int lanes() const { return 1 << bits; }
  __device__ Index threads() const { return tasks << bits; }
  __device__ Index lane(Index item) const { return item & (lanes() - 1); }
  // Threads past the end repeat the last task, so that whole warps can shuffle.
  __device__ Index task(Index item) const { return min(item >> bits, tasks - 1); }
};
