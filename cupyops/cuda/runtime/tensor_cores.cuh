// The two instructions through which a warp uses tensor cores, which exist from sm_80 on. All the
// library's assembly is here. The tests' host runner brings its own version of both functions.
//
// A word holds two neighbouring halves. In an 8 by 8 matrix of halves, lane l has the word in row
// l / 4 that starts at column 2 * (l % 4).

#ifdef __CUDACC__

// Loads a word of each of four such matrices. Lane l names the 16 bytes of shared memory that are
// row l % 8 of matrix l / 8.
__device__ __forceinline__ void load_matrices(const void* row, unsigned (&words)[4]) {
#if __CUDA_ARCH__ >= 800
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(unsigned(__cvta_generic_to_shared(row)))
               : "memory");
#else
  __trap();
#endif
}

// Adds a 16 by 16 matrix times the transpose of an 8 by 16 one to 16 by 8 sums. `a` has the upper
// left, lower left, upper right and lower right quarters, and `b` the left and right halves. A
// lane's sums are the two in its word's place in the upper half, and then in the lower.
__device__ __forceinline__ void multiply_matrices(const unsigned (&a)[4], const unsigned (&b)[2],
                                                  float (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  __trap();
#endif
}

#endif
