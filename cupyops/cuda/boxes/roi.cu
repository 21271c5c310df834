// Maxima and averages over the bins of boxes, from the tables that bins.cu writes.

using Real = SumType<T>;

constexpr int VECTOR = 4;
constexpr int MOST_THREADS = MOST_TEAMS * TEAM;
// Two of the largest blocks leave a thread 64 registers, which is too few for doubles.
constexpr int RESIDENT_BLOCKS = sizeof(T) < 8 ? 2 : 1;

struct Pooling {
  Index input[3];
  Divisor output[3];
  // In the map. Bins have channels of their own only if they are position-sensitive.
  Index image_stride, channel_stride, pixel_stride, bin_stride;

  __device__ Index bins() const { return output[0].value * output[1].value * output[2].value; }
  __device__ Index slots() const { return output[0].value + output[1].value + output[2].value; }
};

struct Bin {
  Index box, number, slot[3];

  __device__ Bin(const Pooling& p, Index item) : box(item) {
    slot[2] = p.output[2].peel(box) + p.output[0].value + p.output[1].value;
    slot[1] = p.output[1].peel(box) + p.output[0].value;
    slot[0] = p.output[0].peel(box);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) slot[axis] += box * p.slots();
    number = item - box * p.bins();
  }
};

// The planes of the map that belong to a place's channels.
template <class Place>
struct OwnPlanes {
  const Pooling& p;
  const Place& place;
  Index start;

  __device__ OwnPlanes(const Pooling& p, const Place& place, const Bin& bin, Index image)
      : p(p), place(place), start(image * p.image_stride + bin.number * p.bin_stride) {}

  __device__ Index at(Index pixel, int i) const {
    return start + pixel * p.pixel_stride + place.channel(i) * (VECTORS ? 1 : p.channel_stride);
  }

  // Visits each channel with its value at a pixel, or with zero if it is past the last.
  template <class Element, class Visit>
  __device__ void read(const Element* x, Index pixel, Visit visit) const {
    constexpr int RUN = Place::RUN;
    Run<Element, RUN> runs[DEPTH / RUN] = {};
#pragma unroll
    for (int i = 0; i < DEPTH; i += RUN) {
      if (place.has(i)) runs[i / RUN] = load_run<RUN>(x + at(pixel, i));
    }
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) visit(i, runs[i / RUN].values[i % RUN]);
  }
};

template <class Place>
__device__ void find_maxima(const Bits* x, const Index* images, const Index* spans,
                            const Pooling& p, const Place& place, Bits (&maxima)[DEPTH],
                            Index (&pixels)[DEPTH]) {
  const Bin bin(p, place.item);
  const OwnPlanes planes(p, place, bin, images[bin.box]);
  Index begin[3], end[3];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const auto span = load_run<2>(spans + 2 * bin.slot[axis]);
    begin[axis] = span.values[0];
    end[axis] = span.values[1];
  }
  Candidate best[DEPTH];
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) best[i] = {LOWEST, -1};
  for (Index z = begin[0]; z < end[0]; ++z) {
    for (Index row = z * p.input[1] + begin[1]; row < z * p.input[1] + end[1]; ++row) {
      const Index row_at = row * p.input[2];
      for (Index pixel = row_at + begin[2]; pixel < row_at + end[2]; ++pixel) {
        planes.read(x, pixel,
                    [&](int i, Bits value) { best[i].meet_later({key_of(value), pixel}); });
      }
    }
  }
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) {
    pixels[i] = best[i].at;
    if (!place.has(i) || pixels[i] < 0) continue;
    maxima[i] = bits_of(best[i].key, x + planes.at(pixels[i], i));
  }
}

// `argmax` may be null.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, RESIDENT_BLOCKS)
    roi_pool(const T* __restrict__ x, const Index* __restrict__ images,
             const Index* __restrict__ spans, Pooling p, Tiling tiling, T* __restrict__ y,
             Index* __restrict__ argmax) {
  const Bits* bits = reinterpret_cast<const Bits*>(x);
  for_each_place<VECTOR>(tiling, [&](const auto& place) {
    Bits maxima[DEPTH] = {};
    Index pixels[DEPTH] = {};
    if (place.is_live) find_maxima(bits, images, spans, p, place, maxima, pixels);
    place.store(reinterpret_cast<Bits*>(y), maxima);
    if (argmax) place.store(argmax, pixels);
  });
}

// One bin's part of the table in taps.cuh.
struct Taps {
  const Tap<Field>* first[3];
  Index count[3], image, slots;

  __device__ Taps(const Field* table, Index slots, const Bin& bin)
      : image(table[slots + bin.box]), slots(slots) {
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      first[axis] = reinterpret_cast<const Tap<Field>*>(table) + slots + bin.slot[axis];
      count[axis] = table[bin.slot[axis]];
    }
  }

  template <class Visit>
  __device__ void for_each(int axis, Visit visit) const {
#pragma unroll 1  // Taps are few, and unrolling would spill a team's sums.
    for (Index i = 0; i < count[axis]; ++i) {
      const Tap<Field> tap = first[axis][i * slots];
      visit(Index(tap.pixel), Real(tap.weight));
    }
  }
};

__device__ void add_scaled(Real (&sums)[DEPTH], Real weight, const Real (&terms)[DEPTH]) {
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) sums[i] += weight * terms[i];
}

// Summing one axis at a time also keeps the error of a large bin small.
template <class Place>
__device__ void add_taps(const T* x, const Taps& taps, const OwnPlanes<Place>& planes,
                         Real (&total)[DEPTH]) {
  const Pooling& p = planes.p;
  taps.for_each(0, [&](Index z, Real z_weight) {
    Real plane[DEPTH] = {};
    taps.for_each(1, [&](Index row, Real row_weight) {
      const Index row_at = (z * p.input[1] + row) * p.input[2];
      Real line[DEPTH] = {};
      taps.for_each(2, [&](Index column, Real weight) {
        planes.read(x, row_at + column,
                    [&](int i, T value) { line[i] += weight * widened(value); });
      });
      add_scaled(plane, row_weight, line);
    });
    add_scaled(total, z_weight, plane);
  });
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS, RESIDENT_BLOCKS)
    roi_average(const T* __restrict__ x, const Field* __restrict__ table, Index slots, Pooling p,
                Tiling tiling, T* __restrict__ y) {
  for_each_place<VECTOR>(tiling, [&](const auto& place) {
    Real total[DEPTH] = {};
    if (place.is_live) {
      const Bin bin(p, place.item);
      const Taps taps(table, slots, bin);
      add_taps(x, taps, OwnPlanes(p, place, bin, taps.image), total);
    }
    T averages[DEPTH];
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) averages[i] = finished<T>(total[i]);
    place.store(y, averages);
  });
}

// Runs of one channel put a team's atomics on neighbouring addresses.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, RESIDENT_BLOCKS)
    roi_average_transpose(const T* __restrict__ gy, const Field* __restrict__ table, Index slots,
                          Pooling p, Tiling tiling, int digit_bits, double* sums, Word* cells) {
  const Accumulator<Real> gx{digit_bits, sums, cells};
  for_each_place<1>(tiling, [&](const auto& place) {
    T terms[DEPTH] = {};
    place.load(gy, terms);
    if (!place.is_live) return;
    const Bin bin(p, place.item);
    const Taps taps(table, slots, bin);
    const OwnPlanes planes(p, place, bin, taps.image);
    taps.for_each(0, [&](Index z, Real z_weight) {
      taps.for_each(1, [&](Index row, Real row_weight) {
        const Index row_at = (z * p.input[1] + row) * p.input[2];
        taps.for_each(2, [&](Index column, Real column_weight) {
          const Real weight = z_weight * row_weight * column_weight;
#pragma unroll
          for (int i = 0; i < DEPTH; ++i) {
            if (place.has(i)) gx.add(planes.at(row_at + column, i), weight * widened(terms[i]));
          }
        });
      });
    });
  });
}
