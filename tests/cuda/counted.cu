// Kernels whose counts are worked out by hand in test_counting.py. `x` is the array that is
// counted.
#include <cuda_fp16.h>

#define PARAMETERS const float *x, int step, int shift, float *y

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void strided(PARAMETERS) { y[id()] = x[id() * step + shift]; }

extern "C" __global__ void halves(PARAMETERS) {
  y[id()] = reinterpret_cast<const __half*>(x)[id() * step];
}

extern "C" __global__ void some_lanes(PARAMETERS) {
  if (id() < step) y[id()] = x[id()];
}

extern "C" __global__ void gathers(PARAMETERS) { y[id()] = x[int(x[id()])]; }

extern "C" __global__ void adds(PARAMETERS) {
  atomicAdd(y + id() * step, 1);
  atomicAdd(y + id() * step, 1);
}

extern "C" __global__ void reads_once_then_in_a_loop(PARAMETERS) {
  float sum = x[id()];
  for (int i = 1; i <= step; ++i) sum += x[i * 256 + id()];
  y[id()] = sum;
}

// In those that follow, a lane out of step with its warp would touch a row of its own.
constexpr int ROW = 64;

__device__ __attribute__((noinline)) float at(const float* x, int row) {
  return x[row * ROW + id()];
}

extern "C" __global__ void skips_in_turn(PARAMETERS) {
  for (int row = 0; row < 4; ++row) {
    if (id() % 4 != row) y[id()] += x[row * ROW + id()];
  }
}

extern "C" __global__ void skips_a_call(PARAMETERS) {
  if (id() % 2) y[id()] += at(x, 0);
  y[id()] += at(x, 1);
}

extern "C" __global__ void continues(PARAMETERS) {
  int row = -1;
  while (++row < 4) {
    if (id() % 4 == row) continue;
    y[id()] += at(x, row);
  }
}

extern "C" __global__ void breaks_from_an_inner_loop(PARAMETERS) {
  for (int outer = 0; outer < 2; ++outer) {
    for (int inner = 0; inner < 3; ++inner) {
      if (inner > id() % 2) break;
      y[id()] += at(x, 3 * outer + inner);
    }
    y[id()] += at(x, 3 * outer + 2);
  }
}

__device__ float sum_until(const float* x, int first, int last) {
  float sum = 0;
  int row = first;
  do {
    sum += at(x, row);
    if (row == last) return sum;
  } while (++row);
  return 0;
}

constexpr int triangle(int n) {
  int sum = 0;
  for (int i = 1; i <= n; ++i) sum += i;
  return sum;
}

extern "C" __global__ void returns_from_a_loop(PARAMETERS) {
  constexpr int COUNT = triangle(2);
  for (int i = 0; i < COUNT; ++i) y[id()] += sum_until(x, 2 * i, 2 * i + id() % 2);
}

// A GPU does not bring these into step either: each lane's first iteration is its own first row.
extern "C" __global__ void starts_apart(PARAMETERS) {
  for (int row = id() % 2; row < 2; ++row) y[id()] += at(x, row);
}

extern "C" __global__ void branches(PARAMETERS) {
  if (id() % 2) {
    y[id()] += at(x, 0);
  } else {
    y[id()] -= at(x, 0);
  }
}

template <int COUNT, int ALIGNMENT>
struct alignas(ALIGNMENT) Floats {
  float values[COUNT];
};

template <class Struct>
__device__ void copy(const float* x, float* y) {
  const Struct value = reinterpret_cast<const Struct*>(x)[id()];
  reinterpret_cast<Struct*>(y)[id()] = value;
}

extern "C" __global__ void copies_a_vector(PARAMETERS) { copy<float4>(x, y); }
extern "C" __global__ void copies_two_vectors(PARAMETERS) { copy<Floats<8, 16>>(x, y); }
extern "C" __global__ void copies_four_members(PARAMETERS) { copy<Floats<4, 4>>(x, y); }
extern "C" __global__ void copies_three_members(PARAMETERS) { copy<Floats<3, 4>>(x, y); }

template <class Element>
__device__ void read_shared(int step, float* y) {
  __shared__ Element tile[33 * 32];
  const Element element = tile[threadIdx.x * step];
  reinterpret_cast<Element*>(y)[id()] = element;
}

extern "C" __global__ void shares_2_bytes(PARAMETERS) { read_shared<short>(step, y); }
extern "C" __global__ void shares_4_bytes(PARAMETERS) { read_shared<float>(step, y); }
extern "C" __global__ void shares_8_bytes(PARAMETERS) { read_shared<float2>(step, y); }
extern "C" __global__ void shares_16_bytes(PARAMETERS) { read_shared<float4>(step, y); }

extern "C" __global__ void transposes(PARAMETERS) {
  __shared__ float tile[33 * 32];
  for (int row = 0; row < 32; ++row) tile[row * step + threadIdx.x] = x[row * 32 + id()];
  __syncthreads();
  for (int row = 0; row < 32; ++row) y[row * 32 + id()] = tile[threadIdx.x * step + row];
}
