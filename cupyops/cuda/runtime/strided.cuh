// Where the elements of an array lie, by a flat position in another order or shape.

// The loops go from the innermost. The outermost has no size, and the last stride.
struct Strided {
  Index loops;
  Divisor sizes[3];
  Index strides[4];

  __device__ Index offset(Index position) const {
    Index found = 0;
#pragma unroll
    for (int loop = 0; loop < 3; ++loop) {
      if (loop + 1 < loops) found += sizes[loop].peel(position) * strides[loop];
    }
    return found + position * strides[3];
  }
};
