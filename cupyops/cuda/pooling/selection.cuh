// Finding the element that an index selects.

// One of the two is null.
struct Indices {
  const int* narrow;
  const long long* wide;

  __device__ long long operator[](long long i) const { return narrow ? narrow[i] : wide[i]; }
};

// The shapes and layouts of a geometry.Selection. `channels` and `batch` matter only with boxes.
struct Layout {
  Planes indices, source;
  Divisor channels;
  Index batch;

  // The offset in the source of what the index at a place selects, or -1. With boxes, `images` is
  // their first column.
  __device__ Index locate(Indices values, const double* images, Place place) const {
    return locate(values[indices.offset(place)], images, place.plane);
  }

  __device__ Index locate(long long index, const double* images, Index plane) const {
    if (index < 0 || index >= source.pixels.value) return -1;
    if (images) {
      const Index channel = channels.peel(plane);
      const double image = images[plane];
      if (!(image >= 0 && image < batch) || image != Index(image)) return -1;
      plane = Index(image) * channels.value + channel;
    }
    return source.offset({plane, Index(index)});
  }
};
