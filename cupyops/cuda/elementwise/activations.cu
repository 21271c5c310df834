// Activations and their gradients. No derivative is written as a difference such as 1 - y, which
// has no digits left in a tail.

using Real = SumType<T>;

// A thread loads this many elements before it computes any, so that enough loads are in flight.
constexpr int ELEMENTS = 4;  // as in activations.py

// The cubic u in GELU's approximation, x * sigmoid(u(x)), at a = |x|.
struct Cubic {
  static constexpr double LINEAR = 1.5957691216057308, CUBED = 0.07135481627260025;
  Real a;

  // By the bound, exp(-u) is zero even in float64.
  __device__ explicit Cubic(Real x) : a(at_most(fabs(x), Real(24))) {}

  __device__ Real slope() const { return Real(LINEAR) + Real(3 * CUBED) * a * a; }

  // Rounding u would cost two digits. So `a` and the coefficients are split into heads, so short
  // that their cubic is exact, and small rests.
  __device__ Decay<Real> decay() const {
    constexpr bool single = sizeof(Real) == 4;
    constexpr Real linear = single ? 204 / 128. : 104580 / 65536.;
    constexpr Real cubed = single ? 9 / 128. : 4676 / 65536.;
    constexpr Real linear_rest = single ? LINEAR - linear : 4.96144948071176e-06;
    constexpr Real cubed_rest = single ? CUBED - cubed : 4.718616350248776e-06;
    constexpr Real steps = single ? 8 : 256;
    const Real head = rint(a * steps) / steps, square = head * head;
    const Real rest = head * (linear_rest + cubed_rest * square) +
                      (a - head) * (Real(LINEAR) + Real(CUBED) * (a * (a + head) + square));
    return Decay<Real>(head * (linear + cubed * square), rest);
  }
};

__device__ Real value_of(Real x, int kind, Real parameter) {
  switch (kind) {
    case HARDSIGMOID:
      return at_most(at_least(x + 3, Real(0)), Real(6)) * Real(1. / 6);
    case SOFTPLUS:
      return at_least(x, Real(0)) + log1p(exp(-fabs(x)));
    case ELU:
      return x > 0 ? x : parameter * expm1(x);
    case GELU_TANH:
      return sigmoid_gated(x, Cubic(x).decay());
    case EXP:
      return exp(x);
    case CLAMP:
      return at_most(at_least(x, -parameter), parameter);
    default:
      return activated(x, kind, parameter);
  }
}

// The slope of x * gate(x), given that at -|x|. Where gate(x) + gate(-x) = 1, the two add up to 1.
__device__ Real mirrored(Real x, Real slope_below_zero) {
  return x > 0 ? 1 - slope_below_zero : slope_below_zero;
}

// The slope of x * sigmoid(u), given exp(-|u|) and |x| * du/dx.
__device__ Real sigmoid_gated_slope(Real x, Decay<Real> e, Real steepness) {
  const Real sum = 1 + e.value();
  return mirrored(x, e.times((sum - steepness) / (sum * sum)));
}

// The slope of sigmoid(u), given exp(-|u|) and du/dx.
__device__ Real sigmoid_slope(Decay<Real> e, Real rate) {
  const Real sum = 1 + e.value();
  return e.times(rate / (sum * sum));
}

// Where a slope is flat at zero, even an infinite gradient stops.
__device__ Real gradient_of(Real x, Real gy, int kind, Real parameter) {
  constexpr Real density_at_zero = 0.3989422804014327;
  if (kind == IDENTITY) return gy;
  if (isnan(x)) return x;
  switch (kind) {
    case RELU:
      return x > 0 ? gy : 0;
    case LEAKY_RELU:
      return x > 0 ? gy : parameter == 0 ? 0 : gy * parameter;
    case RELU6:
      return x > 0 && x < 6 ? gy : 0;
    case CLAMP:
      return fabs(x) < parameter ? gy : 0;
    case HARDSIGMOID:
      return fabs(x) < 3 ? gy * Real(1. / 6) : 0;
    case HARDSWISH:
      return x >= 3 ? gy : x <= -3 ? 0 : gy * ((x + Real(1.5)) * Real(1. / 3));
    case SIGMOID:
      return gy * sigmoid_slope(Decay<Real>(fabs(x)), 1);
    case TANH:
      return gy * sigmoid_slope(Decay<Real>(2 * fabs(x)), 4);
    case SOFTPLUS:
      return gy * activated(x, SIGMOID, parameter);
    case ELU:
      return x > 0 ? gy : gy * (parameter * exp(x));
    case EXP:
      return gy * exp(x);
    case SILU:
      return gy * sigmoid_gated_slope(x, Decay<Real>(fabs(x)), at_most(fabs(x), Real(1000)));
    case GELU_TANH:
    case CUBIC_SIGMOID: {
      const Cubic u(x);
      const Decay<Real> e = u.decay();
      return gy * (kind == GELU_TANH ? sigmoid_gated_slope(x, e, u.a * u.slope())
                                     : sigmoid_slope(e, u.slope()));
    }
    case GELU: {
      const Normal<Real> normal(x);
      const Real ratio = normal.tail_ratio() - normal.a * density_at_zero;
      return gy * mirrored(x, normal.gaussian().times(ratio));
    }
    default:
      return gy * Normal<Real>(x).gaussian().times(density_at_zero);
  }
}

// The first of each thread's elements, which lie a block's width apart.
#define FOR_EACH_FIRST(first, count)                                                      \
  for (Index first = Index(blockIdx.x) * BLOCK * ELEMENTS + threadIdx.x; first < (count); \
       first += Index(gridDim.x) * BLOCK * ELEMENTS)

extern "C" __global__ void activate(const T* __restrict__ x, Index count, Index kind,
                                    double parameter, T* __restrict__ y) {
  FOR_EACH_FIRST(first, count) {
    Real inputs[ELEMENTS];
#pragma unroll
    for (int i = 0; i < ELEMENTS; ++i) inputs[i] = widened(x[min(first + i * BLOCK, count - 1)]);
#pragma unroll
    for (int i = 0; i < ELEMENTS; ++i) {
      const Index at = first + i * BLOCK;
      if (at < count) y[at] = finished<T>(value_of(inputs[i], kind, parameter));
    }
  }
}

extern "C" __global__ void activation_grad(const T* __restrict__ x, const T* __restrict__ gy,
                                           Strided strided, Index count, Index kind,
                                           double parameter, T* __restrict__ gx) {
  FOR_EACH_FIRST(first, count) {
    Real inputs[ELEMENTS], upstream[ELEMENTS];
#pragma unroll
    for (int i = 0; i < ELEMENTS; ++i) {
      const Index at = min(first + i * BLOCK, count - 1);
      inputs[i] = widened(x[at]);
      upstream[i] = widened(gy[strided.offset(at)]);
    }
#pragma unroll
    for (int i = 0; i < ELEMENTS; ++i) {
      const Index at = first + i * BLOCK;
      if (at < count) gx[at] = finished<T>(gradient_of(inputs[i], upstream[i], kind, parameter));
    }
  }
}
