// Where the planes and pixels of an operand lie, whatever its strides.

// A count has no sign to extend, which saves a multiplication by it some instructions.
__device__ long long widest(Index count) {
  return sizeof(Index) == 4 ? (long long)unsigned(count) : count;
}

struct View {
  // These count bytes, in 64 bits whatever `Index` is, so only the size of one plane limits the
  // fast kernels. The others count elements.
  long long origin, image_stride, channel_stride;
  Divisor channels, height, width;
  Index z, y, x;
  Index step;   // from one pixel to the next, if `is_even`
  Index reach;  // of a plane
  bool is_even;
  bool has_pairs;       // whether pixels 2n and 2n + 1 can be loaded together
  bool is_interleaved;  // whether the channels are innermost

  template <class Element>
  __device__ const Element* of(const Element* memory, Index plane) const {
    const Index channel = channels.peel(plane);
    const long long bytes =
        origin + widest(plane) * image_stride + widest(channel) * channel_stride;
    return reinterpret_cast<const Element*>(reinterpret_cast<const char*>(memory) + bytes);
  }

  __device__ Index at(Point point) const { return point.z * z + point.y * y + point.x * x; }

  __device__ Index at(Index pixel) const {
    if (is_even) return pixel * step;
    const Index column = width.peel(pixel), row = height.peel(pixel);
    return at(Point{pixel, row, column});
  }
};
