// Which inputs a window reads and which windows read an input, for geometry known at run time.

// The positions first, first + step, ... below `end`, which meet the taps tap, tap + tap_step, ...
struct Span {
  Index first, end, step, tap, tap_step;
};

// floor((a * b + c) / d), where the product may pass 64 bits.
__device__ Index scale(Index a, Index b, Index c, const Divisor& d) {
  if constexpr (sizeof(Index) == 4) {
    return d.quotient(a * b + c);
  } else {
    using Wrapping = unsigned long long;
    const Index below = Index(double(a) * b / d.value) - 1;
    return below + d.quotient(Wrapping(a) * b + c - Wrapping(below) * d.value);
  }
}

struct Axis {
  Divisor input, output, kernel, stride, dilation;
  // Outputs that read one input lie `period` apart: dilation / gcd(stride, dilation).
  Divisor gcd, period;
  Index inverse;  // of stride / gcd, modulo period
  Index before, after;
  bool adaptive;

  __device__ Index start(Index o) const { return o * stride.value - before; }
  __device__ Index reach() const { return (kernel.value - 1) * dilation.value; }

  // The inputs in window `o`. Taps in the padding are left out, so they cost nothing.
  __device__ Span reads(Index o) const {
    if (adaptive) return overlap(o, output, input.value);
    const Index skipped = dilation.quotient(max(-start(o), Index(0)) + dilation.value - 1);
    const Index end = min(start(o) + reach() + 1, input.value);
    return {start(o) + skipped * dilation.value, end, dilation.value, skipped, 1};
  }

  // The windows that hold input `i`: those `o` with o * stride + tap * dilation = i + before.
  __device__ Span readers(Index i) const {
    if (adaptive) return overlap(i, input, output.value);
    const Index padded = i + before;
    Index first = stride.quotient(max(padded - reach(), Index(0)) + stride.value - 1);
    const Index end = min(stride.quotient(padded) + 1, output.value);
    if (first >= end) return {};
    Index distance = padded - first * stride.value;
    if (dilation.value == 1) return {first, end, 1, distance, -stride.value};
    Index miss = dilation.peel(distance);
    if (gcd.peel(miss) != 0) return {};
    miss *= inverse;
    first += period.peel(miss);
    if (first >= end) return {};
    const Index tap = dilation.quotient(padded - first * stride.value);
    return {first, end, period.value, tap, -gcd.quotient(stride.value)};
  }

  // Cut one length into `these` cells, and again into `those`: which of those meet this `cell`?
  __device__ static Span overlap(Index cell, const Divisor& these, Index those) {
    return {scale(cell, those, 0, these), scale(cell + 1, those, these.value - 1, these), 1, 0, 0};
  }
};

struct Point {
  Index z, y, x;
};

// Part of a plane of inputs or outputs.
struct Region {
  Span z, y, x;
  Index height, width, kernel_height, kernel_width;

  __device__ bool empty() const { return z.first >= z.end || y.first >= y.end || x.first >= x.end; }
  __device__ Index first() const { return (z.first * height + y.first) * width + x.first; }

  // Calls visit(position, tap), both flat, in rising order of position.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    if (empty()) return;
#pragma unroll 1
    for (Index i = z.first, tz = z.tap; i < z.end; i += z.step, tz += z.tap_step) {
#pragma unroll 1
      for (Index j = y.first, ty = y.tap; j < y.end; j += y.step, ty += y.tap_step) {
        const Index row = (i * height + j) * width;
#pragma unroll 1
        for (Index k = x.first, tx = x.tap; k < x.end; k += x.step, tx += x.tap_step) {
          visit(row + k, tap_at(tz, ty, tx));
        }
      }
    }
  }

  // Unsigned, because pooling, which ignores taps, may have more of them than 64 bits can count.
  __device__ Index tap_at(unsigned tz, unsigned ty, unsigned tx) const {
    using Wrapping = unsigned long long;
    return Index((Wrapping(tz) * kernel_height + ty) * kernel_width + tx);
  }
};

__device__ bool within(Index position, const Divisor& size) {
  if constexpr (sizeof(Index) == 4) return unsigned(position) < unsigned(size.value);
  return position >= 0 && position < size.value;
}

struct Windows {
  Axis z, y, x;
  Index inputs, outputs;  // in one plane

  __device__ Index taps() const { return z.kernel.value * y.kernel.value * x.kernel.value; }
  __device__ Point start(Point o) const { return {z.start(o.z), y.start(o.y), x.start(o.x)}; }

  // These two take a point off a flat position, and leave the number of its plane.
  __device__ Point peel_input(Index& position) const {
    const Index k = x.input.peel(position), j = y.input.peel(position);
    return {z.input.peel(position), j, k};
  }
  __device__ Point peel_output(Index& position) const {
    const Index k = x.output.peel(position), j = y.output.peel(position);
    return {z.output.peel(position), j, k};
  }

  __device__ Index flat_input(Point i) const {
    return (i.z * y.input.value + i.y) * x.input.value + i.x;
  }
  __device__ Index flat_output(Point o) const {
    return (o.z * y.output.value + o.y) * x.output.value + o.x;
  }

  __device__ bool has_input(Point i) const {
    return within(i.z, z.input) && within(i.y, y.input) && within(i.x, x.input);
  }
  __device__ bool has_output(Point o) const {
    return within(o.z, z.output) && within(o.y, y.output) && within(o.x, x.output);
  }

  __device__ Region reads(Point o) const {
    return {z.reads(o.z),  y.reads(o.y),   x.reads(o.x),  y.input.value,
            x.input.value, y.kernel.value, x.kernel.value};
  }
  __device__ Region readers(Point i) const {
    return {z.readers(i.z), y.readers(i.y), x.readers(i.x), y.output.value,
            x.output.value, y.kernel.value, x.kernel.value};
  }
};

// Planes cut into tiles, one to a thread. Neighbouring threads take the planes that lie `abreast`,
// and then neighbours in x.
struct Tiles {
  Divisor z, y, x, abreast;
  Index total;

  // Takes the position off a tile's number, and leaves the number of its plane.
  __device__ Point peel(Index& tile) const {
    const Index seat = abreast.peel(tile), k = x.peel(tile), j = y.peel(tile), i = z.peel(tile);
    tile = tile * abreast.value + seat;
    return {i, j, k};
  }
};

// Three nested loops, unrolled so that the arrays they index can live in registers.
template <int DEPTH, int HEIGHT, int WIDTH, class Visit>
__device__ __forceinline__ void for_each_cell(Visit visit) {
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) {
#pragma unroll
    for (int j = 0; j < HEIGHT; ++j) {
#pragma unroll
      for (int k = 0; k < WIDTH; ++k) visit(i, j, k);
    }
  }
}
