// Maxima and averages over the bins of boxes, from the tables that bins.cu writes.
//
// A team (see channels_last.cuh) takes one bin of one box, and each of its threads takes DEPTH
// channels. Unless the map is channels-last and holds whole vectors, a team is one thread and a
// warp spans bins instead.

using Real = SumType<T>;

constexpr int DEPTH = 8;
constexpr int TEAM = VECTORS ? 8 : 1;
constexpr int VECTOR = VECTORS ? 4 : 1;

struct Pooling {
  Index input[3], channels;  // the result's channels
  Divisor output[3];
  // In the map. Bins have channels of their own only if they are position-sensitive.
  Index image_stride, channel_stride, pixel_stride, bin_stride;
  Index result_channel_stride, result_bin_stride;

  __device__ Index bins() const { return output[0].value * output[1].value * output[2].value; }
  __device__ Index slots() const { return output[0].value + output[1].value + output[2].value; }
};

// One thread's work: DEPTH channels of one bin, in runs of RUN neighbours.
template <int RUN>
struct Share {
  Index slot[3], map_at, result_at, first_channel;

  __device__ Share(const Index* images, const Pooling& p, Index item, Index channel_block) {
    Index box = item;
    slot[2] = p.output[2].peel(box) + p.output[0].value + p.output[1].value;
    slot[1] = p.output[1].peel(box) + p.output[0].value;
    slot[0] = p.output[0].peel(box);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) slot[axis] += box * p.slots();
    const Index bin = item - box * p.bins();
    first_channel = channel_block * TEAM * DEPTH + threadIdx.x * RUN;
    map_at = images[box] * p.image_stride + bin * p.bin_stride;
    result_at = box * p.channels * p.bins() + bin * p.result_bin_stride;
  }

  __device__ Index channel(int i) const { return first_channel + i / RUN * RUN * TEAM + i % RUN; }

  __device__ Index in_map(const Pooling& p, Index pixel, int i) const {
    return map_at + (VECTORS ? pixel * p.channels + channel(i)
                             : channel(i) * p.channel_stride + pixel * p.pixel_stride);
  }

  // Visits each channel with its value at a pixel, or with zero if it is past the last.
  template <class Element, class Visit>
  __device__ void read(const Element* x, const Pooling& p, Index pixel, Visit visit) const {
    Channels<Element, RUN> runs[DEPTH / RUN] = {};
#pragma unroll
    for (int i = 0; i < DEPTH; i += RUN) {
      if (channel(i) < p.channels) runs[i / RUN] = load_channels<RUN>(x + in_map(p, pixel, i));
    }
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) visit(i, runs[i / RUN].values[i % RUN]);
  }

  // Visits the channels that exist, with their place in the result.
  template <class Visit>
  __device__ void for_each_result(const Pooling& p, Visit visit) const {
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
      if (channel(i) < p.channels) visit(i, result_at + channel(i) * p.result_channel_stride);
    }
  }
};

template <int RUN, class Visit>
__device__ void for_each_share(const Index* images, const Pooling& p, Index boxes, Visit visit) {
  const Index items = boxes * p.bins();
  for (Index block = blockIdx.y; block * TEAM * DEPTH < p.channels; block += gridDim.y) {
    for (Index item = blockIdx.x * blockDim.y + threadIdx.y; item < items;
         item += gridDim.x * blockDim.y) {
      visit(Share<RUN>(images, p, item, block));
    }
  }
}

// `argmax` may be null.
extern "C" __global__ void roi_pool(const T* __restrict__ x, const Index* __restrict__ images,
                                    const Index* __restrict__ spans, Pooling p, Index boxes,
                                    T* __restrict__ y, Index* __restrict__ argmax) {
  const Bits* bits = reinterpret_cast<const Bits*>(x);
  for_each_share<VECTOR>(images, p, boxes, [&](const Share<VECTOR>& share) {
    Index begin[3], end[3];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      begin[axis] = spans[2 * share.slot[axis]];
      end[axis] = spans[2 * share.slot[axis] + 1];
    }
    Candidate best[DEPTH];
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) best[i] = {LOWEST, -1};
    for (Index z = begin[0]; z < end[0]; ++z) {
      for (Index row = z * p.input[1] + begin[1]; row < z * p.input[1] + end[1]; ++row) {
        const Index row_at = row * p.input[2];
        for (Index pixel = row_at + begin[2]; pixel < row_at + end[2]; ++pixel) {
          share.read(bits, p, pixel,
                     [&](int i, Bits value) { best[i].meet_later({key_of(value), pixel}); });
        }
      }
    }
    share.for_each_result(p, [&](int i, Index at) {
      reinterpret_cast<Bits*>(y)[at] = best[i].at < 0 ? 0 : bits[share.in_map(p, best[i].at, i)];
      if (argmax) argmax[at] = best[i].at;
    });
  });
}

// The tables of bin_taps.
struct Taps {
  const Index *counts, *pixels;
  const Real* weights;
  Index slots;

  template <class Visit>
  __device__ void for_each(Index slot, Visit visit) const {
    const Index end = counts[slot] * slots;
    for (Index tap = slot; tap < end; tap += slots) visit(pixels[tap], weights[tap]);
  }
};

__device__ void add_scaled(Real (&sums)[DEPTH], Real weight, const Real (&terms)[DEPTH]) {
#pragma unroll
  for (int i = 0; i < DEPTH; ++i) sums[i] += weight * terms[i];
}

// Summing one axis at a time also keeps the error of a large bin small.
extern "C" __global__ void roi_average(const T* __restrict__ x, const Index* __restrict__ images,
                                       const Index* __restrict__ counts,
                                       const Index* __restrict__ pixels,
                                       const Real* __restrict__ weights, Pooling p, Index boxes,
                                       T* __restrict__ y) {
  const Taps taps{counts, pixels, weights, boxes * p.slots()};
  for_each_share<VECTOR>(images, p, boxes, [&](const Share<VECTOR>& share) {
    Real total[DEPTH] = {};
    taps.for_each(share.slot[0], [&](Index z, Real z_weight) {
      Real plane[DEPTH] = {};
      taps.for_each(share.slot[1], [&](Index row, Real row_weight) {
        const Index row_at = (z * p.input[1] + row) * p.input[2];
        Real line[DEPTH] = {};
        taps.for_each(share.slot[2], [&](Index column, Real weight) {
          share.read(x, p, row_at + column,
                     [&](int i, T value) { line[i] += weight * widened(value); });
        });
        add_scaled(plane, row_weight, line);
      });
      add_scaled(total, z_weight, plane);
    });
    share.for_each_result(p, [&](int i, Index at) { y[at] = finished<T>(total[i]); });
  });
}

// Runs of one channel put a team's atomics on neighbouring addresses.
extern "C" __global__ void roi_average_transpose(
    const T* __restrict__ gy, const Index* __restrict__ images, const Index* __restrict__ counts,
    const Index* __restrict__ pixels, const Real* __restrict__ weights, Pooling p, Index boxes,
    int digit_bits, double* sums, Word* cells) {
  const Taps taps{counts, pixels, weights, boxes * p.slots()};
  const Accumulator<Real> gx{digit_bits, sums, cells};
  for_each_share<1>(images, p, boxes, [&](const Share<1>& share) {
    Real g[DEPTH] = {};
    share.for_each_result(p, [&](int i, Index at) { g[i] = widened(gy[at]); });
    taps.for_each(share.slot[0], [&](Index z, Real z_weight) {
      taps.for_each(share.slot[1], [&](Index row, Real row_weight) {
        const Index row_at = (z * p.input[1] + row) * p.input[2];
        taps.for_each(share.slot[2], [&](Index column, Real column_weight) {
          const Real weight = z_weight * row_weight * column_weight;
          share.for_each_result(
              p, [&](int i, Index) { gx.add(share.in_map(p, row_at + column, i), weight * g[i]); });
        });
      });
    });
  });
}
