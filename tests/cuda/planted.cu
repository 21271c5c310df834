// Kernels for testing the host runner: sound ones, then one for each fault that it must find.
// They run as two blocks of 64 threads, on arrays of 128 elements.
#include <cuda_fp16.h>

constexpr unsigned ALL = 0xffffffff;

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void __launch_bounds__(128)
    scale(const float* x, float factor, int count, float* y) {
  if (id() < count) y[id()] = factor * x[id()];
}

extern "C" __global__ void sum_atomically(const float* x, float* y) { atomicAdd(y, x[id()]); }

template <class T>
__device__ T reverse_block(T value) {
  __shared__ T tile[64];
  tile[threadIdx.x] = value;
  __syncthreads();
  return tile[63 - threadIdx.x];
}

extern "C" __global__ void cooperate(const float* x, float* y) {
  __shared__ float pairs[64];
  float sum = x[id()];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(ALL, sum, step);
  pairs[threadIdx.x] = x[id()];
  __syncwarp();
  y[id()] = pairs[threadIdx.x ^ 1] + __shfl_sync(ALL, sum, 0) + reverse_block(x[id()]);
  y[id()] += __syncthreads_count(threadIdx.x < 5);
  y[id()] += __popc(__ballot_sync(ALL, threadIdx.x % 2));
}

extern "C" __global__ void convert_halves(const __half* halves, const float* floats, float* widened,
                                          __half* narrowed) {
  widened[id()] = halves[id()];
  narrowed[id()] = floats[id()];
}

extern "C" __global__ void round_down(const float* x, int* y) { y[id()] = __float2int_rd(x[id()]); }

extern "C" __global__ void reads_past_the_end(const float* x, float* y) { y[id()] = x[id() + 1]; }

extern "C" __global__ void writes_before_the_start(const float* x, float* y) { y[id() - 1] = 0; }

extern "C" __global__ void overruns_a_shared_array(const float* x, float* y) {
  __shared__ float tile[2][32];
  tile[0][threadIdx.x] = x[id()];
  y[id()] = tile[0][threadIdx.x];
}

__device__ void put(float* address, float value) { *address = value; }

extern "C" __global__ void overruns_a_shared_pointer(const float* x, float* y) {
  __shared__ float tile[32];
  float* own = tile;
  put(own + threadIdx.x, x[id()]);
  y[id()] = own[threadIdx.x];
}

extern "C" __global__ void writes_its_input(const float* x, float* y) {
  put(const_cast<float*>(x) + id(), 0);
}

extern "C" __global__ void loads_a_misaligned_vector(const float* x, float* y) {
  const float4 values = *reinterpret_cast<const float4*>(x + id() % 4);
  y[id()] = values.x + values.w;
}

extern "C" __global__ void adds_without_an_atomic(const float* x, float* y) {
  y[blockIdx.x] += x[id()];
}

extern "C" __global__ void races_between_blocks(const float* x, float* y) {
  __syncthreads();
  y[threadIdx.x] = x[id()];
  __syncthreads();
}

extern "C" __global__ void mixes_atomic_and_plain(const float* x, float* y) {
  if (id() == 0) *y = 0;
  atomicAdd(y, x[id()]);
}

extern "C" __global__ void omits_a_barrier(const float* x, float* y) {
  __shared__ float tile[64];
  tile[threadIdx.x] = x[id()];
  y[id()] = tile[threadIdx.x / 2];
}

extern "C" __global__ void reuses_a_tile_too_soon(const float* x, float* y) {
  y[id()] = reverse_block(reverse_block(x[id()]));
}

extern "C" __global__ void trusts_a_warp_barrier_across_warps(const float* x, float* y) {
  __shared__ float tile[64];
  tile[threadIdx.x] = x[id()];
  __syncwarp();
  y[id()] = tile[threadIdx.x ^ 32];
}

extern "C" __global__ void reads_unwritten_shared_memory(const float* x, float* y) {
  __shared__ float tile[64];
  if (blockIdx.x == 0) tile[threadIdx.x] = x[id()];
  __syncthreads();
  y[id()] = tile[threadIdx.x];
}

extern "C" __global__ void diverges_at_a_barrier(const float* x, float* y) {
  if (threadIdx.x < 32) __syncthreads();
  __syncthreads();
}

extern "C" __global__ void shuffles_from_an_exited_lane(const float* x, float* y) {
  if (threadIdx.x % 32 < 16) y[id()] = __shfl_down_sync(ALL, x[id()], 1);
}

extern "C" __global__ void overflows_an_index(const float* x, float* y) {
  y[id()] = id() * 50000000;
}

extern "C" __global__ void divides_by_zero(const float* x, float* y) { y[id()] = 128 / id(); }

extern "C" __global__ void shifts_too_far(const float* x, float* y) { y[id()] = 1u << id(); }

extern "C" __global__ void casts_a_huge_float(const float* x, float* y) {
  y[id()] = static_cast<int>(x[id()] * 1e30f);
}

extern "C" __global__ void takes_too_much_shared_memory(const float* x, float* y) {
  __shared__ float first[8192], second[8192];
  put(first + threadIdx.x, x[id()]);
  put(second + threadIdx.x, x[id()]);
  y[id()] = first[threadIdx.x] + second[threadIdx.x];
}
