// Adding elements into the places that their indices select.

using Real = SumType<T>;

extern "C" __global__ void scatter_anywhere(const T* gy, Planes gy_planes, const int* narrow,
                                            const long long* wide, const double* images,
                                            Layout layout, Index count, Slab slab, int digit_bits,
                                            double* sums, Word* cells) {
  const Accumulator<Real> gx{digit_bits, sums, cells};
  FOR_EACH_ITEM(i, count) {
    const Index target = layout.locate({narrow, wide}, images, gy_planes.place(i));
    if (slab.has(target)) gx.add(target - slab.first, widened(gy[i]));
  }
}

// Each index lies in its own window, so an input need only ask the windows that hold it.
extern "C" __global__ void scatter_in_windows(const T* __restrict__ gy, View view,
                                              const int* narrow, const long long* wide,
                                              Planes index_planes, Windows windows, Bundles bundles,
                                              Index count, Planes gx_planes, T* gx) {
  const Indices indices{narrow, wide};
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index seat = bundles.abreast.peel(rest);
    const Point i = windows.peel_input(rest);
    const Index own = windows.flat_input(i);
    const Bundle bundle = spread(bundles, gx_planes.is_interleaved(), rest, seat);
    const T* terms[PLANES];
#pragma unroll
    for (int p = 0; p < PLANES; ++p) terms[p] = view.of(gy, bundle[p]);
    LongSum<Real> sums[PLANES];
    windows.readers(i).for_each([&](Index at, Index) {
      const Index offset = view.at(at);
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        const Place output{bundle[p], at};
        const Real term = widened(terms[p][offset]);  // beside the index, not after it
        sums[p].add(indices[index_planes.offset(output)] == own ? term : 0);
      }
    });
    bundle.store(sums, gx_planes, own, gx);
  }
}

constexpr int COLUMN = 16;  // as in selection.py

// Some outputs of some sets of planes, cut into bands of COLUMN rows of `width`.
struct Bands {
  Index first_set, first_output, end_output;
  Divisor width, per_set;
  Index columns;
};

// Long windows are too many to ask, so each adds its own term. Neighbours mostly chose one input,
// so a thread takes a column of them, and adds to the accumulator only where their choice changes.
extern "C" __global__ void scatter_columns(const T* __restrict__ gy, View view, const int* narrow,
                                           const long long* wide, Planes index_planes,
                                           Planes gx_planes, Bands bands, Slab slab, int digit_bits,
                                           double* sums, Word* cells) {
  const Accumulator<Real> gx{digit_bits, sums, cells};
  FOR_EACH_ITEM(item, bands.columns) {
    Index set = item;
    const Index seat = gx_planes.interleaved.peel(set), column = bands.width.peel(set);
    const Index top = bands.first_output + bands.per_set.peel(set) * COLUMN * bands.width.value;
    const Index plane = (bands.first_set + set) * gx_planes.interleaved.value + seat;
    const T* terms = view.of(gy, plane);
    Index target = -1;
    Real sum = 0;
#pragma unroll 1
    for (int row = 0; row <= COLUMN; ++row) {
      const Index output = top + row * bands.width.value + column;
      const bool exists = row < COLUMN && output < bands.end_output;
      const Index pixel = exists ? Indices{narrow, wide}[index_planes.offset({plane, output})] : -1;
      const Index next = within(pixel, gx_planes.pixels) ? gx_planes.offset({plane, pixel}) : -1;
      if (next != target) {
        if (slab.has(target)) gx.add(target - slab.first, sum);
        target = next, sum = 0;
      }
      if (slab.has(target)) sum += widened(terms[view.at(output)]);
    }
  }
}
