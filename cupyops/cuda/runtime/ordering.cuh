// The rule for a maximum: the first wins a tie, and the last NaN wins over all.
//
// CuPy compiles with denormals flushed to zero, so elements are compared as integers. `Bits` is the
// signed integer of their width. What the bits mean is an argument, so one kernel serves every
// dtype of a width.

using Key = decltype(Bits() + 0);

constexpr Key HIGHEST = (1ULL << (8 * sizeof(Key) - 1)) - 1, LOWEST = ~HIGHEST;
constexpr Key MAGNITUDE = (1ULL << (8 * sizeof(Bits) - 1)) - 1;

// An element of any dtype of that width.
struct Untyped {
  Bits bits;
};

struct Encoding {
  Index fraction_width;  // zero for an integer
  bool is_signed;
};

struct Candidate {
  Key key;
  Index at;  // -1 if there is none
};

// Gives elements keys that are ordered as they are. -0 ties with +0, and NaN has the highest key.
class Order {
  Key mask, flip;
  Key infinity;  // Only NaN has a key above this.
  Key zero;      // Only floats with a minus sign have bits below this.

 public:
  __device__ explicit Order(Encoding encoding) {
    const int fraction = encoding.fraction_width;
    mask = fraction ? MAGNITUDE : -1;
    flip = encoding.is_signed ? 0 : LOWEST;
    infinity = fraction ? MAGNITUDE >> fraction << fraction : HIGHEST;
    zero = fraction ? 0 : LOWEST;
  }

  __device__ Key key_of(Bits bits) const {
    const Key magnitude = (bits & mask) ^ flip;
    return magnitude > infinity ? HIGHEST : bits < zero ? -magnitude : magnitude;
  }

  // A key loses only the sign of a zero and the bits of a NaN, so only those are read again.
  template <class Read>
  __device__ Bits bits_of(Key key, Read read) const {
    if (key == zero || key > infinity) return read();
    return key < zero ? ~mask | -key : key ^ flip;
  }

  // The maximum of no elements: -inf, or the least integer.
  __device__ Bits of_nothing() const { return flip ? 0 : ~MAGNITUDE | (zero ? 0 : infinity); }

  __device__ void meet_later(Candidate& best, Candidate other) const {
    if (other.key > best.key || other.key > infinity) best = other;
  }

  __device__ bool beats(Candidate other, Candidate best) const {
    if (other.at < 0) return false;
    const bool wins_tie = best.key > infinity ? other.at > best.at : other.at < best.at;
    return best.at < 0 || other.key > best.key || (other.key == best.key && wins_tie);
  }

  __device__ void meet_any(Candidate& best, Candidate other) const {
    if (beats(other, best)) best = other;
  }

  // Gives each run of `lanes` threads, a power of two, its best. The whole warp must call it.
  __device__ Candidate best_of_lanes(Candidate best, int lanes) const {
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      const Key key = __shfl_xor_sync(ALL_LANES, best.key, distance);
      meet_any(best, {key, __shfl_xor_sync(ALL_LANES, best.at, distance)});
    }
    return best;
  }
};
