// Where the planes of an array lie, and how threads share them.
//
// A plane is one channel of one image, and is numbered as in C order whatever the layout. In memory
// an array is (set, pixel, plane of the set). A set is an image if the channels are last, and
// otherwise a single plane, so one formula serves both layouts.

// A thread serves this many planes, so that it finds its window once and has loads in flight.
constexpr int PLANES = 4;

// The offset is 64-bit whatever `Index` is, so only the size of one set limits the fast kernels.
template <class Element>
__device__ Element* start_of(Element* array, Index set, Index size) {
  if constexpr (sizeof(Index) == 4 && sizeof(Element) <= 4) {
    // Stepping in bytes stops the compiler from redoing the 64-bit sum for every element.
    const unsigned long long bytes = unsigned(size * sizeof(Element));
    return (Element*)((const char*)array + bytes * unsigned(set));
  } else {
    return array + static_cast<long long>(set) * size;
  }
}

template <class Element>
struct Plane {
  Element* first;
  Index step;

  __device__ Element& operator[](Index pixel) const { return first[pixel * step]; }
};

struct Place {
  Index plane, pixel;
};

struct Planes {
  Divisor interleaved, pixels;  // planes in a set, and pixels in a plane
  Index set_size;

  template <class Element>
  __device__ Plane<Element> of(Element* array, Index plane) const {
    const Index within_set = interleaved.peel(plane);
    return {start_of(array, plane, set_size) + within_set, interleaved.value};
  }

  __device__ long long start(Index plane) const {
    const Index within_set = interleaved.peel(plane);
    return static_cast<long long>(plane) * set_size + within_set;
  }

  __device__ bool is_interleaved() const { return interleaved.value > 1; }

  // From one channel of an image to the next.
  __device__ Index plane_step() const { return is_interleaved() ? 1 : pixels.value; }

  // These two are each other's inverse, and need an `Index` that holds the whole array's size.
  __device__ Index offset(Place place) const {
    const Index within_set = interleaved.peel(place.plane);
    return place.plane * set_size + place.pixel * interleaved.value + within_set;
  }
  __device__ Place place(Index offset) const {
    const Index within_set = interleaved.peel(offset), pixel = pixels.peel(offset);
    return {offset * interleaved.value + within_set, pixel};
  }
};

// A thread's planes. Past the last plane it reads that one again, and writes nothing.
struct Bundle {
  Index first, step, end;

  __device__ Index operator[](int p) const { return min(first + p * step, end - 1); }
  __device__ bool has(int p) const { return first + p * step < end; }

  template <class Sum, class Element>
  __device__ void store(const Sum (&sums)[PLANES], const Planes& planes, Index pixel,
                        Element* array) const {
#pragma unroll
    for (int p = 0; p < PLANES; ++p) {
      if (has(p)) planes.of(array, (*this)[p])[pixel] = finished<Element>(sums[p].total());
    }
  }
};

// Deals planes out in runs. At each position, `abreast` neighbouring threads share a run and take
// its planes in turn. Where the channels are last a run is an image, so that neighbouring threads
// meet neighbouring addresses. Otherwise it is one thread's, and neighbours differ in position.
//
// An item is (run, position, seat), where the seat is a thread's place among those abreast.
struct Bundles {
  Divisor abreast;
  Index run_length, planes;

  __device__ Bundle at(Index run, Index seat) const {
    return {run * run_length + seat, abreast.value, min((run + 1) * run_length, planes)};
  }
};

// Like `bundles.at`, but in C order a thread's planes lie far apart, and those of the next run
// follow them. So a warp that passes the end of one plane goes straight on in memory.
__device__ Bundle spread(const Bundles& bundles, bool is_interleaved, Index run, Index seat) {
  if (is_interleaved) return bundles.at(run, seat);
  return {run, (bundles.planes + PLANES - 1) / PLANES, bundles.planes};
}
