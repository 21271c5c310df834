// Pooling of whole rows through windows that overlap much, at a cost that their length leaves
// alone.
//
// Consecutive windows all reach a pivot: the end of the first of them. One sweep back from there
// gives each its head, and one sweep onward its tail. This is van Herk's, and Gil and Werman's,
// method. Nothing is ever taken out of a sum, so a value reaches only the windows that hold it.
#pragma once

#include "pool.hpp"

namespace cupyops {

// A sweep's result so far. It takes up two vectors at most.
template <class T, Reduction Kind>
struct Running {
  Pool<T, Kind> pool;
  INLINE void prepend(Pool<T, Kind> row) { pool = row.then(pool); }
  INLINE void append(Pool<T, Kind> row) { pool = pool.then(row); }
  INLINE Pool<T, Kind> result() const { return pool; }
  INLINE void save(char* to) const { pool.write(sheet(to), 0); }
  static INLINE Running at(char* from) { return {Pool<T, Kind>::at(sheet(from), 0)}; }
  static INLINE Sheet sheet(char* place) { return {place, place + VECTOR_BYTES, 0}; }
};

// A sweep may be any length, so float32 is summed in float64.
template <>
struct Running<float, Reduction::Sum> {
  using Row = Pool<float, Reduction::Sum>;
  using Sums = Vector<double, kLanes<float>>;
  Vector<double> half[2] = {};
  INLINE void append(Row row) {
    const Sums wide = __builtin_convertvector(row.value, Sums);
    Vector<double> parts[2];
    std::memcpy(parts, &wide, sizeof wide);
    half[0] += parts[0], half[1] += parts[1];
  }
  INLINE void prepend(Row row) { append(row); }
  INLINE Row result() const {
    Sums wide;
    std::memcpy(&wide, half, sizeof wide);
    return {__builtin_convertvector(wide, Vector<float>)};
  }
  INLINE void save(char* to) const {
    store((double*)to, half[0]), store((double*)to + kLanes<double>, half[1]);
  }
  static INLINE Running at(char* from) {
    return {{load((const double*)from), load((const double*)from + kLanes<double>)}};
  }
};

template <class T, Reduction Kind>
struct RowSweep {
  static constexpr Index lanes = kLanes<T>;
  Index width, dilation;
  Sheet from, to;  // `from` is readable up to a whole vector
  T divisor;
  char* running;  // room for two rows

  // Takes in `count` rows, from `row` on in the sweep's direction, and brings a window up to date.
  template <bool Onward>
  INLINE void advance(bool is_first, Index row, Index count, Index window) const {
    const Index step = (Onward ? dilation : -dilation) * from.pitch, out = window * to.pitch;
    const auto advance_by = [&](Index j, Index count, Index filled) INLINED {
      char* place = running + 2 * j * sizeof(T);
      Running<T, Kind> so_far = is_first ? Running<T, Kind>{} : Running<T, Kind>::at(place);
      for (Index i = 0; i < count; ++i) {
        const auto next = Pool<T, Kind>::at(from, row * from.pitch + i * step + j);
        Onward ? so_far.append(next) : so_far.prepend(next);
      }
      so_far.save(place);
      Pool<T, Kind> result = so_far.result();
      if constexpr (Onward) {
        result = Pool<T, Kind>::at(to, out + j, filled).then(result);
        result.divide(divisor);
      }
      result.write(to, out + j, filled);
    };
    Index j = 0;
    if (count == 1) {
      for (; j + lanes <= width; j += lanes) advance_by(j, 1, lanes);
    }
    for (; j < width; j += lanes) advance_by(j, count, width - j);
  }

  // Pools every `period`-th window from `first` to `count`. Their rows lie whole dilations apart,
  // and neither end of a window lies before that of an earlier one.
  template <class SpanAt>
  void run(Index first, Index count, Index period, SpanAt span_at) const {
    const RowSweep self = *this;  // a local copy, which the stores cannot alias
    const auto end_of = [&](Index i) { return span_at(i).start + span_at(i).count * dilation; };
    const auto taps = [&](Index rows) { return self.dilation == 1 ? rows : rows / self.dilation; };
    for (Index last; first < count; first = last + period) {
      const Index pivot = end_of(first);
      const auto reaches = [&](Index i) { return span_at(i).count && span_at(i).start < pivot; };
      last = first;
      while (reaches(first) && last + period < count && reaches(last + period)) last += period;
      for (Index i = last, done = pivot; i >= first; done = span_at(i).start, i -= period) {
        self.advance<false>(i == last, done - dilation, taps(done - span_at(i).start), i);
      }
      for (Index i = first, done = pivot; i <= last; done = end_of(i), i += period) {
        self.advance<true>(i == first, done, taps(end_of(i) - done), i);
      }
    }
  }
};

}  // namespace cupyops
