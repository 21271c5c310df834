// CUDA's half type for g++.
#pragma once

#include "runner.h"

struct __half {
  __half() = default;
  __half(double value) : bits(runner::half_bits(value)) {}
  operator float() const { return runner::half_value(bits); }

  unsigned short bits;
};

// Without these, arithmetic would run in float and keep bits that a GPU drops.
inline __half operator+(__half x, __half y) { return double(x) + double(y); }
inline __half operator-(__half x, __half y) { return double(x) - double(y); }
inline __half operator*(__half x, __half y) { return double(x) * double(y); }
inline __half operator/(__half x, __half y) { return double(x) / double(y); }

inline __half __float2half(float value) { return value; }
inline float __half2float(__half value) { return value; }
