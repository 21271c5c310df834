// The activations' values. Each keeps its relative accuracy in the tails, and carries NaN.
#pragma once

#include "transcendental.hpp"

namespace cupyops {

// As in core/activations.py.
enum Kind {
  kIdentity,
  kRelu,
  kRelu6,
  kLeakyRelu,
  kSilu,
  kGelu,
  kHardswish,
  kSigmoid,
  kTanh,
  kHardsigmoid,
  kSoftplus,
  kElu,
  kGeluTanh,
  kExp,
  kClamp,
  kNormalCdf,
  kCubicSigmoid,
};

struct Activation {
  int kind;
  double parameter;
};

// A product of x and a decay is still a normal number where the decay alone is not. So such a decay
// is lifted by this power of two, and the product is dropped back.
constexpr int kLift = 12;
constexpr float kDrop = 1.0f / (1 << kLift);

// The cubic u in GELU's approximation, x * sigmoid(u(x)), at a = |x|.
template <class T>
struct Cubic {
  static constexpr double kLinear = 1.5957691216057308, kCubed = 0.07135481627260025;
  Vector<T> a;

  // By the bound, exp(-u) is zero even in float64.
  INLINE explicit Cubic(Vector<T> x) : a(at_most(absolute<T>(x), T(24))) {}

  INLINE Vector<T> slope() const { return T(kLinear) + T(3 * kCubed) * a * a; }

  // exp(-u), lifted. Rounding u would cost two digits. So `a` and the coefficients are split into
  // heads, so short that their cubic is exact, and small rests.
  INLINE Vector<T> lifted_decay() const {
    constexpr bool single = sizeof(T) == 4;
    constexpr T linear = single ? 204 / 128. : 104580 / 65536.;
    constexpr T cubed = single ? 9 / 128. : 4676 / 65536.;
    constexpr T linear_rest = single ? kLinear - linear : 4.96144948071176e-06;
    constexpr T cubed_rest = single ? kCubed - cubed : 4.718616350248776e-06;
    constexpr T rounder = kWhole<T> / (single ? 8 : 256);
    const Vector<T> head = (a + rounder) - rounder, square = head * head;
    const Vector<T> rest = head * (linear_rest + cubed_rest * square) +
                           (a - head) * (T(kLinear) + T(kCubed) * (a * (a + head) + square));
    return decay<T, kLift>(head * (-linear - cubed * square), rest);
  }
};

// x * sigmoid(u), given exp(-|u|), lifted. The sign of u is that of x.
template <class T>
INLINE Vector<T> sigmoid_gated(Vector<T> x, Vector<T> lifted) {
  return (x < 0 ? at_least(x, T(-1000)) * lifted * T(kDrop) : x) / (1 + lifted * T(kDrop));
}

// Applies `activate` to whole vectors. It has one copy, so that every element is rounded alike.
template <class T>
__attribute__((noinline)) void activate_vectors(Activation activation, Index count, const T* from,
                                                T* to) {
  using V = Vector<T>;
  const T parameter = activation.parameter;
  const auto each = [&](auto function) INLINED {
    for (Index i = 0; i < count; i += kLanes<T>) store(to + i, function(load(from + i)));
  };
  switch (activation.kind) {
    case kLeakyRelu:
      if (parameter != 0) return each([=](V x) INLINED { return x > 0 ? x : x * parameter; });
      [[fallthrough]];
    case kRelu:
      return each([](V x) INLINED { return at_least(x, T(0)); });
    case kRelu6:
      return each([](V x) INLINED { return at_most(at_least(x, T(0)), T(6)); });
    case kClamp:
      return each([=](V x) INLINED { return at_most(at_least(x, -parameter), parameter); });
    case kHardsigmoid:
      return each([](V x) INLINED { return at_most(at_least(x + 3, T(0)), T(6)) * T(1. / 6); });
    case kHardswish:
      return each([](V x) INLINED {
        const V bounded = at_least(x, T(-3));
        return bounded * (at_most(bounded + 3, T(6)) * T(1. / 6));
      });
    case kSigmoid:
      return each([](V x) INLINED {
        const V e = decay<T>(minus_absolute<T>(x));
        return (x < 0 ? e : splat(T(1))) / (1 + e);
      });
    case kTanh:
      return each([](V x) INLINED {
        const V e = decay_minus_one<T>(2 * minus_absolute<T>(x));
        return with_sign<T>(absolute<T>(e) / (2 + e), x);
      });
    case kSoftplus:
      return each([](V x) INLINED {
        return at_least(x, T(0)) + log1p_to_one<T>(decay<T>(minus_absolute<T>(x)));
      });
    case kElu:
      return each([=](V x) INLINED {
        return x > 0 ? x : parameter * decay_minus_one<T>(minus_absolute<T>(x));
      });
    case kExp:
      return each([](V x) INLINED { return exponential<T>(x); });
    case kSilu:
      return each(
          [](V x) INLINED { return sigmoid_gated<T>(x, decay<T, kLift>(minus_absolute<T>(x))); });
    case kGeluTanh:
      return each([](V x) INLINED { return sigmoid_gated<T>(x, Cubic<T>(x).lifted_decay()); });
    case kGelu:
      return each([](V x) INLINED {
        const V a = at_most(absolute<T>(x), T(kNormalReach));
        return at_least(x, T(0)) - a * normal_tail_ratio<T>(a) * gaussian<T>(a);
      });
    default:
      if (from != to) std::memcpy(to, from, count * sizeof(T));
  }
}

// y = activation(x). They may be the same array. An element's bits never depend on its position.
template <class T>
void activate(Activation activation, Index count, const T* x, T* y) {
  const Index left = count % kLanes<T>, whole = count - left;
  activate_vectors(activation, whole, x, y);
  if (left == 0) return;
  T last[kLanes<T>];
  store(last, load_up_to(x + whole, left));
  activate_vectors(activation, kLanes<T>, last, last);
  store_up_to(y + whole, load(last), left);
}

}  // namespace cupyops
