// Scattered sums: float64 atomics, or, on request, sums whose bits do not depend on the order.
// Any number of terms may meet in one element, so float32 atomics could break the error bound.
//
// Integer addition is associative, so the second way adds in fixed point. A first pass over the
// terms finds each element's largest exponent, and a second adds them in units that follow from
// it. An element's precision therefore never depends on its neighbours' magnitudes.

using Word = unsigned long long;

constexpr int NOT_FINITE = 0x7ff;    // the exponent field of a double that is NaN or infinite
constexpr int EXPONENT_BIAS = 1022;  // a double is below 2 ** (field - EXPONENT_BIAS)
constexpr Word PLUS_INFINITY = 1, MINUS_INFINITY = 2, NOT_A_NUMBER = PLUS_INFINITY | MINUS_INFINITY;

// A cell is an exponent field and then this many signed digits. If any term is not finite, the
// first digit holds the flags above instead.
template <class Real>
constexpr int DIGITS = sizeof(Real) / 4;

// The run of a result's memory that an accumulator stands for.
struct Slab {
  Index first, end;

  __device__ bool has(Index element) const { return element >= first && element < end; }
};

template <class Real>
struct Accumulator {
  int digit_bits;  // zero during the pass that finds the exponents
  double* sums;    // null if there are cells
  Word* cells;

  __device__ void add(long long element, Real term) const {
    if (sums) {
      atomicAdd(sums + element, double(term));
    } else if (term != 0) {
      add_to_cell(cells + element * (1 + DIGITS<Real>), term);
    }
  }

  __device__ void add_to_cell(Word* cell, double term) const {
    const Word exponent = __double_as_longlong(term) >> 52 & NOT_FINITE;
    if (digit_bits == 0) {
      atomicMax(cell, exponent);
    } else if (exponent == NOT_FINITE) {
      atomicOr(cell + 1, term > 0 ? PLUS_INFINITY : term < 0 ? MINUS_INFINITY : NOT_A_NUMBER);
    } else if (const int largest = cell[0]; largest != NOT_FINITE) {
      double rest = ldexp(term, EXPONENT_BIAS - largest);
#pragma unroll
      for (int d = 1; d <= DIGITS<Real>; ++d) {
        rest *= 1LL << digit_bits;
        const double digit = rint(rest);
        atomicAdd(cell + d, Word(static_cast<long long>(digit)));
        rest -= digit;
      }
    }
  }
};
