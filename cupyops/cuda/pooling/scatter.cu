// Adding elements into the places that their indices select.

using Real = SumType<T>;

extern "C" __global__ void scatter_anywhere(const T* gy, const int* narrow, const long long* wide,
                                            const double* images, Layout layout, Index count,
                                            int digit_bits, double* sums, Word* cells) {
  const Accumulator<Real> gx{digit_bits, sums, cells};
  FOR_EACH_ITEM(i, count) {
    const Index target = layout.locate({narrow, wide}, images, i);
    if (target >= 0) gx.add(target, widened(gy[i]));
  }
}

// Each index lies in its own window, so an input need only ask the windows that hold it.
extern "C" __global__ void scatter_in_windows(const T* __restrict__ gy, const int* narrow,
                                              const long long* wide, Windows windows, Index planes,
                                              Index count, T* gx) {
  const Indices indices{narrow, wide};
  FOR_EACH_ITEM(item, count) {
    Index rest = item;
    const Point i = windows.peel_input(rest);
    const Index own = windows.flat_input(i);
    const Bundle bundle(rest, planes);
    LongSum<Real> sums[PLANES];
    windows.readers(i).for_each([&](Index at, Index) {
#pragma unroll
      for (int p = 0; p < PLANES; ++p) {
        const Index output = bundle[p] * windows.outputs + at;
        const Real term = widened(gy[output]);  // loaded beside the index, not after it
        sums[p].add(indices[output] == own ? term : 0);
      }
    });
    bundle.store(sums, windows.inputs, own, gx);
  }
}
