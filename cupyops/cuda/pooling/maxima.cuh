// Where max pooling puts its results.

// The indices are laid out as the values are. At most one of their two pointers is not null.
struct Maxima {
  Untyped* values;
  int* narrow;
  long long* wide;

  // The same, from the start of one plane.
  __device__ Maxima of(const Planes& planes, Index plane) const {
    const auto own = [&](auto* array) { return array ? planes.of(array, plane).first : nullptr; };
    return {planes.of(values, plane).first, own(narrow), own(wide)};
  }

  template <class Offset>
  __device__ void store(Offset output, Bits value, Index at) const {
    values[output].bits = value;
    if (narrow) narrow[output] = at;
    if (wide) wide[output] = at;
  }
};
