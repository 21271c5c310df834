// Deformable convolution: the columns of samples that cuBLAS multiplies, and their gradients.
//
// A row is one output pixel of one image, and a slice is one tap of one offset group. Each team
// (see channels_last.py) takes one row of one slice. The input has any strides, but
// vectors need its channels side by side. The columns are (group, row of the chunk, tap, channel of
// the group).

using Real = SumType<T>;
using Linear = Sampler<Real, 2>;

constexpr int CORNERS = Linear::CORNERS;
// No offset beyond this lands in the input, and adding one within it overflows no int.
constexpr Real FARTHEST = 1 << 30;

struct Sampling {
  Window window;
  Divisor output[3], kernel[3], group_channels;
  Index offset_groups, offset_group_channels, taps, pixels;
  Index differentiated;  // bit `axis` is set for each such axis
  Planes offset_planes, mask_planes;
  Index origin, image_stride, channel_stride, strides[3];  // of the input, or of its gradient

  __device__ Index channel_at(Index c) const { return VECTOR > 1 ? c : c * channel_stride; }
};

struct Chunk {
  Index first_row, rows;
};

// Where one row of one slice samples.
struct Sample : Linear {
  Real definedness;  // 1, or NaN if an offset is
  Real modulation;   // the mask times that
  Place in_mask;
  Index column_at, group_jump, first_channel, end_channel;

  __device__ Sample(const T* offset, const T* mask, const Sampling& s, Chunk chunk, Index row,
                    Index slice) {
    Index image = chunk.first_row + row, offset_group = slice, regular[RANK];
#pragma unroll
    for (int axis = RANK - 1; axis >= 0; --axis) {
      const int a = 3 - RANK + axis;
      regular[axis] = s.output[a].peel(image) * s.window.stride[a] - s.window.before[a] +
                      s.kernel[a].peel(offset_group) * s.window.dilation[a];
    }
    in_mask = {image * s.offset_groups * s.taps + slice, chunk.first_row + row - image * s.pixels};
    column_at = (row * s.taps + slice - offset_group * s.taps) * s.group_channels.value;
    group_jump = (chunk.rows * s.taps - 1) * s.group_channels.value;
    first_channel = offset_group * s.offset_group_channels + threadIdx.x * VECTOR;
    end_channel = (offset_group + 1) * s.offset_group_channels;
    find_corners(offset, s, image, regular);
    modulation = mask ? widened(mask[s.mask_planes.offset(in_mask)]) * definedness : definedness;
  }

  __device__ Place in_offset(int axis) const {
    return {in_mask.plane * RANK + axis, in_mask.pixel};
  }

  __device__ void find_corners(const T* offset, const Sampling& s, Index image,
                               const Index (&regular)[RANK]) {
    Index lower[RANK];
    definedness = 1;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
      // The offset is split before the pixel's position is added, which would round it.
      const Real shift = widened(offset[s.offset_planes.offset(in_offset(axis))]);
      const Real whole = floor(shift);
      const bool near = fabs(shift) <= FARTHEST;
      lower[axis] = near ? regular[axis] + Index(whole) : -2;
      fraction[axis] = near ? shift - whole : 0;
      if (isnan(shift)) definedness = shift;
    }
#pragma unroll
    for (int corner = 0; corner < CORNERS; ++corner) {
      Index at = s.origin + image * s.image_stride;
      bool inside = true;
#pragma unroll
      for (int axis = 0; axis < RANK; ++axis) {
        const Index size = s.window.input[3 - RANK + axis];
        const Index position = lower[axis] + tap(corner, axis);
        inside &= position >= 0 && position < size;
        at += (inside ? position : 0) * s.strides[3 - RANK + axis];
      }
      corner_at[corner] = inside ? at : -1;
    }
  }

  // Visits this thread's channels, VECTOR at a time, with their place in the columns.
  template <class Visit>
  __device__ void for_each_channel(const Sampling& s, Visit visit) const {
    for (Index c = first_channel; c < end_channel; c += blockDim.x * VECTOR) {
      visit(c, column_at + s.group_channels.quotient(c) * group_jump + c);
    }
  }
};

// Visits this team's samples, in runs of neighbouring slices. Teams past the last row repeat it,
// as not `real`, so that whole warps can shuffle.
template <class Visit>
__device__ void for_each_sample(const T* offset, const T* mask, const Sampling& s, Chunk chunk,
                                Index run, Visit visit) {
  const Index slices = s.offset_groups * s.taps;
  for (Index top = blockIdx.y * blockDim.y; top < chunk.rows; top += gridDim.y * blockDim.y) {
    const bool real = top + threadIdx.y < chunk.rows;
    const Index row = real ? top + threadIdx.y : chunk.rows - 1;
    for (Index first = blockIdx.x * run; first < slices; first += gridDim.x * run) {
      for (Index slice = first; slice < first + run; ++slice) {
        visit(Sample(offset, mask, s, chunk, row, slice), real);
      }
    }
  }
}

// Deals a team's results out to its threads in turn, so that one instruction stores neighbours.
struct TeamStore {
  T* array;
  Index at = -1;
  Real value = 0;
  unsigned seat = 0;

  __device__ void put(Index place, Real result) {
    if (threadIdx.x == seat) at = place, value = result;
    if (++seat == blockDim.x) flush();
  }

  __device__ void flush() {
    if (at >= 0) array[at] = finished<T>(value);
    at = -1, seat = 0;
  }
};

extern "C" __global__ void deform_columns(const T* __restrict__ x, const T* __restrict__ offset,
                                          const T* __restrict__ mask, Sampling s, Chunk chunk,
                                          Real* __restrict__ columns) {
  for_each_sample(offset, mask, s, chunk, 1, [&](const Sample& sample, bool real) {
    if (!real) return;
    Real shares[CORNERS];
    sample.find_shares(s.differentiated, shares);
    sample.for_each_channel(s, [&](Index c, Index column) {
      Run<Real, VECTOR> sum = {};
      sample.interpolate(x, s.channel_at(c), shares, sum);
#pragma unroll
      for (int v = 0; v < VECTOR; ++v) sum.values[v] *= sample.modulation;
      store_run(columns + column, sum);
    });
  });
}

// A team has all the channels that share an offset, so it needs no atomics.
extern "C" __global__ void deform_sampling_grads(const Real* __restrict__ gcolumns,
                                                 const T* __restrict__ x,
                                                 const T* __restrict__ offset,
                                                 const T* __restrict__ mask, Sampling s,
                                                 Chunk chunk, Index run, Planes goffset_planes,
                                                 Planes gmask_planes, T* goffset, T* gmask) {
  TeamStore to_offset{goffset}, to_mask{gmask};
  for_each_sample(offset, mask, s, chunk, run, [&](const Sample& sample, bool real) {
    Real products[CORNERS] = {};
    sample.for_each_channel(s, [&](Index c, Index column) {
      sample.multiply(x, s.channel_at(c), load_run<VECTOR>(gcolumns + column), products);
    });
    const auto combine = [&](int orders) {
      return sum_lanes(sample.combine(products, orders), blockDim.x);
    };
    if (gmask) {
      const Real value = combine(s.differentiated) * sample.definedness;
      to_mask.put(real ? gmask_planes.offset(sample.in_mask) : -1, value);
    }
    if (!goffset) return;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
      const bool constant = s.differentiated >> axis & 1;
      const Real slope = constant ? 0 : combine(s.differentiated | 1 << axis) * sample.modulation;
      to_offset.put(real ? goffset_planes.offset(sample.in_offset(axis)) : -1, slope);
    }
  });
  to_mask.flush();
  to_offset.flush();
}

// Launched with a VECTOR of one, so that a team's atomics fall on neighbouring addresses.
extern "C" __global__ void deform_input_grad(const Real* __restrict__ gcolumns,
                                             const T* __restrict__ offset,
                                             const T* __restrict__ mask, Sampling s, Chunk chunk,
                                             int digit_bits, double* sums, Word* cells) {
  const Accumulator<Real> gx{digit_bits, sums, cells};
  for_each_sample(offset, mask, s, chunk, 1, [&](const Sample& sample, bool real) {
    if (!real) return;
    Real shares[CORNERS];
#pragma unroll
    for (int k = 0; k < CORNERS; ++k) {
      shares[k] = sample.share(k, s.differentiated) * sample.modulation;
    }
    sample.for_each_channel(s, [&](Index c, Index column) {
      const Real g = gcolumns[column];
#pragma unroll
      for (int k = 0; k < CORNERS; ++k) {
        if (sample.corner_at[k] >= 0) gx.add(sample.corner_at[k] + s.channel_at(c), shares[k] * g);
      }
    });
  });
}
