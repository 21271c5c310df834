// From a coordinate to its taps along one axis, by the rules of core/sampling.py.

using Real = SumType<T>;

enum Edge : int { ZEROS, BORDER, MIRROR_AT_CENTRES, MIRROR_AT_SIDES, WRAP };

constexpr int OWN = TAPS / 2 - 1;  // the tap at the cell's own pixel
// No cell beyond this is near an image, and the taps of one within it overflow no int.
constexpr Real FARTHEST = 1 << 30;
// Under an edge that repeats, positions beyond this are found again in float64, as on the CPU.
constexpr int NEAR = 1 << 20;

struct Ruler {
  double wide_scale, wide_shift;
  float narrow_scale, narrow_shift;  // since most cards convert doubles slowly
  int size, step;                    // in pixels

  __device__ Real scale() const { return sizeof(Real) > 4 ? Real(wide_scale) : narrow_scale; }
  __device__ Real shift() const { return sizeof(Real) > 4 ? Real(wide_shift) : narrow_shift; }
};

// A scale is a multiple of a half, so twice the period can be taken off the coordinate itself. That
// is exact, and keeps the product finite. Inlined, this rare path would cost every thread
// registers.
__device__ __noinline__ double within_period(double coordinate, double scale, double shift,
                                             double period) {
  return fmod(fma(fmod(coordinate, 2 * period), scale, shift), period);
}

// A position in pixels, as its cell and the way through that.
struct Position {
  int cell;
  Real fraction;
  Real past_middle;  // has the sign of the rounded position's fraction, less a half

  __device__ Position(Real coordinate, const Ruler& ruler) {
    const Real unbounded = fma(coordinate, ruler.scale(), ruler.shift());
    const Real position = max(min(unbounded, FARTHEST), -FARTHEST), whole = floor(position);
    cell = int(whole);
    fraction = position == whole ? 0 : fma(coordinate, ruler.scale(), ruler.shift() - whole);
    past_middle = position == whole ? -1 : position - (whole + Real(0.5));
  }

  __device__ void bring_near(Real coordinate, const Ruler& ruler, int period) {
    const double position = within_period(coordinate, ruler.wide_scale, ruler.wide_shift, period);
    const double whole = floor(position);
    cell = int(whole);
    fraction = position - whole;
    past_middle = position - whole - 0.5;
  }
};

struct AxisTaps {
  int pixels[TAPS];  // -1 outside the image
  Real fraction;
  Real pace;  // pixels for each unit of the coordinate, or zero where the sample has no slope
  bool is_defined;

  __device__ AxisTaps(Real coordinate, const Ruler& ruler, Edge edge, bool is_nearest) {
    is_defined = edge > BORDER ? isfinite(coordinate) : !isnan(coordinate);
    if (!is_defined) coordinate = 0;
    Position at(coordinate, ruler);
    if (edge > BORDER) {
      repeat(at, coordinate, ruler, edge);
    } else {
      bound(at.cell, ruler.size, edge);
    }
    fraction = at.fraction;
    pace = ruler.scale();

    if (!is_defined) {
      keep_only(-1);
    } else if (is_nearest) {
      const bool is_next = at.past_middle > 0 || (at.past_middle == 0 && pixels[OWN] & 1);
      keep_only(is_next ? pixels[OWN + 1] : pixels[OWN]);
    } else if (edge == BORDER) {
      const bool is_on_first_pixel = TAPS == 2 && at.cell == 0 && fraction == 0;
      if (pixels[0] == pixels[TAPS - 1] || is_on_first_pixel) keep_only(pixels[0]);
    }
  }

  __device__ void bound(int cell, int size, Edge edge) {
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) {
      const int pixel = cell - OWN + tap, inside = min(max(pixel, 0), size - 1);
      pixels[tap] = edge == BORDER || inside == pixel ? inside : -1;
    }
  }

  __device__ void repeat(Position& at, Real coordinate, const Ruler& ruler, Edge edge) {
    const int size = ruler.size, mirror = 2 * size - (edge == MIRROR_AT_CENTRES ? 2 : 1);
    const int period = edge == WRAP ? size : edge == MIRROR_AT_SIDES ? 2 * size : max(mirror, 1);
    if (abs(at.cell) >= NEAR) at.bring_near(coordinate, ruler, period);
    int phase = at.cell - OWN;
    if (phase < 0 || phase >= period) phase %= period;  // which is slow, and seldom needed
    if (phase < 0) phase += period;
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) {
      pixels[tap] = phase < size ? phase : mirror - phase;
      if (++phase == period) phase = 0;
    }
  }

  // At a fraction of zero, the cell's own tap has a weight of one.
  __device__ void keep_only(int pixel) {
#pragma unroll
    for (int tap = 0; tap < TAPS; ++tap) pixels[tap] = tap == OWN ? pixel : -1;
    fraction = pace = 0;
  }
};
