// Finding the element that an index selects.

// One of the two is null.
struct Indices {
  const int* narrow;
  const long long* wide;

  __device__ long long operator[](long long i) const { return narrow ? narrow[i] : wide[i]; }
};

// The shapes of backends.Selection. `channels` and `batch` matter only with boxes.
struct Layout {
  Divisor indices_per_plane, channels;
  Index plane_size, batch;

  // The flat position in the source of what index number `i` selects, or -1. With boxes, `images`
  // is their first column.
  __device__ Index locate(Indices indices, const double* images, Index i) const {
    const long long index = indices[i];
    if (index < 0 || index >= plane_size) return -1;
    Index plane = indices_per_plane.quotient(i);
    if (images) {
      const Index channel = channels.peel(plane);
      const double image = images[plane];
      if (!(image >= 0 && image < batch) || image != Index(image)) return -1;
      plane = Index(image) * channels.value + channel;
    }
    return plane * plane_size + Index(index);
  }
};
