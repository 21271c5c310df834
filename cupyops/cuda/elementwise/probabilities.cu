// Softmax, its logarithm and their gradients. In memory, an array is (outer, classes, inner), and a
// line is the classes of one outer and inner.

using Real = SumType<T>;

// As in functions/elementwise/primitives.py. At most one probability of a line exceeds this.
constexpr Real DOMINANT = 0.625;

// Each line is shared by `team` threads of a block, which are `spacing` apart. Both are powers of
// two, chosen so that neighbouring threads read neighbouring elements.
struct Lines {
  Index total, classes;
  Divisor inner;
  Index team, spacing;
};

// One thread's elements of a line. A thread past the last line has none, but still helps to merge.
struct Share {
  Index first, end, step;
  int team, spacing;

  __device__ Share(const Lines& lines, Index first_line)
      : team(lines.team), spacing(lines.spacing) {
    const int place = threadIdx.x / spacing;
    Index line = first_line + place / team * spacing + threadIdx.x % spacing;
    const bool exists = line < lines.total;
    const Index within = lines.inner.peel(line), reach = lines.classes * lines.inner.value;
    first = line * reach + within + place % team * lines.inner.value;
    end = exists ? (line + 1) * reach : 0;
    step = team * lines.inner.value;
  }

  // Gives each thread its whole line's result. The whole block must call it.
  template <class Merge>
  __device__ Real merged(Real own, Merge merge) const {
    __shared__ Real of_thread[BLOCK];
    for (int distance = team / 2; distance > 0; distance /= 2) {
      of_thread[threadIdx.x] = own;
      __syncthreads();
      own = merge(own, of_thread[threadIdx.x ^ distance * spacing]);
      __syncthreads();
    }
    return own;
  }

  __device__ Real summed(Real own) const {
    return merged(own, [](Real a, Real b) { return a + b; });
  }
};

#define FOR_EACH_BLOCK_OF_LINES(first, lines)                                     \
  for (Index per_block = BLOCK / int(lines.team), first = blockIdx.x * per_block; \
       first < lines.total; first += gridDim.x * per_block)

#define FOR_EACH_ELEMENT(at, share) for (Index at = share.first; at < share.end; at += share.step)

extern "C" __global__ void softmax(const T* __restrict__ x, Lines lines, bool logarithm,
                                   T* __restrict__ y) {
  const Real infinity = __int_as_float(0x7f800000);
  FOR_EACH_BLOCK_OF_LINES(first_line, lines) {
    const Share share(lines, first_line);
    // This misses a NaN, which reaches the whole line through the sum.
    Real top = -infinity;
    FOR_EACH_ELEMENT(at, share) top = fmax(top, widened(x[at]));
    top = share.merged(top, [](Real a, Real b) { return fmax(a, b); });
    const auto below_top = [&](Real value) { return value == infinity ? 0 : value - top; };

    // The maximum's own term of 1 stays out of the sum, where it would drown tiny ones.
    LongSum<Real> lesser;
    Index tops = 0;
    FOR_EACH_ELEMENT(at, share) {
      const Real below = below_top(widened(x[at]));
      lesser.add(below == 0 ? 0 : exp(below));
      tops += below == 0;
    }
    const Real sum = share.summed(lesser.total()), rest = sum + (share.summed(tops) - 1);

    const Real scale = logarithm ? log1p(rest) : 1 / (1 + rest);
    FOR_EACH_ELEMENT(at, share) {
      const Real below = below_top(widened(x[at]));
      y[at] = finished<T>(logarithm ? below - scale : exp(below) * scale);
    }
  }
}

extern "C" __global__ void softmax_grad(const T* __restrict__ y, const T* __restrict__ gy,
                                        Lines lines, bool logarithm, T* __restrict__ gx) {
  const auto probability = [&](Index at) {
    return logarithm ? exp(widened(y[at])) : widened(y[at]);
  };
  FOR_EACH_BLOCK_OF_LINES(first_line, lines) {
    const Share share(lines, first_line);
    LongSum<Real> probabilities, terms;
    Real of_dominant = 0;
    FOR_EACH_ELEMENT(at, share) {
      const Real p = probability(at), g = widened(gy[at]);
      if (p > DOMINANT) {
        of_dominant = g;
      } else {
        probabilities.add(p);
        terms.add(logarithm ? g : p * g);
      }
    }
    const Real others = share.summed(probabilities.total()), sum = share.summed(terms.total());
    of_dominant = share.summed(of_dominant);

    const Real total = logarithm ? sum + of_dominant : sum - others * of_dominant;
    const Real minus_others = logarithm ? others * total - sum : (others - 1) * total;
    FOR_EACH_ELEMENT(at, share) {
      const Real p = probability(at), g = widened(gy[at]);
      const Real plain = logarithm ? g - p * total : p * (g - of_dominant - total);
      gx[at] = finished<T>(p > DOMINANT ? minus_others : plain);
    }
  }
}
