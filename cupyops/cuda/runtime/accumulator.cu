// Turns the fixed-point cells of accumulator.cuh back into floating point.

__device__ double cell_value(const Word* cell, int digit_bits) {
  const int exponent = cell[0];
  if (exponent == NOT_FINITE) {
    const double infinity = __longlong_as_double(static_cast<long long>(NOT_FINITE) << 52);
    if (cell[1] == NOT_A_NUMBER) return infinity - infinity;
    return cell[1] == PLUS_INFINITY ? infinity : -infinity;
  }
  double value = 0;
#pragma unroll
  for (int d = DIGITS<T>; d >= 1; --d) {
    value = ldexp(value + static_cast<long long>(cell[d]), -digit_bits);
  }
  return ldexp(value, exponent - EXPONENT_BIAS);
}

extern "C" __global__ void read_cells(const Word* cells, int digit_bits, Index count, T* sums) {
  FOR_EACH_ITEM(i, count) sums[i] = cell_value(cells + i * (1 + DIGITS<T>), digit_bits);
}
