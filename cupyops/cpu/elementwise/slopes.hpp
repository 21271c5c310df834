// The activations' derivatives. Each keeps its relative accuracy in the tails, and carries NaN.
//
// None is written as a difference such as 1 - y, which has no digits left in a tail.
#pragma once

#include "simd/activations.hpp"

namespace cupyops {

// The slope of x * gate(x), given that at -|x|. Where gate(x) + gate(-x) = 1, the two add up to 1.
template <class T>
INLINE Vector<T> mirrored(Vector<T> x, Vector<T> slope_below_zero) {
  return x > 0 ? 1 - slope_below_zero : slope_below_zero;
}

// The slope of x * sigmoid(u), given exp(-|u|), lifted, and |x| * du/dx.
template <class T>
INLINE Vector<T> sigmoid_gated_slope(Vector<T> x, Vector<T> lifted, Vector<T> steepness) {
  const Vector<T> sum = 1 + lifted * T(kDrop);
  return mirrored<T>(x, lifted * (sum - steepness) / (sum * sum * T(1 / kDrop)));
}

// The slope of sigmoid(u), given exp(-|u|), lifted, and du/dx.
template <class T>
INLINE Vector<T> sigmoid_slope(Vector<T> lifted, Vector<T> rate) {
  const Vector<T> sum = 1 + lifted * T(kDrop);
  return lifted / (sum * sum) * (rate * T(kDrop));
}

// Applies `activation_grad` to whole vectors, with one copy of each loop.
template <class T>
__attribute__((noinline)) void activation_grad_vectors(Activation activation, Index count,
                                                       const T* xs, const T* gys, T* gxs) {
  using V = Vector<T>;
  constexpr T density_at_zero = 0.3989422804014327;
  const T parameter = activation.parameter;
  const auto each = [&](auto gradient) INLINED {
    for (Index i = 0; i < count; i += kLanes<T>) {
      store(gxs + i, gradient(load(xs + i), load(gys + i)));
    }
  };
  const auto times = [&](auto slope)
                         INLINED { each([&](V x, V gy) INLINED { return gy * slope(x); }); };
  // A comparison drops a NaN, so it is put back. A mask, unlike a product, stops even infinities.
  const auto piecewise = [&](auto gradient) INLINED {
    each([&](V x, V gy) INLINED { return (V)((Integers<T>)gradient(x, gy) | (x != x)); });
  };
  const auto between = [&](T low, T high, T slope) INLINED {
    piecewise([=](V x, V gy) INLINED { return keep<T>((x > low) & (x < high), gy * slope); });
  };
  switch (activation.kind) {
    case kLeakyRelu:
      if (parameter != 0) {
        return piecewise([=](V x, V gy) INLINED { return x > 0 ? gy : gy * parameter; });
      }
      [[fallthrough]];
    case kRelu:
      return piecewise([](V x, V gy) INLINED { return keep<T>(x > 0, gy); });
    case kRelu6:
      return between(0, 6, 1);
    case kClamp:
      return between(-parameter, parameter, 1);
    case kHardsigmoid:
      return between(-3, 3, T(1. / 6));
    case kHardswish:
      return each([](V x, V gy) INLINED {
        return x >= 3 ? gy : keep<T>(~(x <= -3), gy * ((x + T(1.5)) * T(1. / 3)));
      });
    case kSigmoid:
      return times([](V x) INLINED {
        const V e = decay<T>(minus_absolute<T>(x));
        return e / ((1 + e) * (1 + e));
      });
    case kTanh:
      return times([](V x) INLINED {
        return sigmoid_slope<T>(decay<T, kLift>(2 * minus_absolute<T>(x)), splat(T(4)));
      });
    case kSoftplus:
      return times([](V x) INLINED {
        const V e = decay<T>(minus_absolute<T>(x));
        return (x < 0 ? e : splat(T(1))) / (1 + e);
      });
    case kElu:
      return times([=](V x) INLINED {
        return x > 0 ? splat(T(1)) : parameter * decay<T>(minus_absolute<T>(x));
      });
    case kExp:
      return times([](V x) INLINED { return exponential<T>(x); });
    case kSilu:
      return times([](V x) INLINED {
        const V a = at_most(absolute<T>(x), T(1000));
        return sigmoid_gated_slope<T>(x, decay<T, kLift>(-a), a);
      });
    case kGeluTanh:
      return times([](V x) INLINED {
        const Cubic<T> u(x);
        return sigmoid_gated_slope<T>(x, u.lifted_decay(), u.a * u.slope());
      });
    case kCubicSigmoid:
      return times([](V x) INLINED {
        const Cubic<T> u(x);
        return sigmoid_slope<T>(u.lifted_decay(), u.slope());
      });
    case kGelu:
      return times([=](V x) INLINED {
        const V a = at_most(absolute<T>(x), T(kNormalReach));
        const V ratio = (normal_tail_ratio<T>(a) - a * density_at_zero) * T(kDrop);
        return mirrored<T>(x, ratio * gaussian<T, kLift>(a));
      });
    case kNormalCdf:
      return times([=](V x) INLINED {
        return density_at_zero * gaussian<T>(at_most(absolute<T>(x), T(kNormalReach)));
      });
    default:
      if (gys != gxs) std::memcpy(gxs, gys, count * sizeof(T));
  }
}

// gx = gy * f'(x). gx may be either operand. An element's bits never depend on its position.
template <class T>
void activation_grad(Activation activation, Index count, const T* x, const T* gy, T* gx) {
  const Index left = count % kLanes<T>, whole = count - left;
  activation_grad_vectors(activation, whole, x, gy, gx);
  if (left == 0) return;
  T last_x[kLanes<T>], last[kLanes<T>];
  store(last_x, load_up_to(x + whole, left));
  store(last, load_up_to(gy + whole, left));
  activation_grad_vectors(activation, kLanes<T>, last_x, last, last);
  store_up_to(gx + whole, load(last), left);
}

}  // namespace cupyops
