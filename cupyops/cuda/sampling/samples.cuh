// Where one sample reads, and where it goes.
//
// A query is one position of grid_sample's result, or one head of one of attention's. It has one
// sample for each point of each level.

using Cell = Sampler<Real, TAPS>;

constexpr int MOST_LEVELS = 8;  // as in samples.py

struct Level {
  Ruler rulers[3];
  int first_pixel;
};

// The strides of an array, in elements. A result's pixels are its queries.
struct Steps {
  Index image, pixel, channel;
};

struct Sampling {
  Level levels[MOST_LEVELS];
  Divisor image_queries, heads, points;
  Steps input, result;
  Index queries, channels;
  Index samples, first_sample, end_sample;  // of a query, and those of them that `levels` serve
  int orders;
  Edge edge;
  bool is_nearest, has_wide_positions, has_wide_weights;
  bool has_planar_positions;  // which lie as (image, coordinate, query)
};

// An array whose dtype is known only at run time, so that it adds no variants.
struct Untyped {
  char byte;
};

// Positions and weights are `T`, or `Real` if they are wide.
__device__ Real load_real(const Untyped* array, bool is_wide, Index at) {
  if (sizeof(T) == sizeof(Real) || is_wide) return reinterpret_cast<const Real*>(array)[at];
  return widened(reinterpret_cast<const T*>(array)[at]);
}

__device__ void store_real(Untyped* array, bool is_wide, Index at, Real value) {
  if (sizeof(T) == sizeof(Real) || is_wide) {
    reinterpret_cast<Real*>(array)[at] = value;
  } else {
    reinterpret_cast<T*>(array)[at] = finished<T>(value);
  }
}

// A pair is read from shared memory at once, or its halves would meet in the banks.
struct alignas((RANK == 2 ? 2 : 1) * sizeof(Real)) Point {
  Real along[RANK];
};

// All that the threads which share a sample's channels need to know of it.
struct Sample {
  Index tap_at[RANK][TAPS];  // what a tap adds to the places of its corners, or -1 if it is absent
  Real fraction[RANK];
  Real modulation;  // the weight, times the `factor` of `LocatedSample`
  Index result_at;  // of the query's channel 0, or -1 if there is no sample

  // An infinite pixel or gradient would turn such a tap's term into NaN.
  __device__ void drop_weightless_taps(int orders) {
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
#pragma unroll
      for (int tap = 0; tap < TAPS; ++tap) {
        const int order = Cell::digit(orders, axis);
        if (weighted<TAPS>(Real(1), tap, fraction[axis], order) == 0) tap_at[axis][tap] = -1;
      }
    }
  }

  template <class Visit>
  __device__ void for_each_slab(Visit visit) const {
#pragma unroll 1
    for (int slab = 0; slab < Cell::SLABS; ++slab) visit(cell(slab));
  }

  __device__ Cell cell(int slab) const {
    Cell found;
    found.slab = slab;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) found.fraction[axis] = fraction[axis];
#pragma unroll
    for (int k = 0; k < Cell::CORNERS; ++k) {
      Index sum = 0, signs = 0;
#pragma unroll
      for (int axis = 0; axis < RANK; ++axis) {
        const Index part = place_of(axis, found.tap(k, axis));
        sum += part, signs |= part;
      }
      found.corner_at[k] = signs < 0 ? -1 : sum;
    }
    return found;
  }

  // A slab's tap is no constant, and registers cannot be indexed.
  __device__ Index place_of(int axis, int tap) const {
    Index found = 0;
#pragma unroll
    for (int each = 0; each < TAPS; ++each) found |= tap_at[axis][each] & -Index(each == tap);
    return found;
  }
};

// A sample, with what only the thread that found it needs.
struct LocatedSample {
  Sample sample;
  Real pace[RANK];
  Real factor;  // turns derivatives in pixels into those in coordinates; NaN if the position is

  // The sample numbered `within` its query, which is numbered within its image.
  __device__ void locate(const Sampling& s, Index image, Index query, Index within, Point point) {
    const Level& level = s.levels[s.points.quotient(within - s.first_sample)];
    sample.result_at = image * s.result.image + query * s.result.pixel;
    const Index origin = image * s.input.image + level.first_pixel * s.input.pixel +
                         s.heads.peel(query) * s.channels;
    factor = 1;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
      const Ruler& ruler = level.rulers[axis];
      AxisTaps taps(point.along[axis], ruler, s.edge, TAPS == 2 && s.is_nearest);
      const int order = Cell::digit(s.orders, axis);
      if (order && taps.pace == 0) taps.keep_only(-1);
      if (!taps.is_defined) factor = __longlong_as_double(-1);
#pragma unroll
      for (int n = 1; n < TAPS; ++n) factor *= n <= order ? taps.pace : 1;
      const Index start = axis ? 0 : origin, step = ruler.step * s.input.pixel;
#pragma unroll
      for (int tap = 0; tap < TAPS; ++tap) {
        sample.tap_at[axis][tap] = taps.pixels[tap] < 0 ? -1 : start + taps.pixels[tap] * step;
      }
      sample.fraction[axis] = taps.fraction;
      pace[axis] = taps.pace;
    }
    sample.modulation = factor;
  }
};
