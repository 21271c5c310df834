// Interpolation between pixels, for every operator whose positions are data.
//
// Along each of RANK axes a position has TAPS taps: two if it is linear, and four if cubic. A
// corner is one tap of each axis, and is numbered in base TAPS with axis 0 as its lowest digit. So
// are `orders`, which count the derivatives along each axis, and change only the taps' weights.

constexpr double KEYS_A = -0.75;

// The cubic weight of the tap at distance `near`, or at `1 + near` if it is `outer`. `far` is
// `1 - near`, and is given so that the products keep their digits at both ends of the cell.
template <class Real>
__device__ Real keys_weight(bool outer, Real near, Real far, int order) {
  constexpr Real A = KEYS_A, B = KEYS_A + 2;
  if (order == 0) return outer ? A * near * far * far : far * (1 + near - B * near * near);
  if (order == 1) return outer ? A * far * (far - 2 * near) : near * (3 * B * near - 2 * (B + 1));
  if (order == 2) return outer ? A * (6 * near - 4) : 6 * B * near - 2 * (B + 1);
  return 6 * (outer ? A : B);
}

// `factor` times a tap's weight, differentiated `order` times in the `fraction` of the cell.
template <int TAPS, class Real>
__device__ Real weighted(Real factor, int tap, Real fraction, int order) {
  const bool upper = tap >= TAPS / 2;
  if constexpr (TAPS == 2) {
    if (order) return upper ? factor : -factor;
    return factor * (upper ? fraction : 1 - fraction);
  } else {
    const Real near = upper ? 1 - fraction : fraction, far = upper ? fraction : 1 - fraction;
    const Real weight = keys_weight(tap == 0 || tap == TAPS - 1, near, far, order);
    return factor * (upper && order % 2 ? -weight : weight);
  }
}

// The corners round one position. Its user finds them, by its own rule for the image's edges.
template <class Real, int TAPS>
struct Sampler {
  static constexpr int DIGIT_BITS = TAPS / 2;
  // The 64 corners of a cubic volume would not fit in registers. So they come in slabs, one for
  // each tap of the last axis.
  static constexpr int SLABS = DIGIT_BITS * RANK > 4 ? TAPS : 1;
  static constexpr int CORNERS = (1 << DIGIT_BITS * RANK) / SLABS;

  Index corner_at[CORNERS];  // of channel 0 in the input, or -1 for one that reads as zero
  Real fraction[RANK];
  int slab = 0;

  __device__ static int digit(int number, int axis) {
    return number >> DIGIT_BITS * axis & (TAPS - 1);
  }

  // Whether one more derivative along an axis is not zero everywhere, and the orders that take it.
  __device__ static bool is_sloped(int orders, int axis) { return digit(orders, axis) + 1 < TAPS; }
  __device__ static int differentiated(int orders, int axis) {
    return orders + (1 << DIGIT_BITS * axis);
  }

  __device__ int tap(int corner, int axis) const {
    return SLABS > 1 && axis == RANK - 1 ? slab : digit(corner, axis);
  }

  // A corner's share of the sample.
  __device__ Real share(int corner, int orders) const {
    Real product = 1;
#pragma unroll
    for (int axis = 0; axis < RANK; ++axis) {
      product = weighted<TAPS>(product, tap(corner, axis), fraction[axis], digit(orders, axis));
    }
    return product;
  }

  __device__ void find_shares(int orders, Real (&shares)[CORNERS]) const {
#pragma unroll
    for (int k = 0; k < CORNERS; ++k) shares[k] = share(k, orders);
  }

  // A corner's channels, from the one that lies `channel` elements after channel 0.
  template <int WIDTH, class Element>
  __device__ Run<Element, WIDTH> read(const Element* x, int corner, Index channel) const {
    Run<Element, WIDTH> pixel = {};
    if (corner_at[corner] >= 0) pixel = load_run<WIDTH>(x + (corner_at[corner] + channel));
    return pixel;
  }

  template <int WIDTH, class Element>
  __device__ void interpolate(const Element* x, Index channel, const Real (&shares)[CORNERS],
                              Run<Real, WIDTH>& sum) const {
#pragma unroll
    for (int k = 0; k < CORNERS; ++k) {
      const auto pixel = read<WIDTH>(x, k, channel);
#pragma unroll
      for (int v = 0; v < WIDTH; ++v) sum.values[v] += shares[k] * widened(pixel.values[v]);
    }
  }

  // The gradients of a position and of its weight are all combinations of one product per corner,
  // of its channels with the sample's gradient. This adds some channels to those products.
  template <int WIDTH, class Element, class Gradient>
  __device__ void multiply(const Element* x, Index channel, const Run<Gradient, WIDTH>& g,
                           Real (&products)[CORNERS]) const {
#pragma unroll
    for (int k = 0; k < CORNERS; ++k) {
      const auto pixel = read<WIDTH>(x, k, channel);
#pragma unroll
      for (int v = 0; v < WIDTH; ++v) {
        products[k] += widened(g.values[v]) * widened(pixel.values[v]);
      }
    }
  }

  __device__ Real combine(const Real (&products)[CORNERS], int orders) const {
    Real sum = 0;
#pragma unroll
    for (int k = 0; k < CORNERS; ++k) {
      if (corner_at[k] >= 0) sum += share(k, orders) * products[k];
    }
    return sum;
  }
};
