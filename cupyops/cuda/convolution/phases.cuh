// One description of a convolution and of its transpose, as a dense product.
//
// Along an axis, result r meets source (r * step + tap * reach + shift) / period through a tap, if
// that is a whole number. A convolution has a period of one. In its transpose the period is the
// stride, and results that lie a period apart form a phase, which uses the same few taps. Taking
// one phase at a time, no work is spent on the taps in between.

// One axis of one phase: the results first_result, first_result + period and so on.
struct Phase {
  Divisor taps;
  int first_result, first_tap, first_source;
};

struct Line {
  Divisor phases, points;  // the most results in a phase
  Divisor taps[2];         // the most that a phase has, and one fewer
  int sources, results, kernel;
  int step, reach, shift, period;
  // A phase's taps lie `tap_step` apart, and their sources `source_step`.
  int tap_step, source_step;
  int inverse;  // of -source_step, modulo tap_step

  __device__ Phase phase(int first) const {
    if (period == 1) return {taps[0], 0, 0, shift};
    const int place = first * step + shift, common = period / tap_step;
    const int rest = (place % period + period) % period;
    const int tap = rest / common * inverse % tap_step;
    if (rest % common != 0) return {{}, first, 0, 0};
    const bool has_most = tap + (taps[0].value - 1) * tap_step < kernel;
    return {has_most ? taps[0] : taps[1], first, tap, (place + tap * reach) / period};
  }
};
