// Moving elements through indices. T is an unsigned integer as wide as the real element.

extern "C" __global__ void gather(const T* __restrict__ x, const int* narrow, const long long* wide,
                                  const double* images, Layout layout, Index count, T* y) {
  FOR_EACH_ITEM(i, count) {
    const Index source = layout.locate({narrow, wide}, images, i);
    y[i] = source < 0 ? 0 : x[source];
  }
}

// Leaves in each selected element, which starts as zero, one more than its last writer's number.
extern "C" __global__ void claim(const int* narrow, const long long* wide, const double* images,
                                 Layout layout, Index count, Index* claims) {
  FOR_EACH_ITEM(i, count) {
    const Index target = layout.locate({narrow, wide}, images, i);
    if (target >= 0) atomicMax(claims + target, i + 1);
  }
}

extern "C" __global__ void unpool(const T* __restrict__ x, const Index* claims, Index count, T* y) {
  FOR_EACH_ITEM(i, count) y[i] = claims[i] == 0 ? 0 : x[claims[i] - 1];
}

extern "C" __global__ void last_writers(const Index* claims, const int* narrow,
                                        const long long* wide, const double* images, Layout layout,
                                        Index count, long long* winners) {
  const Indices indices{narrow, wide};
  FOR_EACH_ITEM(i, count) {
    const Index target = layout.locate(indices, images, i);
    winners[i] = target >= 0 && claims[target] == i + 1 ? indices[i] : -1;
  }
}

// Counts from the end, so that `from_end` can start as zero and stay so if all is well.
extern "C" __global__ void find_bad_index(const int* narrow, const long long* wide, long long size,
                                          Index count, Index* from_end) {
  FOR_EACH_ITEM(i, count) {
    const long long index = Indices{narrow, wide}[i];
    if (index < -1 || index >= size) {
      atomicMax(from_end, count - i);
      return;
    }
  }
}
