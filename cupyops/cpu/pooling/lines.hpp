// Pooling along padded rows, which lie end to end and are taken as one line. It serves windows that
// overlap much, lanes of one or two bytes, and pixels of a few channels.
//
// A long window is folded: pooling every four neighbours leaves a quarter of the taps, four times
// as far apart. Once they lie a few vectors apart, the line is a matrix whose rows can be swept.
#pragma once

#include "simd/elements.hpp"
#include "sweeping.hpp"

namespace cupyops {

// Result i of a row has taps at skip + i * stride + t * step, once the row is spread.
struct Line {
  Index taps, step, stride, skip;
  Index spread;  // each element is followed by spread - 1 zeros
  Span filled;   // of each row, before it is spread; the rest is padding
};

template <class T, Reduction Kind>
struct LinePooling {
  static constexpr Index lanes = kLanes<T>, kFold = 4, kMostTaps = 8;
  using Pooled = Pool<T, Kind>;

  // to[i] = before[i], from[i], from[i + step] and so on, pooled, in whole vectors. `before` may be
  // null. `to` may be either of the others, or begin before `from`.
  template <int Taps>
  static INLINE void combine(Index count, Sheet before, Sheet from, Index step, Sheet to) {
    const auto run = [&](bool continues) INLINED {
      for (Index i = 0; i < count; i += lanes) {
        Pooled pool = Pooled::at(from, i);
        if (continues) pool = Pooled::at(before, i).then(pool);
        UNROLL for (int t = 1; t < Taps; ++t) pool = pool.then(Pooled::at(from, i + t * step));
        pool.write(to, i);
      }
    };
    before.values ? run(true) : run(false);
  }

  static void combine_rows(Index taps, Index rows, Index count, const Sheet& before,
                           const Sheet& from, Index step, const Sheet& to) {
    with_constant<kMostTaps>(taps, [=](auto taps) INLINED {
      for (Index i = 0; i < rows; ++i) {
        combine<taps>(count, before.values ? moved<T>(before, i * before.pitch) : before,
                      moved<T>(from, i * from.pitch), step, moved<T>(to, i * to.pitch));
      }
    });
  }

  static void pad(Index rows, Span filled, Sheet sheet) {
    const auto fill = [&](Index first, Index stop) INLINED {
      for (Index i = first; i < stop; i += lanes) Pooled{}.write(sheet, i, stop - i);
    };
    fill(0, filled.start);
    for (Index i = 0, at = filled.start; i < rows; ++i, at += sheet.pitch) {
      fill(at + filled.count, i + 1 < rows ? at + sheet.pitch : rows * sheet.pitch);
    }
  }

  static void spread(Index count, Index ways, const T* from, T* to) {
    if (ways == 2) {
      for (Index i = 0; i < count; ++i) to[2 * i] = from[i], to[2 * i + 1] = 0;
      return;
    }
    std::memset(to, 0, count * ways * sizeof(T));
    for (Index i = 0; i < count; ++i) to[i * ways] = from[i];
  }

  // Pools the `width` windows of each row that start one element apart. Spoils `line` and `work`.
  static void slide(const Line& how, Index rows, Index width, Sheet line, Sheet work, char* running,
                    Sheet to) {
    const Index count = (rows - 1) * line.pitch + width;
    Sheet from = moved<T>(line, how.skip), heads = {};
    Index taps = how.taps, step = how.step;
    while (taps > kMostTaps && step < kFold * lanes) {
      if (const Index odd = taps % kFold) {
        combine_rows(odd, 1, count, heads, from, step, work);
        heads = work, from = moved<T>(from, odd * step);
      }
      taps /= kFold;
      combine_rows(kFold, 1, count + (taps - 1) * kFold * step, {}, from, step, line);
      from = line, step *= kFold;
    }
    if (taps > kMostTaps) {
      const Sheet matrix = {from.values, from.indices, step};
      const RowSweep<T, Kind> sweep = {step, 1, matrix, matrix, 1, running};
      sweep.run(0, ceil_div(count, step), 1, [taps](Index i) { return Span{i, taps}; });
      taps = 1;
    }
    combine_rows(taps, rows, width, heads, from, step, to);
  }

  static void run(const Line& how, Index rows, Index width, Sheet line, Sheet work, char* running,
                  Sheet to) {
    constexpr Index size = sizeof(T);
    pad(rows, how.filled, line);
    work.pitch = line.pitch;
    if (Kind == Reduction::Sum && how.spread > 1) {
      spread(rows * line.pitch, how.spread, (const T*)line.values, (T*)work.values);
      std::swap(line, work);
      work.pitch = line.pitch *= how.spread;
    }
    if (how.stride == 1) return slide(how, rows, width, line, work, running, to);
    const Index starts = (rows - 1) * line.pitch + (width - 1) * how.stride + 1;
    slide(how, 1, starts, line, work, running, work);
    const Index kept = ceil_div(starts, how.stride);
    move_words<Word<T>>(kept, work.values, how.stride * size, line.values, size);
    if (Kind == Reduction::Argmax) {
      move_words<Word<T>>(kept, work.indices, how.stride * size, line.indices, size);
    }
    line.pitch /= how.stride;
    combine_rows(1, rows, width, {}, line, 0, to);
  }
};

// Pools `rows` rows of `line` into `width` results each, and up to a whole vector more. The pitch
// is a multiple of the stride. `line` and `work` each have room for the spread rows, and then for
// one step and 17 vectors; `running` has room for twice the last two.
template <class T>
void pool_lines(Reduction reduction, const Line& how, Index rows, Index width, Sheet line,
                Sheet work, char* running, Sheet to) {
  with_reduction<T>(reduction, [&](auto kind) {
    LinePooling<T, kind>::run(how, rows, width, line, work, running, to);
  });
}

}  // namespace cupyops
