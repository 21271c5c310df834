// Moving elements through indices. T is an unsigned integer as wide as the real element.

extern "C" __global__ void gather(const T* __restrict__ x, const int* narrow, const long long* wide,
                                  const double* images, Layout layout, Index count, Planes y_planes,
                                  T* y) {
  FOR_EACH_ITEM(i, count) {
    const Index source = layout.locate({narrow, wide}, images, y_planes.place(i));
    y[i] = source < 0 ? 0 : x[source];
  }
}

// Leaves in each selected element, which starts as zero, one more than its last writer's pixel.
extern "C" __global__ void claim(const int* narrow, const long long* wide, const double* images,
                                 Layout layout, Index count, Index* claims) {
  FOR_EACH_ITEM(i, count) {
    const Place place = layout.indices.place(i);
    const Index target = layout.locate({narrow, wide}, images, place);
    if (target >= 0) atomicMax(claims + target, place.pixel + 1);
  }
}

// The claims are laid out as `y` is.
extern "C" __global__ void unpool(const T* __restrict__ x, Planes x_planes, const Index* claims,
                                  Index count, Planes y_planes, T* y) {
  FOR_EACH_ITEM(i, count) {
    y[i] = claims[i] == 0 ? 0 : x_planes.of(x, y_planes.place(i).plane)[claims[i] - 1];
  }
}

extern "C" __global__ void last_writers(const Index* claims, const int* narrow,
                                        const long long* wide, const double* images, Layout layout,
                                        Index count, Planes winner_planes, long long* winners) {
  FOR_EACH_ITEM(i, count) {
    const Place place = winner_planes.place(i);
    const long long index = Indices{narrow, wide}[layout.indices.offset(place)];
    const Index target = layout.locate(index, images, place.plane);
    const bool wins = target >= 0 && claims[target] == place.pixel + 1;
    winners[i] = wins ? index : -1;
  }
}

// Counts in C order from the end, so that `from_end` can start as zero and stay so if all is well.
extern "C" __global__ void find_bad_index(const int* narrow, const long long* wide, Planes planes,
                                          long long size, Index count, Index* from_end) {
  FOR_EACH_ITEM(i, count) {
    const long long index = Indices{narrow, wide}[i];
    if (index >= -1 && index < size) continue;
    const Place place = planes.place(i);
    atomicMax(from_end, count - (place.plane * planes.pixels.value + place.pixel));
  }
}
