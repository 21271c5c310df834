// Adding elements into the places that their indices select.

using Real = SumType<T>;

extern "C" __global__ void scatter_anywhere(const T* gy, Planes gy_planes, const int* narrow,
                                            const long long* wide, const double* images,
                                            Layout layout, Index count, int digit_bits,
                                            double* sums, Word* cells) {
  const Accumulator<Real> gx{digit_bits, sums, cells};
  FOR_EACH_ITEM(i, count) {
    const Index target = layout.locate({narrow, wide}, images, gy_planes.place(i));
    if (target >= 0) gx.add(target, widened(gy[i]));
  }
}

// Each index lies in its own window, so an input need only ask the windows that hold it.
extern "C" __global__ void scatter_in_windows(const T* __restrict__ gy, Planes gy_planes,
                                              const int* narrow, const long long* wide,
                                              Planes index_planes, Windows windows, Bundles bundles,
                                              Index count, Planes gx_planes, T* gx) {
  const Indices indices{narrow, wide};
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Index seat = bundles.abreast.peel(rest);
    const Point i = windows.peel_input(rest);
    const Index own = windows.flat_input(i);
    const Bundle bundle = spread(bundles, gx_planes, rest, seat);
    LongSum<Real> sums[PLANES];
    windows.readers(i).for_each([&](Index at, Index) {
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        const Place output{bundle[p], at};
        const Real term = widened(gy[gy_planes.offset(output)]);  // beside the index, not after it
        sums[p].add(indices[index_planes.offset(output)] == own ? term : 0);
      }
    });
    bundle.store(sums, gx_planes, own, gx);
  }
}
