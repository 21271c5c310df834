// From the input to the terms of each cell, and to the gradients of parameters per channel.

// Squares of values that are far from zero would round the variance away. So a part is read once
// for its mean, and again, from cache, for the sums about that. A weight per pixel multiplies g.
extern "C" __global__ void sum_parts(const T* __restrict__ x, Strides of_x, const T* __restrict__ g,
                                     Strides of_g, const Real* __restrict__ weight, Grid grid,
                                     Teams teams, Real* sums) {
  FOR_EACH_ITEM(item, teams.threads()) {
    const Index task = teams.task(item), lane = teams.lane(item);
    Index image = task;
    const Index channel = grid.channels.peel(image), part = grid.parts.peel(image);
    const Index first = part * grid.step, count = grid.pixels_in(part);
    const T* xs = x + of_x.at(image, channel, first);
    const Real origin = widened(xs[0]);
    Real apart = 0, linear = 0, square = 0, other = 0, product = 0;
    for (Index i = lane; i < count; i += teams.lanes())
      apart += widened(xs[i * of_x.pixel]) - origin;
    const Real shift = origin + teams.sum(apart) / count;
    for (Index i = lane; i < count; i += teams.lanes()) {
      const Real d = widened(xs[i * of_x.pixel]) - shift;
      linear += d, square += d * d;
      if (!g) continue;
      const Real value = widened(g[of_g.at(image, channel, first + i)]);
      const Real weighted = weight ? value * weight[first + i] : value;
      other += weighted, product += weighted * d;
    }
    const bool writes = lane == 0 && teams.writes(item);
    const auto put = [&](Sum k, Real own) {
      const Real total = k == SHIFT ? own : teams.sum(own);
      if (writes) sums[k * grid.sum_pitch + task] = total;
    };
    put(SHIFT, shift), put(LINEAR, linear), put(SQUARE, square);
    if (g) put(OTHER, other), put(PRODUCT, product);
  }
}

struct Groups {
  Divisor cells, per_sample;
  double eps, size;
  bool paired;  // whether there is a g, which makes the terms those of the gradient
};

// The mean is centre + rest, of which Real holds the first exactly. The last two are the means of
// w g and of w g (x - mean).
struct Moments {
  double centre, rest, variance, other, product;
};

__device__ Moments merge_parts(const Real* sums, const Real* weight, const Grid& grid,
                               const Groups& groups, Index lane, int lanes) {
  const Index entries = (grid.pooled ? grid.images : 1) * grid.parts.value * groups.cells.value;
  const auto for_each_part = [&](auto add) {
    for (Index entry = lane; entry < entries; entry += lanes) {
      Index part = entry;
      const Index c = groups.cells.peel(part);
      const Real* own = sums + part * grid.channels.value + c;
      const auto sum = [&](Sum k) { return double(own[k * grid.sum_pitch]); };
      add(sum, double(grid.pixels_in(grid.parts.peel(part))), c);
    }
  };
  const double origin = sums[SHIFT * grid.sum_pitch];
  double total = 0, square = 0, other = 0, product = 0;
  for_each_part(
      [&](auto sum, double n, Index) { total += (sum(SHIFT) - origin) * n + sum(LINEAR); });
  total = sum_lanes(total, lanes) / groups.size;
  const double centre = Real(origin + total), rest = (origin - centre) + total;
  for_each_part([&](auto sum, double n, Index c) {
    const double apart = (sum(SHIFT) - centre) - rest;
    square += sum(SQUARE) + apart * (2 * sum(LINEAR) + apart * n);
    if (!groups.paired) return;
    const double w = weight ? weight[c] : 1;
    other += w * sum(OTHER), product += w * (sum(PRODUCT) + apart * sum(OTHER));
  });
  square = sum_lanes(square, lanes);
  // Squares that overflowed must not pass for a scale of zero, so infinity becomes NaN.
  square = !isfinite(square) ? square - square : square < 0 ? 0 : square;
  return {centre, rest, square / groups.size, sum_lanes(other, lanes) / groups.size,
          sum_lanes(product, lanes) / groups.size};
}

// One team of neighbours to a group. It reads either `sums` or the frozen statistics. Any output
// may be null.
extern "C" __global__ void settle_groups(const Real* sums, const double* frozen_mean,
                                         const double* frozen_variance, const Real* weight,
                                         const Real* bias, Grid grid, Groups groups, Teams teams,
                                         double* mean, double* variance, double* other_mean,
                                         double* covariance, Real* terms) {
  FOR_EACH_ITEM(item, teams.threads()) {
    const Index group = teams.task(item), lane = teams.lane(item);
    Index sample = group;
    const Index first = groups.per_sample.peel(sample) * groups.cells.value;
    Moments m{};
    if (frozen_mean) {
      m.centre = Real(frozen_mean[group]), m.rest = frozen_mean[group] - m.centre;
      m.variance = frozen_variance[group];
    } else {
      const Real* own = sums + sample * grid.parts.value * grid.channels.value + first;
      m = merge_parts(own, weight ? weight + first : weight, grid, groups, lane, teams.lanes());
    }
    if (!teams.writes(item)) continue;
    if (mean && lane == 0) mean[group] = m.centre + m.rest, variance[group] = m.variance;
    if (other_mean && lane == 0) other_mean[group] = m.other, covariance[group] = m.product;
    if (!terms) continue;

    // A group of one value has no gradient, and rounding shall not give it one.
    const double scale = 1 / sqrt(m.variance + groups.eps);
    const double gain = groups.size == 1 && !frozen_mean ? 0 : scale;
    for (Index c = first + lane; c < first + groups.cells.value; c += teams.lanes()) {
      const auto put = [&](Term k, double value) {
        terms[k * grid.term_pitch + grid.cell(sample, c)] = Real(value);
      };
      const double w = weight ? weight[c] : 1, b = bias ? bias[c] : 0;
      const double slope = groups.paired ? -gain * (scale * (scale * m.product)) : w * scale;
      const double offset = groups.paired ? -gain * m.other : b;
      put(CENTRE, m.centre), put(SLOPE, slope), put(OFFSET, offset - m.rest * slope);
      if (groups.paired) put(FIRST, w * gain), put(SCALE, scale), put(RESIDUE, -m.rest * scale);
    }
  }
}

// One team of neighbours to a channel. Either output may be null.
extern "C" __global__ void channel_grads(const Real* sums, const Real* terms, Grid grid,
                                         Teams teams, Real* gw, Real* gb) {
  FOR_EACH_ITEM(item, teams.threads()) {
    const Index channel = teams.task(item), lane = teams.lane(item);
    double product = 0, other = 0;
    for (Index part = lane; part < grid.images * grid.parts.value; part += teams.lanes()) {
      const Index own = part * grid.channels.value + channel;
      const Index cell = grid.cell(grid.parts.quotient(part), channel);
      const auto sum = [&](Sum k) { return double(sums[k * grid.sum_pitch + own]); };
      const auto term = [&](Term k) { return double(terms[k * grid.term_pitch + cell]); };
      product += term(SCALE) * (sum(PRODUCT) + (sum(SHIFT) - term(CENTRE)) * sum(OTHER)) +
                 term(RESIDUE) * sum(OTHER);
      other += sum(OTHER);
    }
    product = sum_lanes(product, teams.lanes()), other = sum_lanes(other, teams.lanes());
    if (lane != 0 || !teams.writes(item)) continue;
    if (gw) gw[channel] = Real(product);
    if (gb) gb[channel] = Real(other);
  }
}
