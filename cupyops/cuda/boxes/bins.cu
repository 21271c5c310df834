// Box geometry, in the boxes' type and in torchvision's order of operations.
//
// Bins are separable, so it is found once per slot: one bin along one axis of one box. A box has
// its slots along z, then y, then x. The kernels in roi.cu read the tables that are written here.

struct Bins {
  Index rank, input[3], output[3];
  double scale[3];
  Index batch;
  Index sampling_ratio;  // 0 for about one sample per pixel, or WHOLE_PIXELS
  bool aligned, includes_end;
};

constexpr int WHOLE_PIXELS = -1;

// An array's element at a run-time axis. Indexing would copy the array to the stack.
template <class Value>
__device__ Value along(const Value (&values)[3], int axis) {
  return axis == 0 ? values[0] : axis == 1 ? values[1] : values[2];
}

// A box's start (side 0) or end (side 1) on the map. Its corners are listed x first.
__device__ Box edge(const Box* box, const Bins& bins, int axis, int side) {
  return times(box[1 + side * bins.rank + 2 - axis], Box(along(bins.scale, axis)));
}

__device__ bool is_valid(const Box* box, const Bins& bins) {
  bool valid = box[0] >= -1 && double(box[0]) < bins.batch && box[0] == floor(box[0]);
  for (int axis = 3 - bins.rank; axis < 3; ++axis) {
    valid &= isfinite(edge(box, bins, axis, 1) - edge(box, bins, axis, 0));
  }
  return valid;
}

struct Span {
  Index begin, end;
};

struct Slot {
  const Box* box;
  int axis;
  Index row, bin;
  bool is_first, is_live;

  __device__ Slot(const Box* boxes, const Bins& bins, Index number) {
    const Index per_box = bins.output[0] + bins.output[1] + bins.output[2];
    row = number / per_box;
    bin = number % per_box;
    box = boxes + row * (1 + 2 * bins.rank);
    is_first = bin == 0;
    is_live = is_valid(box, bins) && box[0] >= 0;
    for (axis = 0; bin >= along(bins.output, axis); ++axis) bin -= along(bins.output, axis);
  }

  __device__ Index image() const { return is_live ? Index(box[0]) : 0; }

  // The whole pixels in this bin. Doubles stand in for integers, which a large box would overflow.
  __device__ Span pixels(const Bins& bins) const {
    if (!is_live) return {0, 0};
    if (axis < 3 - bins.rank) return {0, 1};
    const double first = round(edge(box, bins, axis, 0)), last = round(edge(box, bins, axis, 1));
    const Box extent = fmax(last - first + bins.includes_end, 1.0);
    const Box width = extent / Box(along(bins.output, axis));
    const double size = along(bins.input, axis);
    return {Index(fmin(fmax(first + floor(times(Box(bin), width)), 0.0), size)),
            Index(fmin(fmax(first + ceil(times(Box(bin + 1), width)), 0.0), size))};
  }
};

// The sample positions of one slot, in rising order.
struct Samples {
  Box origin, width, count;
  long long reachable;  // `count`, unless that is beyond the integers

  __device__ Samples(const Slot& slot, const Bins& bins) {
    const Box shift = bins.aligned ? 0.5 : 0;
    const Box start = edge(slot.box, bins, slot.axis, 0) - shift;
    const Box extent = edge(slot.box, bins, slot.axis, 1) - shift - start;
    width = (bins.aligned ? extent : fmax(extent, Box(1))) / Box(along(bins.output, slot.axis));
    origin = start + times(Box(slot.bin), width);
    count = bins.sampling_ratio > 0 ? Box(bins.sampling_ratio) : fmax(ceil(width), Box(0));
    reachable = fmin(count, Box(1LL << 62));
  }

  __device__ Box position(long long i) const {
    if (width < 0) i = reachable - 1 - i;
    return origin + times(Box(i + 0.5), width) / count;
  }

  // The first sample from `low` on whose position passes a test that all later ones pass too.
  template <class Test>
  __device__ long long first_from(long long low, Test passes) const {
    long long high = reachable;
    for (long long probe = low; low < high; probe = low + (high - low) / 2) {
      if (passes(position(probe))) {
        high = probe;
      } else {
        low = probe + 1;
      }
    }
    return low;
  }
};

// One slot's column in the table of taps.
struct TapWriter {
  Tap<Index>* taps;
  Index stride, count = 0;

  __device__ void add(Index pixel, double weight) {
    if (weight != 0) taps[count++ * stride] = {pixel, decltype(taps->weight)(weight)};
  }
};

// Merges a slot's samples into one tap per pixel. Bisection skips those outside the map, and runs
// that rounding has put at one position, so a huge box costs only the pixels that it covers.
__device__ void add_samples(const Samples& samples, Index size, TapWriter& taps) {
  const double share = 1.0 / samples.count;
  Index lower = 0;
  double lower_weight = 0, upper_weight = 0;
  long long i = samples.first_from(0, [](Box position) { return position >= -1; });
  while (i < samples.reachable) {
    const Box position = samples.position(i);
    if (!(double(position) <= size) || size == 0) break;
    const long long next = samples.first_from(i + 1, [&](Box later) { return later > position; });
    const double clamped = fmin(fmax(double(position), 0.0), size - 1.0);
    const Index pixel = clamped;
    if (pixel > lower) {
      const bool adjacent = pixel == lower + 1;
      taps.add(lower, lower_weight);
      taps.add(lower + 1, adjacent ? 0 : upper_weight);
      lower_weight = adjacent ? upper_weight : 0;
      upper_weight = 0;
      lower = pixel;
    }
    lower_weight += (next - i) * share * (1 - (clamped - pixel));
    upper_weight += (next - i) * share * (clamped - pixel);
    i = next;
  }
  taps.add(lower, lower_weight);
  taps.add(lower + 1, upper_weight);
}

// For maxima: `spans` is (slots, 2). A padding box or a bad one has empty bins, in image 0.
extern "C" __global__ void bin_spans(const Box* boxes, Bins bins, Index slots, Index* images,
                                     Index* spans) {
  FOR_EACH_ITEM(number, slots) {
    const Slot slot(boxes, bins, number);
    if (slot.is_first) images[slot.row] = slot.image();
    const Span span = slot.pixels(bins);
    spans[2 * number] = span.begin;
    spans[2 * number + 1] = span.end;
  }
}

// For averages: the table of taps.cuh, whose fields are as wide as `Index`.
extern "C" __global__ void bin_taps(const Box* boxes, Bins bins, Index slots, Index* table) {
  FOR_EACH_ITEM(number, slots) {
    const Slot slot(boxes, bins, number);
    TapWriter taps{reinterpret_cast<Tap<Index>*>(table) + slots + number, slots};
    if (bins.sampling_ratio != WHOLE_PIXELS && slot.is_live && slot.axis >= 3 - bins.rank) {
      add_samples(Samples(slot, bins), along(bins.input, slot.axis), taps);
    } else {
      const Span span = slot.pixels(bins);
      const double share = 1.0 / (span.end - span.begin);
      for (Index pixel = span.begin; pixel < span.end; ++pixel) taps.add(pixel, share);
    }
    table[number] = taps.count;
    if (slot.is_first) table[slots + slot.row] = slot.image();
  }
}

extern "C" __global__ void first_bad_box(const Box* boxes, Bins bins, Index rows,
                                         long long* from_end) {
  FOR_EACH_ITEM(row, rows) {
    if (!is_valid(boxes + row * (1 + 2 * bins.rank), bins)) {
      atomicMax(from_end, static_cast<long long>(rows - row));
    }
  }
}
