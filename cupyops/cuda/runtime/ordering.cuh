// The rule for a maximum: the first wins a tie, and the last NaN wins over all.
//
// CuPy compiles with denormals flushed to zero, so elements are compared as integers. `Bits` is T
// if that is an integer, and otherwise the signed integer of its width. An integer has a
// FRACTION_WIDTH of 0.

using Key = decltype(Bits() + 0);

constexpr bool FLOATING = FRACTION_WIDTH > 0;
constexpr int WIDTH = 8 * sizeof(T);
constexpr Key MAGNITUDE = (1ULL << (WIDTH - 1)) - 1;
constexpr Key LOWEST = Bits(-1) < 1 ? ~MAGNITUDE : 0;
constexpr Key INFINITY_KEY = MAGNITUDE >> FRACTION_WIDTH << FRACTION_WIDTH;
constexpr Key NAN_KEY = MAGNITUDE;
constexpr Bits EMPTY_WINDOW = FLOATING ? LOWEST | INFINITY_KEY : LOWEST;

// Keys are ordered as the elements are. -0 ties with +0.
template <class Integer>
__device__ Key key_of(Integer bits) {
  if constexpr (FLOATING) {
    const Key magnitude = bits & MAGNITUDE;
    return magnitude > INFINITY_KEY ? NAN_KEY : bits < 0 ? -magnitude : magnitude;
  } else {
    return bits;
  }
}

__device__ bool is_nan(Key key) { return FLOATING && key == NAN_KEY; }

struct Candidate {
  Key key;
  Index at;  // -1 if there is none

  __device__ void meet_later(Candidate other) {
    if (other.key > key || is_nan(other.key)) *this = other;
  }

  __device__ void meet_any(Candidate other) {
    if (other.at < 0) return;
    const bool wins_tie = is_nan(key) ? other.at > at : other.at < at;
    if (at < 0 || other.key > key || (other.key == key && wins_tie)) *this = other;
  }
};

// A key loses only the sign of a zero and the bits of a NaN, so only those are read again.
__device__ Bits bits_of(Key key, const Bits* element) {
  if (key == 0 || is_nan(key)) return *element;
  return key > 0 || !FLOATING ? key : LOWEST | -key;
}
