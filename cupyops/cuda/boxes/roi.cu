// Maxima and averages over the bins of boxes, from the tables that bins.cu writes.

using Real = SumType<T>;

constexpr Encoding ENCODING{FRACTION_WIDTH, true};
constexpr int VECTOR = 4;
constexpr int MOST_THREADS = MOST_TEAMS * TEAM;
// Two of the largest blocks leave a thread 64 registers, which is too few for 64-bit numbers.
constexpr int RESIDENT_BLOCKS = sizeof(T) < 8 && sizeof(Index) < 8 ? 2 : 1;

struct Pooling {
  Index input[3];
  Divisor output[3];
  // In the map. Bins have channels of their own only if they are position-sensitive.
  Index origin, image_stride, channel_stride, bin_stride, strides[3];

  __device__ Index row_at(Index z, Index y) const { return z * strides[0] + y * strides[1]; }
  __device__ Index pixel_at(Index pixel) const {
    const Index row = pixel / input[2];
    return row_at(row / input[1], row % input[1]) + pixel % input[2] * strides[2];
  }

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
      : p(p), place(place), start(p.origin + image * p.image_stride + bin.number * p.bin_stride) {}

  __device__ Index at(Index offset, int i) const {
    return start + offset + place.channel(i) * (VECTORS ? 1 : p.channel_stride);
  }

  // Visits each channel with its value at an offset, or with zero if it is past the last.
  template <class Element, class Visit>
  __device__ void read(const Element* x, Index offset, Visit visit) const {
    constexpr int RUN = Place::RUN;
    Run<Element, RUN> runs[DEPTH / RUN] = {};
#pragma unroll
    for (int i = 0; i < DEPTH; i += RUN) {
      if (place.has(i)) runs[i / RUN] = load_run<RUN>(x + at(offset, i));
    }
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) visit(i, runs[i / RUN].values[i % RUN]);
  }
};

template <class Place>
__device__ void find_maxima(const Bits* x, const Index* images, const Index* spans,
                            const Pooling& p, const Place& place, Bits (&maxima)[DEPTH],
                            Index (&pixels)[DEPTH]) {
  const Order order(ENCODING);
  const Bin bin(p, place.item);
  const OwnPlanes planes(p, place, bin, images[bin.box]);
  Index begin[3], end[3];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const auto span = load_run<2>(spans + 2 * bin.slot[axis]);
    begin[axis] = span.values[0] + place.first(axis);
    end[axis] = span.values[1];
  }
  Candidate best[DEPTH];
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) best[i] = {LOWEST, -1};
  for (Index z = begin[0]; z < end[0]; z += place.step(0)) {
    for (Index y = begin[1]; y < end[1]; y += place.step(1)) {
      const Index row = (z * p.input[1] + y) * p.input[2], row_at = p.row_at(z, y);
      for (Index column = begin[2]; column < end[2]; column += place.step(2)) {
        planes.read(x, row_at + column * p.strides[2], [&](int i, Bits value) {
          order.meet_later(best[i], {order.key_of(value), row + column});
        });
      }
    }
  }
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) {
    pixels[i] = best[i].at;
    if (!place.has(i) || pixels[i] < 0) continue;
    maxima[i] = order.bits_of(best[i].key, [&] { return x[planes.at(p.pixel_at(pixels[i]), i)]; });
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

// A warp merges the shares of one value. `argmax` may be null.
extern "C" __global__ void merge_bin_maxima(const T* shares, const Index* pixels, Index sharers,
                                            Index count, T* y, Index* argmax) {
  const Order order(ENCODING);
  const Bits* bits = reinterpret_cast<const Bits*>(shares);
  FOR_EACH_ITEM(item, count * WARP) {
    const Index value = item / WARP;
    Candidate own{LOWEST, -1};
    Index own_share = value * sharers + item % WARP;
    for (Index share = own_share; share < (value + 1) * sharers; share += WARP) {
      const Candidate other{order.key_of(bits[share]), pixels[share]};
      if (order.beats(other, own)) own = other, own_share = share;
    }
    const Index at = order.best_of_lanes(own, WARP).at;
    if (at < 0 ? item % WARP != 0 : at != own.at) continue;
    y[value] = shares[own_share];
    if (argmax) argmax[value] = at;
  }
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

  template <class Place, class Visit>
  __device__ void for_each(const Place& place, int axis, Visit visit) const {
#pragma unroll 1  // Taps are few, and unrolling would spill a team's sums.
    for (Index i = place.first(axis); i < count[axis]; i += place.step(axis)) {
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
  const Place& place = planes.place;
  taps.for_each(place, 0, [&](Index z, Real z_weight) {
    Real plane[DEPTH] = {};
    taps.for_each(place, 1, [&](Index row, Real row_weight) {
      const Index row_at = p.row_at(z, row);
      Real line[DEPTH] = {};
      taps.for_each(place, 2, [&](Index column, Real weight) {
        planes.read(x, row_at + column * p.strides[2],
                    [&](int i, T value) { line[i] += weight * widened(value); });
      });
      add_scaled(plane, row_weight, line);
    });
    add_scaled(total, z_weight, plane);
  });
}

// Threads that share their bins store `shares` in place of `y`.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, RESIDENT_BLOCKS)
    roi_average(const T* __restrict__ x, const Field* __restrict__ table, Index slots, Pooling p,
                Tiling tiling, Real* shares, T* __restrict__ y) {
  for_each_place<VECTOR>(tiling, [&](const auto& place) {
    Real total[DEPTH] = {};
    if (place.is_live) {
      const Bin bin(p, place.item);
      const Taps taps(table, slots, bin);
      add_taps(x, taps, OwnPlanes(p, place, bin, taps.image), total);
    }
    if constexpr (!VECTORS) {
      if (shares) return place.store(shares, total);
    }
    T averages[DEPTH];
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) averages[i] = finished<T>(total[i]);
    place.store(y, averages);
  });
}

extern "C" __global__ void merge_bin_averages(const Real* shares, Index sharers, Index count,
                                              T* y) {
  FOR_EACH_ITEM(item, count * WARP) {
    const Index value = item / WARP;
    LongSum<Real> own;
    for (Index share = item % WARP; share < sharers; share += WARP) {
      own.add(shares[value * sharers + share]);
    }
    const Real total = sum_lanes(own.total());
    if (item % WARP == 0) y[value] = finished<T>(total);
  }
}

// Runs of one channel put a team's atomics on neighbouring addresses.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, RESIDENT_BLOCKS)
    roi_average_transpose(const T* __restrict__ gy, const Field* __restrict__ table, Index slots,
                          Pooling p, Tiling tiling, Slab slab, int digit_bits, double* sums,
                          Word* cells) {
  const Accumulator<Real> gx{digit_bits, sums, cells};
  for_each_place<1>(tiling, [&](const auto& place) {
    T terms[DEPTH] = {};
    place.load(gy, terms);
    if (!place.is_live) return;
    const Bin bin(p, place.item);
    const Taps taps(table, slots, bin);
    const OwnPlanes planes(p, place, bin, taps.image);
    taps.for_each(place, 0, [&](Index z, Real z_weight) {
      taps.for_each(place, 1, [&](Index row, Real row_weight) {
        const Index row_at = p.row_at(z, row);
        // With VECTORS the slab is the whole map.
        const Index row_start = planes.at(row_at, 0), row_length = p.input[2] * p.strides[2];
        if (!VECTORS && (row_start >= slab.end || row_start + row_length < slab.first)) return;
        taps.for_each(place, 2, [&](Index column, Real column_weight) {
          const Real weight = z_weight * row_weight * column_weight;
#pragma unroll
          for (int i = 0; i < DEPTH; ++i) {
            if (!place.has(i)) continue;
            const Index at = planes.at(row_at + column * p.strides[2], i);
            if (VECTORS || slab.has(at))
              gx.add(at - (VECTORS ? 0 : slab.first), weight * widened(terms[i]));
          }
        });
      });
    });
  });
}
