// Long windows, one axis at a time, at a cost that hardly depends on their length.
//
// A thread takes neighbouring windows of one line, which all hold one core. It scans backwards
// from the core for their heads, and forwards for their tails, as van Herk, Gil and Werman do. The
// core comes from a pyramid of totals. Nothing is subtracted, so a window meets only its own terms.
//
// A Reduction has a State, and says how to load, merge and store one. With a dilation, a line is
// that many lines in one, called phases, and positions count the elements of a phase.

// As in scans.py.
constexpr int SCAN_BLOCK = 128;
constexpr int WINDOWS_PER_THREAD = 16;
constexpr int FAN_BITS = 4;

// Where the lines of an array start, and the step along them.
struct Lines {
  Index origin, step;
  Strided starts;

  __device__ Index start(Index line) const { return origin + starts.offset(line); }
};

struct Pass {
  Axis axis;
  Lines source, pixels, target;  // `pixels` numbers the elements within their planes
  Divisor lines;
  Index length;      // of a line of the source
  Index first, end;  // the results that are wanted of each line
  Index together;    // how many windows share a core
  Index threads;
  // Level 0 is the source. A cell of level 1 totals 2^chunk_bits of its elements, and one of a
  // higher level 2^FAN_BITS cells. They lie as (level and cell, phase, line).
  Index levels, chunk_bits, longest_phase;
  bool is_transposed;

  __device__ Index bits_above(Index level) const { return level == 0 ? chunk_bits : FAN_BITS; }
};

struct Level {
  Index number, first_cell, first_cell_below, threads;
};

struct Range {
  Index first, end;
};

// One phase of one line.
template <class Reduction>
struct Line {
  using State = typename Reduction::State;

  const Reduction& reduction;
  const Pass& pass;
  const State *source, *totals;  // The first pass has no `source`, and loads the operand.
  Index number, phase, start, first_pixel;

  __device__ Line(const Reduction& reduction, const Pass& pass, const State* source,
                  const State* totals, Index number, Index phase)
      : reduction(reduction),
        pass(pass),
        source(source),
        totals(totals),
        number(number),
        phase(phase),
        start(pass.source.start(number)),
        first_pixel(pass.pixels.start(number)) {}

  // How many of this phase's elements lie before a place on the axis.
  __device__ Index count_before(Index place) const {
    const Divisor& dilation = pass.axis.dilation;
    return dilation.quotient(max(place - phase, Index(0)) + dilation.value - 1);
  }

  // The terms of a result. Both ends rise with the result's number, even where there are none.
  __device__ Range terms(Index result) const {
    if (pass.is_transposed) {
      const Span span = pass.axis.readers(result);
      return span.first < span.end ? Range{span.first, span.end} : Range{pass.length, pass.length};
    }
    const Span span = pass.axis.reads(result);
    return {count_before(min(span.first, span.end)), count_before(span.end)};
  }

  __device__ Index cell_at(Index cell) const {
    return (cell * pass.axis.dilation.value + phase) * pass.lines.value + number;
  }

  __device__ State read(Index level, Index first_cell, Index position) const {
    if (level > 0) return totals[cell_at(first_cell + position)];
    const Index place = phase + position * pass.axis.dilation.value;
    const Index offset = start + place * pass.source.step;
    const Index pixel = first_pixel + place * pass.pixels.step;
    return reduction.before_merging(source ? source[offset] : reduction.load(offset, pixel), place);
  }

  // Takes the ends of a range from each level, and leaves its whole cells to the level above.
  __device__ void merge_range(State& state, Index first, Index end) const {
    Index first_cell = 0, cells = pass.longest_phase;
#pragma unroll 1
    for (Index level = 0; first < end; ++level) {
      const Index bits = pass.bits_above(level), above = (first + (1 << bits) - 1) >> bits;
      const Index whole = level < pass.levels ? max((end >> bits) - above, Index(0)) : 0;
#pragma unroll 1
      for (Index i = first; i < end - (whole << bits); ++i) {
        const Index position = i < above << bits ? i : i + (whole << bits);
        reduction.merge(state, read(level, first_cell, position));
      }
      first_cell += level > 0 ? cells : 0;
      cells >>= bits;
      first = above, end = above + whole;
    }
  }
};

template <class Reduction, class State>
__device__ void fill_level(const Reduction& reduction, const State* source, const Pass& pass,
                           const Level& level, State* totals) {
  const Index below = level.number - 1, bits = pass.bits_above(below);
  FOR_EACH_ITEM(item, level.threads) {
    Index cell = item;
    const Index number = pass.lines.peel(cell), phase = pass.axis.dilation.peel(cell);
    const Line<Reduction> line(reduction, pass, source, totals, number, phase);
    // Some phases are an element short of the longest, and never ask for their last cell.
    const Index end = min((cell + 1) << bits, line.count_before(pass.length));
    State total = reduction.nothing();
#pragma unroll 4
    for (Index position = cell << bits; position < end; ++position) {
      reduction.merge(total, line.read(below, level.first_cell_below, position));
    }
    totals[line.cell_at(level.first_cell + cell)] = total;
  }
}

// Finds `count` results a period apart, and leaves them `pitch` apart in `results`.
template <class Reduction, class State>
__device__ void scan_windows(const Line<Reduction>& line, Index first, int count, State* results,
                             int pitch) {
  const Reduction& reduction = line.reduction;
  const Index period = line.pass.axis.period.value, core_end = line.terms(first).end;
  State head = reduction.nothing(), tail = head;
  Index edge = core_end;
#pragma unroll 1
  for (int i = count - 1; i >= 0; --i) {
    const Index begin = line.terms(first + i * period).first;
    line.merge_range(head, begin, edge);
    results[i * pitch] = head;
    edge = begin;
  }
  edge = core_end;
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const Index end = line.terms(first + i * period).end;
    line.merge_range(tail, edge, end);
    State whole = results[i * pitch];
    reduction.merge(whole, tail);
    results[i * pitch] = reduction.after_merging(whole, first + i * period);
    edge = end;
  }
}

// Neighbouring threads take neighbouring lines. Results go through shared memory, so that they can
// be stored along the lines if those are the runs of the target. The last pass has no `target`.
template <class Reduction, class State>
__device__ void scan(const Reduction& reduction, const State* source, const Pass& pass,
                     const State* totals, State* target) {
  constexpr int PITCH = SCAN_BLOCK + (sizeof(State) > 4 ? 1 : 2);  // spreads columns over the banks
  __shared__ State results[WINDOWS_PER_THREAD * PITCH];
  __shared__ Index starts[SCAN_BLOCK], counts[SCAN_BLOCK];
  const Divisor &period = pass.axis.period, &dilation = pass.axis.dilation;
  FOR_EACH_ITEM(item, (pass.threads + SCAN_BLOCK - 1) / SCAN_BLOCK * SCAN_BLOCK) {
    int count = 0;
    if (item < pass.threads) {
      Index rest = item;
      const Index number = pass.lines.peel(rest);
      const Index within_period = period.peel(rest);
      const Index first = pass.first + within_period + rest * WINDOWS_PER_THREAD * period.value;
      const Index left = period.quotient(max(pass.end - first, Index(0)) + period.value - 1);
      count = min(left, Index(WINDOWS_PER_THREAD));
      Index place = count && dilation.value > 1 ? pass.axis.reads(first).first : 0;
      const Line<Reduction> line(reduction, pass, source, totals, number, dilation.peel(place));
#pragma unroll 1
      for (int i = 0; i < count; i += pass.together) {
        scan_windows(line, first + i * period.value, min(count - i, int(pass.together)),
                     results + i * PITCH + threadIdx.x, PITCH);
      }
      starts[threadIdx.x] =
          pass.target.start(number) + (count ? first - pass.first : 0) * pass.target.step;
    }
    counts[threadIdx.x] = count;
    __syncthreads();
#pragma unroll 1
    for (int slot = threadIdx.x; slot < WINDOWS_PER_THREAD * SCAN_BLOCK; slot += SCAN_BLOCK) {
      const bool along = pass.target.step == 1;
      const int owner = along ? slot / WINDOWS_PER_THREAD : threadIdx.x;
      const int i = along ? slot % WINDOWS_PER_THREAD : slot / SCAN_BLOCK;
      if (i >= counts[owner]) continue;
      const Index at = starts[owner] + i * period.value * pass.target.step;
      const State result = results[i * PITCH + owner];
      if (target) {
        target[at] = result;
      } else {
        reduction.store(at, result);
      }
    }
    __syncthreads();
  }
}
