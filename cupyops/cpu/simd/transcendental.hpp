// Exponentials, logarithms and the normal distribution's tail, on vectors.
//
// Each is right to a few units in the last place, and carries NaN. A result that would be subnormal
// is zero instead where that is said, since Intel's processors are very slow to produce one.
// `python -m benchmarks.approximations` fits the coefficients.
#pragma once

#include "vector.hpp"

namespace cupyops {

template <class T>
using Unsigneds = Vector<std::make_unsigned_t<Integer<T>>, kLanes<T>>;

template <class T>
constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;

template <class T>
constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;

// From here to twice this, numbers are one apart. So adding it rounds, and fills the lowest bits.
template <class T>
constexpr T kWhole = T(Integer<T>(1) << kFractionBits<T>);

constexpr double kLn2 = 0.6931471805599453;

// One instruction each, provided that the compiler does not see that the bound is a constant.
template <class T>
INLINE Vector<T> at_least(Vector<T> v, T bound) {
  const Vector<T> low = in_register(splat(bound));
  return low > v ? low : v;
}

template <class T>
INLINE Vector<T> at_most(Vector<T> v, T bound) {
  const Vector<T> high = in_register(splat(bound));
  return high < v ? high : v;
}

template <class T>
INLINE Vector<T> absolute(Vector<T> v) {
  return keep<T>(~(Integers<T>)splat(T(-0.0)), v);
}

// `v`, with its sign bit set wherever that of `sign` is.
template <class T>
INLINE Vector<T> with_sign(Vector<T> v, Vector<T> sign) {
  return (Vector<T>)((Integers<T>)v | ((Integers<T>)sign & (Integers<T>)splat(T(-0.0))));
}

template <class T>
INLINE Vector<T> minus_absolute(Vector<T> v) {
  return with_sign<T>(v, splat(T(-1)));
}

// The coefficients go from the lowest power up.
template <class T, class... Higher>
INLINE Vector<T> polynomial(Vector<T> x, double lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(T(lowest));
  } else {
    return polynomial<T>(x, higher...) * x + T(lowest);
  }
}

// 2^lift * exp(x - less) = scale * (1 + growth), where the scale is a power of two, and must be a
// normal number. `less` holds what would be lost if the argument were rounded to one number.
template <class T>
struct Exponential {
  Vector<T> scale, growth;

  INLINE Exponential(Vector<T> x, Vector<T> less, Vector<T> lift) {
    // The head of log(2) is so short that its multiples are exact.
    constexpr T head = sizeof(T) == 4 ? 0.693359375 : 0.6931471803691238;
    constexpr T rest = sizeof(T) == 4 ? -2.1219444005469057e-4 : 1.9082149292705877e-10;
    const Vector<T> offset = lift + (kWhole<T> + kExponentBias<T>);
    const Vector<T> biased = (x - less) * T(1 / kLn2) + offset, n = biased - offset;
    const Vector<T> r = x - n * head - less - n * rest;
    scale = (Vector<T>)((Unsigneds<T>)biased << kFractionBits<T>);
    if constexpr (sizeof(T) == 4) {
      growth = r * polynomial<T>(r, 1.0, 0.49999996551338644, 0.16666536997921041,
                                 0.0416676335528777, 0.00836733546936742, 0.0013857560501743592);
    } else {
      growth =
          r * polynomial<T>(r, 1.0, 0.5, 0.16666666666666677, 0.041666666666666415,
                            0.008333333333320562, 0.0013888888888998396, 0.0001984126988905775,
                            2.4801587114148634e-05, 2.7557241042985193e-06, 2.7557444401944163e-07,
                            2.511021000826568e-08, 2.086448641757783e-09);
    }
  }

  INLINE Vector<T> value() const { return scale * (1 + growth); }
};

// 2^Lift * exp(x - less) for an argument up to 0, or zero where that would be subnormal.
template <class T, int Lift = 0>
INLINE Vector<T> decay(Vector<T> x, Vector<T> less = Vector<T>{}) {
  constexpr T lowest = (1 - kExponentBias<T> - Lift) * kLn2;
  return keep<T>(~(x - less < lowest), Exponential<T>(x, less, splat(T(Lift))).value());
}

// exp(x) - 1, for x up to 0.
template <class T>
INLINE Vector<T> decay_minus_one(Vector<T> x) {
  const Exponential<T> e(at_least(x, T(-40)), Vector<T>{}, Vector<T>{});
  return e.scale * e.growth + (e.scale - 1);
}

// exp(x) for any x. Scaling in two steps lets it overflow and underflow as it should.
template <class T>
INLINE Vector<T> exponential(Vector<T> x) {
  constexpr T limit = (kExponentBias<T> + 60) * kLn2;
  const Vector<T> lift = x < 0 ? splat(T(64)) : splat(T(-64));
  const Vector<T> drop = x < 0 ? keep<T>(x > -limit, splat(T(0x1p-64))) : splat(T(0x1p64));
  return Exponential<T>(at_most(at_least(x, -limit), limit), Vector<T>{}, lift).value() * drop;
}

// log(1 + x), for x from 0 to 1.
template <class T>
INLINE Vector<T> log1p_to_one(Vector<T> x) {
  const Vector<T> t = x / (1 + x * T(0.5));
  const Vector<T> square = t * t + T(1e-30);  // which is then never subnormal
  if constexpr (sizeof(T) == 4) {
    return t * polynomial<T>(square, 1.0, 0.08333299989238209, 0.012507033457508789,
                             0.0021863194772482704, 0.0005488269353800366);
  } else {
    return t * polynomial<T>(square, 1.0, 0.08333333333333282, 0.012500000000054886,
                             0.0022321428551143746, 0.0004340278149108351, 8.877801913550401e-05,
                             1.8782572455291782e-05, 4.0586249592446765e-06, 9.246590145447726e-07,
                             1.579106043987704e-07, 8.170374994920915e-08);
  }
}

// log(1 + x), for a finite x from 0 up.
template <class T>
INLINE Vector<T> log1p_from_zero(Vector<T> x) {
  const Unsigneds<T> sum = (Unsigneds<T>)(1 + x), biased = sum >> kFractionBits<T>;
  const Vector<T> fraction =
      (Vector<T>)((sum ^ (biased << kFractionBits<T>)) | (Unsigneds<T>)splat(T(1))) - 1;
  const Vector<T> exponent =
      (Vector<T>)(biased | (Unsigneds<T>)splat(kWhole<T>)) - (kWhole<T> + kExponentBias<T>);
  return keep<T>(x >= 1, exponent) * T(kLn2) + log1p_to_one<T>(x >= 1 ? fraction : x);
}

// Past this, the normal distribution's density is zero even in float64.
constexpr int kNormalReach = 39;

// 2^Lift * exp(-a^2 / 2), for a from 0 to kNormalReach. Rounding the square would cost two digits,
// so that of a's upper half, which is exact, is kept apart.
template <class T, int Lift = 0>
INLINE Vector<T> gaussian(Vector<T> a) {
  constexpr Integer<T> upper_half = -(Integer<T>(2) << kFractionBits<T> / 2);
  const Vector<T> head = (Vector<T>)((Integers<T>)a & upper_half), half = head * T(-0.5);
  return decay<T, Lift>(half * head, (a - head) * (a * T(0.5) - half));
}

// The probability that a normal variable exceeds `a`, over gaussian(a).
template <class T>
INLINE Vector<T> normal_tail_ratio(Vector<T> a) {
  if constexpr (sizeof(T) == 4) {
    return polynomial<T>(a, 0.5, 0.43718845577470145, 0.18238170849644128, 0.04033543110095457,
                         0.004069011602200612) /
           polynomial<T>(a, 1.0, 1.6722617197290215, 1.1990316341568261, 0.4672080859805477,
                         0.10111264390507442, 0.010199373474669022);
  } else {
    return polynomial<T>(a, 0.5, 0.7755543620160227, 0.5950220175636387, 0.2900226799575091,
                         0.09800575945837584, 0.023714902689022033, 0.004108673972693053,
                         0.000493167734550926, 3.7498232803458415e-05, 1.3962076539215138e-06) /
           polynomial<T>(a, 1.0, 2.348993284834905, 2.5642695105268882, 1.7175012899488482,
                         0.7839863512185387, 0.2557749266693245, 0.06067363465203184,
                         0.010392912471345772, 0.001239687961327585, 9.399413059189673e-05,
                         3.4997735825851795e-06);
  }
}

}  // namespace cupyops
