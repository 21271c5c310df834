// The activations that a convolution may end with. Each keeps its relative accuracy in the tails,
// and carries NaN.

// As in core/activations.py.
enum Kind {
  IDENTITY,
  RELU,
  RELU6,
  LEAKY_RELU,
  SILU,
  GELU,
  HARDSWISH,
  SIGMOID,
  TANH,
  HARDSIGMOID,
  SOFTPLUS,
  ELU,
  GELU_TANH,
  EXP,
  CLAMP,
  NORMAL_CDF,
  CUBIC_SIGMOID,
};

// Unlike min and max, these keep a NaN.
template <class Number>
__device__ Number at_least(Number x, Number bound) {
  return x < bound ? bound : x;
}

template <class Number>
__device__ Number at_most(Number x, Number bound) {
  return x > bound ? bound : x;
}

// exp(-u - rest), where `rest` holds what would be lost if the argument were rounded to one number.
// A product with it may be a normal number where it is not, so a small one is held lifted.
template <class Number>
struct Decay {
  Number lifted, drop;

  __device__ explicit Decay(Number u)
      : lifted(exp(u > 32 ? 32 - u : -u)), drop(u > 32 ? Number(1.2664165549094176e-14) : 1) {}
  __device__ Decay(Number u, Number rest) : Decay(u) { lifted *= exp(-rest); }

  __device__ Number value() const { return lifted * drop; }
  __device__ Number times(Number factor) const { return factor * lifted * drop; }
};

// x * sigmoid(u), given exp(-|u|). The sign of u is that of x.
template <class Number>
__device__ Number sigmoid_gated(Number x, Decay<Number> e) {
  return (x < 0 ? e.times(at_least(x, Number(-1000))) : x) / (1 + e.value());
}

// The normal distribution at a = |x|.
template <class Number>
struct Normal {
  Number a;

  // By the bound, the density is zero even in float64.
  __device__ explicit Normal(Number x) : a(at_most(fabs(x), Number(39))) {}

  // exp(-a^2 / 2). Rounding the square would cost two digits.
  __device__ Decay<Number> gaussian() const {
    const Number halved = a / 2, u = halved * a;
    Decay<Number> e(u);
    e.lifted -= e.lifted * fma(halved, a, -u);
    return e;
  }

  // The probability of exceeding `a`, over the gaussian.
  __device__ Number tail_ratio() const { return erfcx(a * Number(0.7071067811865476)) / 2; }
};

// Applies one of the kinds up to TANH.
template <class Number>
__device__ Number activated(Number x, int kind, Number parameter) {
  switch (kind) {
    case RELU:
      return at_least(x, Number(0));
    case RELU6:
      return at_most(at_least(x, Number(0)), Number(6));
    case LEAKY_RELU:
      return parameter == 0 ? at_least(x, Number(0)) : x > 0 ? x : x * parameter;
    case SILU:
      return sigmoid_gated(x, Decay<Number>(fabs(x)));
    case GELU: {
      const Normal<Number> normal(x);
      return at_least(x, Number(0)) - normal.gaussian().times(normal.a * normal.tail_ratio());
    }
    case HARDSWISH: {
      const Number bounded = at_least(x, Number(-3));
      return bounded * (at_most(bounded + 3, Number(6)) * Number(1. / 6));
    }
    case SIGMOID: {
      const Number e = exp(-fabs(x));
      return (x < 0 ? e : 1) / (1 + e);
    }
    case TANH:
      return tanh(x);
    default:
      return x;
  }
}
