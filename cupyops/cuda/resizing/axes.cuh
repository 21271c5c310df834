// The taps of one axis, from the description in core/resizing.py, and how threads share results.

enum Rule { LINEAR, CUBIC, LANCZOS, NEAREST, CONSTANT, REPLICATE, CIRCULAR, REFLECT, SYMMETRIC };

// The sources of one result, in order: `count` cells from `first`, with gaps that alternate.
struct alignas(4 * sizeof(Index)) Reach {
  Index first, count, gap, period;

  __device__ Index operator[](Index tap) const {
    return first + (tap >> 1) * period + (tap & 1) * gap;
  }
};

__device__ Reach consecutive(Index first, Index end) {
  return {first, max(end - first, Index(0)), 1, 2};
}

__device__ Index modulo(Index a, Index b) { return (a % b + b) % b; }

struct Axis {
  Index rule, input, output, shift, start, length;
  double step, origin, unit, support;
  bool antialias, coarse;
  alignas(8) float coarse_step;
  float coarse_origin;

  // The inputs of an output or, in the transpose, the outputs that read an input.
  __device__ Reach reach(bool transposed, Index result) const {
    if (rule >= CONSTANT) {
      if (transposed) return copies_of(result);
      const Index source = picked(result);
      return consecutive(source, source + (source >= 0));
    }
    if (transposed) return consecutive(first_beyond(result - 1, true), first_beyond(result, false));
    return consecutive(edge(result, false), edge(result, true) + 1);
  }

  // The input that an output of a selecting axis copies, or -1 for the constant.
  __device__ Index picked(Index o) const {
    if (rule == NEAREST) return nearest(o);
    Index place = o + shift - start;
    if (place < 0 || place >= length) {
      if (rule == CONSTANT) return -1;
      if (rule == REPLICATE) return place < 0 ? 0 : length - 1;
      place = modulo(place, period());
      if (place >= length) place = mirrored(place);
    }
    return start + place;
  }

  // A tap's weight, which with `antialias` is still to be normalised.
  __device__ double weight(Index o, Index i) const {
    if (rule >= NEAREST) return 1;
    if (antialias) return filter(distance(o, i) / max(step, unit));
    if (i > 0 && i < input - 1) return filter(distance(o, i) / unit);
    if (edge(o, false) == edge(o, true)) return 1;
    double total = 0;  // The taps beyond an edge read the edge.
    for (int k = 0; k < 3; ++k) total += filter(distance(o, i == 0 ? k - 2 : i + k) / unit);
    return total;
  }

  // Fused by hand, so that the compiler cannot round a position differently in two places.
  __device__ double in_units(Index o) const { return fma(double(o), step, origin); }
  __device__ double distance(Index o, Index i) const {
    return fabs(fma(double(i), unit, -in_units(o)));
  }

  __device__ double filter(double d) const {
    constexpr double PI = 3.14159265358979323846;
    const double a = antialias ? -0.5 : -0.75;
    if (d == floor(d)) return d == 0;
    if (rule == LINEAR) return max(1 - d, 0.0);
    if (rule == LANCZOS) return d < 3 ? 3 * sinpi(d) * sinpi(d / 3) / (PI * PI * d * d) : 0;
    if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
  }

  __device__ Index nearest(Index o) const {
    const Index i =
        coarse ? Index(fmaf(float(o), coarse_step, coarse_origin)) : Index(in_units(o) / unit);
    return min(i, input - 1);
  }

  // The first input of an interpolated output, or its last. Neither falls as `o` rises.
  __device__ Index edge(Index o, bool last) const {
    if (rule == NEAREST) return nearest(o);
    const double place = in_units(o) / unit;
    const double i = last ? ceil(place + support) - 1 : floor(place - support) + 1;
    return Index(min(max(i, 0.0), input - 1.0));
  }

  // The first output whose `edge` lies beyond an input: a guess, corrected for rounding.
  __device__ Index first_beyond(Index i, bool last) const {
    if (i < 0 || i >= input - 1) return i < 0 ? 0 : output;
    const double place = i + (last || rule == NEAREST ? 1 - support : support);
    Index o = Index(min(max(ceil((place * unit - origin) / step), 0.0), double(output)));
    while (o > 0 && edge(o - 1, last) > i) --o;
    while (o < output && edge(o, last) <= i) ++o;
    return o;
  }

  // The outputs of a padded axis that copy an input.
  __device__ Reach copies_of(Index i) const {
    const Index place = i - start, own = i - shift;
    if (place < 0 || place >= length) return consecutive(0, 0);
    if (rule <= REPLICATE) {
      const bool repeats = rule == REPLICATE;
      return consecutive(repeats && place == 0 ? 0 : max(own, Index(0)),
                         repeats && place == length - 1 ? output : min(own + 1, output));
    }
    Index every = period();
    const Index first = modulo(own, every);
    Index second = rule == CIRCULAR ? first : modulo(mirrored(place) - shift, every);
    if (second == first) second += every, every *= 2;
    const Index count =
        (output - first + every - 1) / every + (output - second + every - 1) / every;
    return {min(first, second), count, max(first, second) - min(first, second), every};
  }

  __device__ Index period() const {
    return rule == CIRCULAR ? length : 2 * (length - (rule == REFLECT));
  }
  __device__ Index mirrored(Index place) const { return period() - (rule == SYMMETRIC) - place; }
};

// One result in each plane of a bundle.
struct Share {
  Index z, y, x, pixel;
  Bundle bundle;
};

// Neighbouring threads take neighbouring elements of an array that is laid out as `followed` is.
struct Shares {
  Bundles bundles;
  Planes followed;
  Divisor pixels, height, width;

  __device__ Share at(Index item) const {
    const Index seat = bundles.abreast.peel(item), pixel = pixels.peel(item);
    Index z = pixel;
    const Index x = width.peel(z), y = height.peel(z);
    return {z, y, x, pixel, spread(bundles, followed.is_interleaved(), item, seat)};
  }
};
