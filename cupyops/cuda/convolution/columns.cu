// Moving between images and column matrices, which have a row for each channel and tap, and a
// column for each output of each image. Columns hold the type of sums.

using Real = SumType<T>;

// A run of positions, numbered through all images of a batch.
struct Chunk {
  Index first;
  Divisor size;
};

// The steps between the elements of the matrices, which may have either axis innermost.
struct Matrices {
  Divisor channels;  // in a group
  Index segment, group, channel, tap, column;

  __device__ Index first_of(Index plane) const {
    const Index within_group = channels.peel(plane);
    return plane * group + within_group * channel;
  }
};

// Writes a chunk's columns in segments, with zeros after the chunk's end. A thread takes one row of
// the kernel, so that a few large windows still spread over the card.
extern "C" __global__ void unfold(const T* __restrict__ x, Planes x_planes, Windows windows,
                                  Chunk chunk, Divisor padded_count, Divisor segment_length,
                                  Matrices steps, Bundles channels, Index count,
                                  Real* __restrict__ columns) {
  const Index width = windows.x.kernel.value;
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index seat = channels.abreast.peel(rest), column = padded_count.peel(rest);
    const Index ty = windows.y.kernel.peel(rest), tz = windows.z.kernel.peel(rest);
    const Bundle bundle = channels.at(rest, seat);
    Index image = chunk.first + min(column, chunk.size.value - 1);
    const Point o = windows.peel_output(image);
    const Index z = windows.z.start(o.z) + tz * windows.z.dilation.value;
    const Index y = windows.y.start(o.y) + ty * windows.y.dilation.value;
    const bool has_row =
        column < chunk.size.value && within(z, windows.z.input) && within(y, windows.y.input);
    const Index row = has_row ? windows.flat_input({z, y, 0}) : 0;
    Index segment = column;
    const Index place = segment_length.peel(segment);
    const Index first_tap = (tz * windows.y.kernel.value + ty) * width;
    const Index first = segment * steps.segment + place * steps.column + first_tap * steps.tap;

#pragma unroll 1
    for (Index tx = 0; tx < width; ++tx) {
      const Index at = windows.x.start(o.x) + tx * windows.x.dilation.value;
      const bool inside = has_row && within(at, windows.x.input);
      Real values[PLANES];
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        const auto plane = x_planes.of(x, image * channels.planes + bundle[p]);
        values[p] = inside ? widened(plane[row + at]) : 0;
      }
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        if (bundle.has(p)) columns[first + steps.first_of(bundle[p]) + tx * steps.tap] = values[p];
      }
    }
  }
}

// The transpose of `unfold`, for the inputs of a channel that `reached` names in all images. It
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
