// Moving between images and column matrices, which have a row for each channel and tap, and a
// column for each output of each image. Factors hold elements, and products hold sums.

using Real = SumType<T>;

// A run of positions, numbered through all images of a batch.
struct Chunk {
  Index first;
  Divisor size;
};

// The steps between the elements of the matrices, which may have either axis innermost.
struct Matrices {
  Divisor channels;  // in a group
  Index group, channel, tap, column;

  __device__ Index first_of(Index plane) const {
    const Index within_group = channels.peel(plane);
    return plane * group + within_group * channel;
  }
};

// Writes a chunk of a C-ordered input's columns, row by row. A thread takes one row of the kernel,
// so that a few large windows still spread over the card. Where the stride leaves gaps between
// neighbouring windows, threads `abreast` share that row, and so read without gaps.
extern "C" __global__ void unfold(const T* __restrict__ x, Windows windows, Chunk chunk,
                                  Divisor abreast, Bundles channels, Index count,
                                  T* __restrict__ columns) {
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index seat = abreast.peel(rest), column = chunk.size.peel(rest);
    const Index ty = windows.y.kernel.peel(rest), tz = windows.z.kernel.peel(rest);
    const Bundle bundle = channels.at(rest, 0);
    Index image = chunk.first + column;
    const Point o = windows.peel_output(image);
    const Index z = windows.z.start(o.z) + tz * windows.z.dilation.value;
    const Index y = windows.y.start(o.y) + ty * windows.y.dilation.value;
    const bool has_row = within(z, windows.z.input) && within(y, windows.y.input);
    const Index row = has_row ? windows.flat_input({z, y, 0}) : 0;
    const Index first_tap = (tz * windows.y.kernel.value + ty) * windows.x.kernel.value;

#pragma unroll 1
    for (Index tx = seat; tx < windows.x.kernel.value; tx += abreast.value) {
      const Index at = windows.x.start(o.x) + tx * windows.x.dilation.value;
      const bool inside = has_row && within(at, windows.x.input);
      T values[PLANES] = {};
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        const T* plane = start_of(x, image * channels.planes + bundle[p], windows.inputs);
        if (inside && bundle.has(p)) values[p] = plane[row + at];
      }
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        const Index matrix_row = bundle[p] * windows.taps() + first_tap + tx;
        if (bundle.has(p)) columns[matrix_row * chunk.size.value + column] = values[p];
      }
    }
  }
}

// Neighbouring threads write neighbouring units of WIDTH channels, of which a group has `units`.
// Each takes the same unit of PLANES columns, `spacing` apart, so as to have loads in flight.
template <int WIDTH>
__device__ void unfold_units(const T* x, Index channels, const Windows& windows, Chunk chunk,
                             Divisor units, Divisor spacing, Index count, T* columns) {
  const Index column_length = windows.taps() * units.value * WIDTH;
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index unit = units.peel(rest), tx = windows.x.kernel.peel(rest);
    const Index ty = windows.y.kernel.peel(rest), tz = windows.z.kernel.peel(rest);
    const Index first_column = spacing.peel(rest), group = rest;
    const Index tap = (tz * windows.y.kernel.value + ty) * windows.x.kernel.value + tx;
    const Index channel = (group * units.value + unit) * WIDTH;
    const Index row = (tap * units.value + unit) * WIDTH;

    Run<T, WIDTH> values[PLANES] = {};
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const Index column = first_column + p * spacing.value;
      Index image = chunk.first + column;
      const Point start = windows.start(windows.peel_output(image));
      const Point i = {start.z + tz * windows.z.dilation.value,
                       start.y + ty * windows.y.dilation.value,
                       start.x + tx * windows.x.dilation.value};
      if (column >= chunk.size.value || !windows.has_input(i)) continue;
      const T* pixels = start_of(x, image, windows.inputs * channels);
      values[p] = load_run<WIDTH>(pixels + (windows.flat_input(i) * channels + channel));
    }
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const Index column = first_column + p * spacing.value;
      if (column >= chunk.size.value) continue;
      store_run(columns + ((group * chunk.size.value + column) * column_length + row), values[p]);
    }
  }
}

// Writes a chunk of a channels-last input's columns, as (group, column, tap, channel of the group).
extern "C" __global__ void unfold_pixels(const T* __restrict__ x, Index channels, Windows windows,
                                         Chunk chunk, bool in_vectors, Divisor units,
                                         Divisor spacing, Index count, T* __restrict__ columns) {
  constexpr int VECTOR = 16 / sizeof(T);
  if (in_vectors) {
    unfold_units<VECTOR>(x, channels, windows, chunk, units, spacing, count, columns);
  } else {
    unfold_units<1>(x, channels, windows, chunk, units, spacing, count, columns);
  }
}

// The transpose of unfolding, for the inputs of a channel that `reached` names in all images. It
// adds to `running` if images are split between chunks, and otherwise finishes `gx`.
extern "C" __global__ void fold(const Real* __restrict__ columns, const T* __restrict__ bias,
                                const T* __restrict__ residual, Ending ending, Windows windows,
                                Chunk chunk, Chunk reached, Matrices steps, Bundles channels,
                                Index count, Planes gx_planes, Real* running, T* gx) {
  const Epilogue epilogue{bias, residual, ending};
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index seat = channels.abreast.peel(rest);
    Index image = reached.first + reached.size.peel(rest);
    const Point i = windows.peel_input(image);
    const Bundle bundle = channels.at(rest, seat);
    const Index image_column = image * windows.outputs - chunk.first;
    LongSum<Real> sums[PLANES];
    windows.readers(i).for_each([&](Index output, Index tap) {
      const Index column = image_column + output;
      if (!within(column, chunk.size)) return;
      const Index at = tap * steps.tap + column * steps.column;
#pragma unroll
      for (int p = 0; p < PLANES; ++p) sums[p].add(columns[steps.first_of(bundle[p]) + at]);
    });

    const Index at = windows.flat_input(i);
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      if (!bundle.has(p)) continue;
      const Index plane = image * channels.planes + bundle[p];
      if (running) {
        gx_planes.of(running, plane)[at] += sums[p].total();
      } else {
        gx_planes.of(gx, plane)[at] = epilogue(sums[p].total(), bundle[p], {plane, at});
      }
    }
  }
}

// Deals a product, which has a row for each filter, out to its images, and finishes them.
extern "C" __global__ void store_product(const Real* __restrict__ product,
                                         const T* __restrict__ bias, const T* __restrict__ residual,
                                         Ending ending, Chunk chunk, Matrices steps,
                                         Bundles filters, Index count, Planes y_planes,
                                         T* __restrict__ y) {
  const Epilogue epilogue{bias, residual, ending};
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index seat = filters.abreast.peel(rest), column = chunk.size.peel(rest);
    const Bundle bundle = filters.at(rest, seat);
    Index image = chunk.first + column;
    const Index at = y_planes.pixels.peel(image);
    Real sums[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      sums[p] = product[steps.first_of(bundle[p]) + column * steps.column];
    }
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      const Index plane = image * filters.planes + bundle[p];
      if (bundle.has(p)) y_planes.of(y, plane)[at] = epilogue(sums[p], bundle[p], {plane, at});
    }
  }
}
