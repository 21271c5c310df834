// The boundary between stored elements and arithmetic, and the sums in between.

// The type in which elements are summed: float for half and float, and double for double.
template <class Element>
struct Widened {
  using Type = float;
};
template <>
struct Widened<double> {
  using Type = double;
};
template <class Element>
using SumType = typename Widened<Element>::Type;

// An element that was loaded, ready for arithmetic.
template <class Element>
__device__ SumType<Element> widened(Element element) {
  return SumType<Element>(element);
}

// A sum that is ready to be stored: any bias joins it last, and then it is rounded once.
template <class Element>
__device__ Element finished(SumType<Element> sum, const Element* bias = nullptr,
                            Index channel = 0) {
  return Element(bias ? sum + widened(bias[channel]) : sum);
}

// Keeps what rounding drops, so that the error does not grow with the number of terms.
template <class Number>
struct LongSum {
  Number rounded = 0, dropped = 0;

  __device__ void add(Number term) {
    const Number next = rounded + term;
    dropped += term - (next - rounded);
    rounded = next;
  }

  __device__ Number total() const { return isfinite(dropped) ? rounded + dropped : rounded; }
};

// Gives each run of `lanes` threads, a power of two, its total. The whole warp must call it.
template <class Number>
__device__ Number sum_lanes(Number value, int lanes = WARP) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(ALL_LANES, value, distance);
  }
  return value;
}
