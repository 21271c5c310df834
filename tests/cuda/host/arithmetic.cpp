// Half-precision conversions, and the hooks that kernels call in place of UBSan's.
#include <math.h>

#include "launch.h"
#include "runner.h"

unsigned short runner::half_bits(double value) {
  const unsigned short sign = signbit(value) ? 0x8000 : 0;
  if (isnan(value)) return 0x7fff;
  if (fabs(value) >= 65520) return sign | 0x7c00;
  const int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(value);
  // The significand's leading one, and any carry from rounding, add to the exponent's field.
  return sign | (((exponent + 14) << 10) + lrint(ldexp(fabs(value), 10 - exponent)));
}

float runner::half_value(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float magnitude = fraction * 0x1p-24f;
  if (exponent) magnitude = (1024 + fraction) * 0x1p-25f * (1u << exponent);
  if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
  return bits & 0x8000 ? -magnitude : magnitude;
}

#define HOOK(name, message) \
  extern "C" void __ubsan_handle_##name() { fail(__builtin_return_address(0), -1, message); }

HOOK(add_overflow, "integer overflow in a sum")
HOOK(sub_overflow, "integer overflow in a difference")
HOOK(mul_overflow, "integer overflow in a product")
HOOK(negate_overflow, "integer overflow in a negation")
HOOK(divrem_overflow, "integer division by zero, or its overflow")
HOOK(shift_out_of_bounds, "shift by more than the type's width")
HOOK(float_cast_overflow, "float out of an integer's range: clamp it, or use __float2int_rz")
HOOK(out_of_bounds, "out of bounds: index of a local or shared array")
HOOK(type_mismatch_v1, "misaligned access")
