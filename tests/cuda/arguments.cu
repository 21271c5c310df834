// Kernels for testing how launch.py passes arguments.

struct Inner {
  double scale;
  bool flag;
};

struct Outer {
  Index first;
  Inner inner[2];
  Index sizes[3];
  float last;
};

template <class... Values>
__device__ void write_all(T* y, Values... values) {
  ((*y++ = values), ...);
}

extern "C" __global__ void echo(Outer outer, Index integer, double real, bool flag, float single,
                                const T* absent, T* y) {
  if (threadIdx.x > 0) return;
  write_all(y, outer.first, outer.inner[0].scale, outer.inner[1].flag, outer.sizes[0],
            outer.sizes[1], outer.sizes[2], outer.last, integer, real, flag, single,
            absent == nullptr, sizeof(Index));
}

extern "C" __global__ void multiply(const T* x, Index count, T* y) {
  if (blockIdx.z == 0 && threadIdx.x < count) y[threadIdx.x] = FACTOR * x[threadIdx.x];
}
