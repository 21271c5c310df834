// Moving between images and column matrices, which have a row for each channel and tap, and a
// column for each output of each image. Columns hold the type of sums.

using Real = SumType<T>;

// A run of positions, numbered through all images of a batch.
struct Chunk {
  Index first;
  Divisor size;
};

// Writes (segment, channel, tap, column within the segment), with zeros after the chunk's end. A
// thread takes one row of the kernel, so that a few large windows still spread over the card.
extern "C" __global__ void unfold(const T* __restrict__ x, Windows windows, Chunk chunk,
                                  Divisor padded_count, Divisor segment_length, Index channels,
                                  Index count, Real* __restrict__ columns) {
  const Index width = windows.x.kernel.value, length = segment_length.value;
  const Index taps = windows.taps();
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index column = padded_count.peel(rest);
    const Index ty = windows.y.kernel.peel(rest), tz = windows.z.kernel.peel(rest);
    const Bundle bundle(rest, channels);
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

#pragma unroll 1
    for (Index tx = 0; tx < width; ++tx) {
      const Index at = windows.x.start(o.x) + tx * windows.x.dilation.value;
      const bool inside = has_row && within(at, windows.x.input);
      Real values[PLANES];
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        const T* plane = plane_of(x, image * channels + bundle[p], windows.inputs);
        values[p] = inside ? widened(plane[row + at]) : 0;
      }
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        if (!bundle.has(p)) continue;
        const Index matrix_row = (segment * channels + bundle[p]) * taps + first_tap + tx;
        columns[matrix_row * length + place] = values[p];
      }
    }
  }
}

// The transpose of `unfold`, for the inputs of a channel that `reached` names in all images. It
// adds to `running` if images are split between chunks, and otherwise writes `gx` with the bias.
extern "C" __global__ void fold(const Real* __restrict__ columns, const T* __restrict__ bias,
                                Windows windows, Chunk chunk, Chunk reached, Index channels,
                                Index count, Real* running, T* gx) {
  const Index taps = windows.taps();
  const Index length = chunk.size.value;
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    Index image = reached.first + reached.size.peel(rest);
    const Point i = windows.peel_input(image);
    const Bundle bundle(rest, channels);
    const Index image_column = image * windows.outputs - chunk.first;
    LongSum<Real> sums[PLANES];
    windows.readers(i).for_each([&](Index output, Index tap) {
      const Index column = image_column + output;
      if (!within(column, chunk.size)) return;
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        sums[p].add(columns[(bundle[p] * taps + tap) * length + column]);
      }
    });

    const Index at = windows.flat_input(i);
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      if (!bundle.has(p)) continue;
      const Index plane = image * channels + bundle[p];
      if (running) {
        plane_of(running, plane, windows.inputs)[at] += sums[p].total();
      } else {
        plane_of(gx, plane, windows.inputs)[at] = finished(sums[p].total(), bias, bundle[p]);
      }
    }
  }
}

// Deals a (filter, column) product out to its images, with the bias.
extern "C" __global__ void store_product(const Real* __restrict__ product,
                                         const T* __restrict__ bias, Chunk chunk, Divisor outputs,
                                         Index filters, Index count, T* __restrict__ y) {
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index column = chunk.size.peel(rest);
    const Bundle bundle(rest, filters);
    Index image = chunk.first + column;
    const Index at = outputs.peel(image);
    T values[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      values[p] = finished(product[bundle[p] * chunk.size.value + column], bias, bundle[p]);
    }
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      if (bundle.has(p)) plane_of(y, image * filters + bundle[p], outputs.value)[at] = values[p];
    }
  }
}
