// CUDA's built-in names for g++. It may accept more than NVRTC, which compiles every source too.
#pragma once

#include "runner.h"

#define __global__ __attribute__((noinline))
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// The alignment leaves a gap after each variable, so that an overrun lands in none.
#define __shared__ static __attribute__((aligned(65536)))
#define UNCHECKED __attribute__((no_sanitize("thread", "undefined", "float-cast-overflow")))

#define threadIdx runner::thread_index()
#define blockIdx runner::block_index()
#define blockDim runner::block_size()
#define gridDim runner::grid_size()
constexpr int warpSize = 32;
using size_t = decltype(sizeof 0);

#define VECTORS(name, T)                                                        \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(float, float)
VECTORS(double, double)

namespace runner {

template <class T>
struct Same {
  using type = T;
};

template <class To, class From>
UNCHECKED To with_bits_of(From from) {
  To to{};
  __builtin_memcpy(static_cast<void*>(&to), &from,
                   sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

// A GPU clamps to the integer's range. For NaN it gives 0, or the sign bit alone in 64 bits or
// from a double.
template <class Integer, class Real>
UNCHECKED Integer saturate(Real value) {
  constexpr Integer lowest = Integer(Bits(1) << (8 * sizeof(Integer) - 1));
  if (value != value) return sizeof(Integer) + sizeof(Real) == 8 ? 0 : lowest;
  if (value >= -Real(lowest)) return ~lowest;
  return value <= Real(lowest) ? lowest : Integer(value);
}

// Lanes exchange within groups of `width`. One that points outside its group keeps its value.
template <class T>
T shuffle_in_group(unsigned mask, T value, int position, int width) {
  const int source = position < 0 || position >= width ? lane() : lane() / width * width + position;
  return with_bits_of<T>(shuffle(mask, with_bits_of<Bits>(value), source));
}

}  // namespace runner

#define __syncthreads() static_cast<void>(runner::sync_block(false, __LINE__))
#define __syncthreads_count(predicate) runner::sync_block(predicate, __LINE__)
#define __syncthreads_or(predicate) (runner::sync_block(predicate, __LINE__) != 0)
#define __syncthreads_and(predicate) (runner::sync_block(!(predicate), __LINE__) == 0)
inline void __syncwarp(unsigned mask = ~0u) { runner::sync_warp(mask); }
inline unsigned __ballot_sync(unsigned mask, bool vote) { return runner::ballot(mask, vote); }
inline int __any_sync(unsigned mask, bool vote) { return runner::ballot(mask, vote) != 0; }
inline int __all_sync(unsigned mask, bool vote) { return runner::ballot(mask, !vote) == 0; }

#define SHUFFLE(name, position)                                       \
  template <class T>                                                  \
  T name(unsigned mask, T value, int operand, int width = warpSize) { \
    return runner::shuffle_in_group(mask, value, position, width);    \
  }
SHUFFLE(__shfl_sync, operand&(width - 1))
SHUFFLE(__shfl_up_sync, runner::lane() % width - operand)
SHUFFLE(__shfl_down_sync, runner::lane() % width + operand)
SHUFFLE(__shfl_xor_sync, (runner::lane() % width) ^ operand)

// Threads change places only at barriers, so a plain update is atomic.
#define ATOMIC(name, update)                                           \
  template <class T>                                                   \
  UNCHECKED T name(T* address, typename runner::Same<T>::type value) { \
    runner::check_atomic(address, sizeof(T));                          \
    const T old = *address;                                            \
    *address = update;                                                 \
    return old;                                                        \
  }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicExch, value)

template <class T>
T __ldg(const T* address) {
  return *address;
}

// The functions of tensor_cores.cuh. The row is loaded here, where accesses are checked.
inline void load_matrices(const void* row, unsigned (&words)[4]) {
  const uint4 loaded = *static_cast<const uint4*>(row);
  runner::ldmatrix_x4({loaded.x, loaded.y, loaded.z, loaded.w}, words);
}
inline void multiply_matrices(const unsigned (&a)[4], const unsigned (&b)[2], float (&sums)[4]) {
  runner::mma_m16n8k16(a, b, sums);
}

#define UNARY(name)                                                \
  inline float name##f(float x) { return __builtin_##name##f(x); } \
  inline float name(float x) { return __builtin_##name##f(x); }    \
  inline double name(double x) { return __builtin_##name(x); }
UNARY(floor)
UNARY(ceil)
UNARY(round)
UNARY(rint)
UNARY(trunc)
UNARY(fabs)
UNARY(sqrt)
UNARY(exp)
UNARY(expm1)
UNARY(log1p)
UNARY(tanh)
inline double erfcx(double x) { return __builtin_expl(1.0L * x * x) * __builtin_erfcl(x); }
inline float erfcx(float x) { return erfcx(double(x)); }

#define BINARY(name, Second)                                                           \
  inline float name##f(float x, Second(float) y) { return __builtin_##name##f(x, y); } \
  inline float name(float x, Second(float) y) { return __builtin_##name##f(x, y); }    \
  inline double name(double x, Second(double) y) { return __builtin_##name(x, y); }
#define REAL(T) T
#define EXPONENT(T) int
#define EXPONENT_OUT(T) int*
BINARY(fmin, REAL)
BINARY(fmax, REAL)
BINARY(fmod, REAL)
BINARY(copysign, REAL)
BINARY(ldexp, EXPONENT)
BINARY(scalbn, EXPONENT)
BINARY(frexp, EXPONENT_OUT)

#define REAL_FUNCTIONS(T, letter, suffix)                                \
  inline T __##letter##add_rn(T x, T y) { return x + y; }                \
  inline T __##letter##sub_rn(T x, T y) { return x - y; }                \
  inline T __##letter##mul_rn(T x, T y) { return x * y; }                \
  inline T __##letter##div_rn(T x, T y) { return x / y; }                \
  inline T fma(T x, T y, T z) { return __builtin_fma##suffix(x, y, z); } \
  inline int ilogb(T x) { return __builtin_ilogb##suffix(x); }           \
  inline bool isnan(T x) { return __builtin_isnan(x); }                  \
  inline bool isinf(T x) { return __builtin_isinf(x); }                  \
  inline bool isfinite(T x) { return __builtin_isfinite(x); }            \
  inline T abs(T x) { return fabs(x); }                                  \
  inline T min(T x, T y) { return fmin(x, y); }                          \
  inline T max(T x, T y) { return fmax(x, y); }
REAL_FUNCTIONS(float, f, f)
REAL_FUNCTIONS(double, d, )
inline float fmaf(float x, float y, float z) { return fma(x, y, z); }
inline double sinpi(double x) { return __builtin_sin(3.14159265358979323846 * x); }

#define TO_INTEGER(Real, name, Integer)                                            \
  inline Integer name##_rd(Real x) { return runner::saturate<Integer>(floor(x)); } \
  inline Integer name##_ru(Real x) { return runner::saturate<Integer>(ceil(x)); }  \
  inline Integer name##_rn(Real x) { return runner::saturate<Integer>(rint(x)); }  \
  inline Integer name##_rz(Real x) { return runner::saturate<Integer>(x); }
TO_INTEGER(float, __float2int, int)
TO_INTEGER(float, __float2ll, long long)
TO_INTEGER(double, __double2int, int)
TO_INTEGER(double, __double2ll, long long)

#define REINTERPRET(name, From, To) \
  inline To name(From x) { return runner::with_bits_of<To>(x); }
REINTERPRET(__float_as_int, float, int)
REINTERPRET(__int_as_float, int, float)
REINTERPRET(__float_as_uint, float, unsigned)
REINTERPRET(__uint_as_float, unsigned, float)
REINTERPRET(__double_as_longlong, double, long long)
REINTERPRET(__longlong_as_double, long long, double)

#define INTEGER_FUNCTIONS(T)                       \
  inline T min(T x, T y) { return y < x ? y : x; } \
  inline T max(T x, T y) { return y > x ? y : x; }
INTEGER_FUNCTIONS(int)
INTEGER_FUNCTIONS(unsigned)
INTEGER_FUNCTIONS(long long)
INTEGER_FUNCTIONS(unsigned long long)
inline int abs(int x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned x, unsigned y) { return runner::Bits(x) * y >> 32; }
inline runner::Bits __umul64hi(runner::Bits x, runner::Bits y) {
  return static_cast<unsigned __int128>(x) * y >> 64;
}
#define memcpy __builtin_memcpy
