// The passes that read the terms.

// Fills a dense result, in the order of its memory. Any operand may be null. A weight per pixel
// multiplies g if there is one, and otherwise the result.
extern "C" __global__ void combine(const T* __restrict__ x, Strides of_x, const T* __restrict__ g,
                                   Strides of_g, const T* __restrict__ h, Strides of_h,
                                   const Real* __restrict__ terms, const Real* __restrict__ weight,
                                   const Real* __restrict__ bias, Grid grid, bool interleaved,
                                   Index count, T* __restrict__ y) {
  FOR_EACH_ITEM(item, count) {
    Index n = item, c, s;
    if (interleaved) {
      c = grid.channels.peel(n), s = grid.pixels.peel(n);
    } else {
      s = grid.pixels.peel(n), c = grid.channels.peel(n);
    }
    const auto term = [&](Term k) { return terms[k * grid.term_pitch + grid.cell(n, c)]; };
    const Real w = weight ? weight[s] : 1;
    Real value = x ? term(SLOPE) * (widened(x[of_x.at(n, c, s)]) - term(CENTRE)) + term(OFFSET) : 0;
    value = g ? value + term(FIRST) * (w * widened(g[of_g.at(n, c, s)])) : value * w;
    if (h) value += term(SECOND) * widened(h[of_h.at(n, c, s)]);
    y[item] = finished<T>(bias ? value + bias[s] : value);
  }
}

// For parameters per pixel: sums each run of `rows` cells into (2, runs, pixels) partial totals.
extern "C" __global__ void pixel_grads(const T* __restrict__ x, Strides of_x,
                                       const T* __restrict__ g, Strides of_g,
                                       const Real* __restrict__ terms, Grid grid, Index rows,
                                       Index count, double* partials) {
  FOR_EACH_ITEM(item, count) {
    Index run = item;
    const Index s = grid.pixels.peel(run), end = min((run + 1) * rows, grid.term_pitch);
    Real product = 0, other = 0;
    for (Index cell = run * rows; cell < end; ++cell) {
      Index n = cell;
      const Index c = grid.channels.peel(n);
      const auto term = [&](Term k) { return terms[k * grid.term_pitch + cell]; };
      const Real upstream = widened(g[of_g.at(n, c, s)]);
      const Real d = widened(x[of_x.at(n, c, s)]) - term(CENTRE);
      product += upstream * (term(SCALE) * d + term(RESIDUE));
      other += upstream;
    }
    partials[item] = product, partials[count + item] = other;
  }
}
