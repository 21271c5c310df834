// Weighted sums along one axis.
#pragma once

#include "windows.hpp"

namespace cupyops {

// Longer sums are added in parts of this many terms, and the parts in double.
constexpr Index kShortSum = 64;

// Result i has the taps from starts[i] up to starts[i + 1], in order of their sources. No weight is
// zero.
struct ListedTaps {
  const Index *starts, *sources;
  const void* weights;
};

// The same taps for whole vectors of results, in terms from starts[v] up to starts[v + 1]. A term
// has a window, and for each lane a place in that and a weight, which is zero if the lane has none.
struct ShuffledTaps {
  const Index *starts, *windows;
  const void *lanes, *weights;
  bool wide;
};

// Some `results` along the axis, from an array that holds the `sources`. A cell of the axis is a
// run of `length` elements. All of this is repeated for each of the `lines`.
struct Sweep {
  Span results, sources;
  Index length, from_pitch, to_pitch;
  Index lines, from_line, to_line;
  Index from_lead, to_lead;  // how far ahead to prefetch: zero for what is in cache already
  Index fresh;               // how many of a result's last taps have sources that are not in cache
};

// One result's run in each line, from Taps others.
template <int Taps, class T>
INLINE void weigh_few(const Index* sources, const T* weights, const Sweep& sweep, const T* from,
                      T* to) {
  constexpr int lanes = kLanes<T>;
  const Index length = sweep.length;
  const T* runs[Taps];
  Vector<T> factors[Taps];
  UNROLL for (int t = 0; t < Taps; ++t) {
    runs[t] = from + (sources[t] - sweep.sources.start) * sweep.from_pitch;
    factors[t] = splat(weights[t]);
  }
  const auto weigh = [&](Index source, Index target, Index count) INLINED {
    Vector<T> sum = factors[0] * load_up_to(runs[0] + source, count);
    UNROLL for (int t = 1; t < Taps; ++t) sum += factors[t] * load_up_to(runs[t] + source, count);
    UNROLL for (int t = 0; t < Taps; ++t) {
      if (t >= Taps - sweep.fresh) prefetch(runs[t], source + sweep.from_lead);
    }
    prefetch(to, target + sweep.to_lead);
    store_up_to(to + target, sum, count);
  };
  for (Index line = 0; line < sweep.lines; ++line) {
    const Index source = line * sweep.from_line, target = line * sweep.to_line;
    if (length < lanes) {
      weigh(source, target, length);
      continue;
    }
    for (Index i = 0; i < length - lanes; i += lanes) weigh(source + i, target + i, lanes);
    weigh(source + length - lanes, target + length - lanes, lanes);
  }
}

// One run from any number of others, Width vectors at a time. `count` lanes of each are in use.
template <int Width, class T>
INLINE void weigh_many(Index taps, const Index* sources, const T* weights, const Sweep& sweep,
                       const T* from, Index count, T* to) {
  constexpr int lanes = kLanes<T>;
  using Wide = Vector<double, lanes>;
  Vector<T> sums[Width];
  const auto add_part = [&](Index first) INLINED {
    UNROLL for (int k = 0; k < Width; ++k) sums[k] = Vector<T>{};
    for (Index t = first; t < min(first + kShortSum, taps); ++t) {
      const T* run = from + (sources[t] - sweep.sources.start) * sweep.from_pitch;
      UNROLL for (int k = 0; k < Width; ++k) {
        sums[k] += weights[t] * load_up_to(run + k * lanes, count);
      }
      if (t >= taps - sweep.fresh) prefetch(run, sweep.from_lead, Width * lanes);
    }
  };
  if (taps <= kShortSum) {
    add_part(0);
  } else {
    Wide totals[Width] = {};
    for (Index first = 0; first < taps; first += kShortSum) {
      add_part(first);
      UNROLL for (int k = 0; k < Width; ++k) totals[k] += __builtin_convertvector(sums[k], Wide);
    }
    UNROLL for (int k = 0; k < Width; ++k) sums[k] = __builtin_convertvector(totals[k], Vector<T>);
  }
  prefetch(to, sweep.to_lead, Width * lanes);
  UNROLL for (int k = 0; k < Width; ++k) store_up_to(to + k * lanes, sums[k], count);
}

// Vectors lie along the runs: rows, or the channels of a pixel.
template <class T>
void weigh_runs(const ListedTaps& table, const Sweep& described, const T* from, T* to) {
  constexpr int lanes = kLanes<T>, few = 4, width = 4;
  const Sweep sweep = described;
  const auto [starts, all_sources, all_weights] = table;
  for (Index i = 0; i < sweep.results.count; ++i, to += sweep.to_pitch) {
    const Index first = starts[sweep.results.start + i];
    const Index taps = starts[sweep.results.start + i + 1] - first;
    const Index* sources = all_sources + first;
    const T* weights = static_cast<const T*>(all_weights) + first;
    if (taps > 0 && taps <= few) {
      with_constant<few>(
          taps, [&](auto count) INLINED { weigh_few<count>(sources, weights, sweep, from, to); });
      continue;
    }
    for (Index line = 0; line < sweep.lines; ++line) {
      const T* source = from + line * sweep.from_line;
      T* target = to + line * sweep.to_line;
      Index j = 0;
      for (; j + width * lanes <= sweep.length; j += width * lanes) {
        weigh_many<width>(taps, sources, weights, sweep, source + j, lanes, target + j);
      }
      for (; j < sweep.length; j += lanes) {
        const Index at = max(min(j, sweep.length - lanes), 0);
        weigh_many<1>(taps, sources, weights, sweep, source + at, sweep.length, target + at);
      }
    }
  }
}

// For runs of one element, side by side: a dot product for each result, with vectors along its taps
// wherever their sources are consecutive.
template <class T>
void weigh_elements(const ListedTaps& table, const Sweep& sweep, const T* from, T* to) {
  constexpr int lanes = kLanes<T>;
  const Index *sources = table.sources, origin = sweep.sources.start;
  const T* weights = static_cast<const T*>(table.weights);
  for (Index line = 0; line < sweep.lines; ++line, from += sweep.from_line, to += sweep.to_line) {
    for (Index i = 0; i < sweep.results.count; ++i) {
      const Index end = table.starts[sweep.results.start + i + 1];
      double total = 0;
      for (Index t = table.starts[sweep.results.start + i]; t < end;) {
        Vector<T> sums = {};
        Index terms = 0;
        for (; terms < kShortSum && t + lanes <= end; ++terms, t += lanes) {
          if (sources[t + lanes - 1] - sources[t] != lanes - 1) break;
          sums += load(weights + t) * load(from + (sources[t] - origin));
        }
        const Index left = end - t;
        if (left > 2 && left < lanes && sources[end - 1] - sources[t] == left - 1) {
          sums += load_up_to(weights + t, left) * load_up_to(from + (sources[t] - origin), left);
          t = end, ++terms;
        }
        if (terms > 0) {
          total += sum_each<T, 1>(&sums)[0];
        } else {
          total += double(weights[t]) * from[sources[t] - origin];
          ++t;
        }
      }
      to[i] = T(total);
    }
  }
}

template <int Lines, class T, class Gather>
INLINE void weigh_lines(const ShuffledTaps& table, const Sweep& sweep, const T* from, T* to,
                        Gather gather) {
  constexpr int lanes = kLanes<T>;
  const Index count = sweep.results.count * sweep.length;
  const Index origin = sweep.sources.start * sweep.length;
  const Index* starts = table.starts + sweep.results.start * sweep.length / lanes;
  for (Index i = 0; i < count; i += lanes, ++starts) {
    Vector<T> sums[Lines] = {};
    for (Index term = starts[0]; term < starts[1]; ++term) {
      const auto places = load(static_cast<const Integer<T>*>(table.lanes) + term * lanes);
      const auto weights = load(static_cast<const T*>(table.weights) + term * lanes);
      const T* window = from + (table.windows[term] - origin);
      UNROLL for (int k = 0; k < Lines; ++k) {
        prefetch(window, k * sweep.from_line + sweep.from_lead);
        sums[k] += weights * keep<T>(weights != 0, gather(window + k * sweep.from_line, places));
      }
    }
    UNROLL for (int k = 0; k < Lines; ++k) {
      prefetch(to, k * sweep.to_line + i + sweep.to_lead);
      store_up_to(to + k * sweep.to_line + i, sums[k], count - i);
    }
  }
}

// For runs shorter than a vector, side by side. The results must start on a whole vector.
template <class T>
void weigh_shuffled(const ShuffledTaps& taps, const Sweep& described, const T* from, Bounds bounds,
                    T* to) {
  constexpr int together = 4;
  const Sweep sweep = described;
  const ShuffledTaps table = taps;
  const Index reach = sweep.sources.count * sweep.length + 2 * kLanes<T>;
  const auto narrow = [](const T* at, auto places)
                          INLINED { return gather_near<false>(at, places); };
  const auto wide = [](const T* at, auto places) INLINED { return gather_near<true>(at, places); };
  const auto careful = [=](const T* at, auto places)
                           INLINED { return gather_within(bounds, at, places); };
  for (Index line = 0; line < sweep.lines;) {
    const T* source = from + line * sweep.from_line;
    T* target = to + line * sweep.to_line;
    if (line + together > sweep.lines ||
        !readable(bounds, source, 0, (together - 1) * sweep.from_line + reach)) {
      weigh_lines<1>(table, sweep, source, target, careful);
      line += 1;
      continue;
    }
    if (table.wide) {
      weigh_lines<together>(table, sweep, source, target, wide);
    } else {
      weigh_lines<together>(table, sweep, source, target, narrow);
    }
    line += together;
  }
}

}  // namespace cupyops
