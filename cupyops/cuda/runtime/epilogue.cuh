// The last step of a convolution or a product: activation(sum + bias + residual), rounded once.

struct Ending {
  Planes residual_planes;
  int kind;
  double parameter;
};

// A tile has many stores, and the larger functions would be copied into each.
__device__ __attribute__((noinline)) SumType<T> activated_apart(SumType<T> x, int kind,
                                                                SumType<T> parameter) {
  return activated(x, kind, parameter);
}

struct Epilogue {
  const T *bias, *residual;  // either may be null
  Ending ending;

  __device__ T operator()(SumType<T> sum, Index channel, Place place) const {
    if (bias) sum += widened(bias[channel]);
    if (residual) sum += widened(ending.residual_planes.of(residual, place.plane)[place.pixel]);
    return closed(sum);
  }

  // The same in two halves, given the offset in the residual.
  __device__ SumType<T> joined(SumType<T> sum, Index channel, Index offset) const {
    if (bias) sum += widened(bias[channel]);
    return residual ? sum + widened(residual[offset]) : sum;
  }
  __device__ T closed(SumType<T> sum) const {
    if (ending.kind == RELU) return finished<T>(at_least(sum, SumType<T>(0)));
    if (ending.kind != IDENTITY) sum = activated_apart(sum, ending.kind, ending.parameter);
    return finished<T>(sum);
  }
};
