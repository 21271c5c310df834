"""Tables of an axis's taps, in the forms that the vector loops read."""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t
from numpy cimport import_array, ndarray

from cupyops.cpu.resizing.axes cimport (
    Axis,
    Reach,
    axis_of,
    nth_source,
    reach_of,
    sources_of,
    weight_of,
)
from cupyops.cpu.resizing.loops cimport doubles, floats, kShortSum
from cupyops.cpu.runtime.counting cimport ceil_div
from cupyops.cpu.simd.loops cimport real

import_array()

cdef enum:
    MOST_LANES = 16
    MOST_SHUFFLED_LANES = 1 << 19  # in all of a table's terms


def sources_for(described, bint transposed, slice results):
    """Give the part of an axis that some results read."""
    cdef Axis axis = axis_of(tuple(described))
    cdef Span span = Span(results.start, results.stop - results.start)
    span = sources_of(&axis, transposed, span)
    return slice(span.start, span.start + span.count)


@cython.final
cdef class Table:
    """The taps of `count` results from `start`, which the table numbers from zero.

    `length` is the elements in a cell of the innermost axis, and zero for any other axis.
    """

    def __init__(
        self, described, bint transposed, Index start, Index count, bint is_double, Index length
    ):
        cdef Axis axis = axis_of(tuple(described))
        self.arrays, self.count, self.length, self.is_double = [], count, length, is_double
        if is_double:
            _tabulate(self, &axis, transposed, Span(start, count), <double*>NULL)
        else:
            _tabulate(self, &axis, transposed, Span(start, count), <float*>NULL)
        self.shuffle()

    cdef shuffle(self):
        self.shuffled.starts = NULL
        if self.is_double:
            _shuffle(self, self.count, self.length, doubles.lanes, <double*>self.taps.weights)
        else:
            _shuffle(self, self.count, self.length, floats.lanes, <float*>self.taps.weights)

    cdef thin(self):
        """Number the sources as if there were no others, and give their old numbers."""
        _, sources, *_ = self.arrays
        sources = sources[: self.taps.starts[self.count]]
        kept, sources[:] = np.unique(sources, return_inverse=True)
        if self.shuffled.starts:  # The other loops round in another way, so the choice stands.
            self.shuffle()
        return kept

    cdef void* allocate(self, Index count, dtype) except NULL:
        cdef ndarray array = np.empty(max(count, 1), dtype)
        self.arrays.append(array)
        return array.data

    cdef Span sources(self, Span results) noexcept:
        """The cells from the first that any of some results reads to the last."""
        cdef const Index* starts = self.taps.starts
        cdef Index i, low = -1, high = -1
        for i in range(results.start, results.start + results.count):
            if starts[i] < starts[i + 1]:
                if low < 0 or self.taps.sources[starts[i]] < low:
                    low = self.taps.sources[starts[i]]
                high = max(high, self.taps.sources[starts[i + 1] - 1])
        return Span(low, high + 1 - low) if low >= 0 else Span(0, 0)


cdef _tabulate(Table table, const Axis* axis, bint transposed, Span results, real* weights):
    cdef ndarray room = np.empty(results.count * sizeof(Reach), np.uint8)
    cdef Reach* reaches = <Reach*>room.data
    cdef Index i, tap, source, output, size = 0
    for i in range(results.count):
        reaches[i] = reach_of(axis, transposed, results.start + i)
        size += reaches[i].count
    cdef Span outputs = results
    cdef ndarray totals = None
    if axis.antialias:
        outputs = sources_of(axis, True, results) if transposed else results
        totals = _totals(axis, outputs)

    cdef Index* starts = <Index*>table.allocate(results.count + 1, np.intp)
    cdef Index* sources = <Index*>table.allocate(size, np.intp)
    cdef double weight
    weights = <real*>table.allocate(size, "f4" if real is float else "f8")
    starts[0] = size = 0
    for i in range(results.count):
        for tap in range(reaches[i].count):
            source = nth_source(reaches[i], tap)
            output = source if transposed else results.start + i
            weight = weight_of(axis, output, results.start + i if transposed else source)
            if axis.antialias:
                weight /= (<double*>totals.data)[output - outputs.start]
            sources[size], weights[size] = source, <real>weight
            size += weights[size] != 0
        starts[i + 1] = size
    table.taps = ListedTaps(starts, sources, weights)


cdef ndarray _totals(const Axis* axis, Span outputs):
    """Add up the weights of each of some outputs."""
    cdef ndarray totals = np.zeros(outputs.count)
    cdef Index i, source
    cdef Reach reach
    for i in range(outputs.count):
        reach = reach_of(axis, False, outputs.start + i)
        for source in range(reach.first, reach.first + reach.count):
            (<double*>totals.data)[i] += weight_of(axis, outputs.start + i, source)
    return totals


cdef _shuffle(Table table, Index count, Index length, Index lanes, const real* weights):
    """Arrange the taps for vectors along the axis, if they are few and near each other."""
    cdef const Index* starts = table.taps.starts
    cdef Index i, taps = starts[count], vectors = ceil_div(count * length, lanes)
    if not 0 < length < lanes or (length == 1 and taps > max(2 * lanes, 8) * count):
        return
    for i in range(count):
        if starts[i + 1] - starts[i] > kShortSum:
            return
    cdef ShuffledTaps shuffled = ShuffledTaps(NULL, NULL, NULL, NULL, False)
    shuffled.wide = 4 * table.sources(Span(0, count)).count > 3 * count
    cdef Index terms = _deal(&table.taps, weights, count, length, lanes, &shuffled)
    if 2 * terms > max(taps, count) * length or terms * lanes > MOST_SHUFFLED_LANES:
        return
    shuffled.starts = <Index*>table.allocate(vectors + 1, np.intp)
    shuffled.windows = <Index*>table.allocate(terms, np.intp)
    shuffled.lanes = table.allocate(terms * lanes, "i4" if real is float else "i8")
    shuffled.weights = table.allocate(terms * lanes, "f4" if real is float else "f8")
    _deal(&table.taps, weights, count, length, lanes, &shuffled)
    table.shuffled = shuffled


cdef Index _deal(
    const ListedTaps* taps, const real* weights, Index count, Index length, Index lanes,
    const ShuffledTaps* shuffled,
) noexcept:
    """Deal the taps into terms, and count those. They are written only if they have memory.

    A term's window starts at the lowest source that any lane awaits, and serves all that it can.
    """
    cdef Index tap[MOST_LANES]
    cdef Index end[MOST_LANES]
    cdef Index channel[MOST_LANES]
    cdef Index vector, lane, window, place, at, result = 0, within = 0, terms = 0
    cdef Index width = 2 * lanes if shuffled.wide else lanes
    cdef bint served, writes = shuffled.starts != NULL
    if writes:
        (<Index*>shuffled.starts)[0] = 0
    for vector in range(ceil_div(count * length, lanes)):
        for lane in range(lanes):
            tap[lane], channel[lane] = taps.starts[min(result, count)], within
            end[lane] = taps.starts[min(result + 1, count)]
            within += 1
            if within == length:
                result, within = result + 1, 0
        while True:
            window = -1
            for lane in range(lanes):
                if tap[lane] < end[lane]:
                    place = taps.sources[tap[lane]] * length + channel[lane]
                    window = place if window < 0 else min(window, place)
            if window < 0:
                break
            for lane in range(lanes):
                place = width
                if tap[lane] < end[lane]:
                    place = taps.sources[tap[lane]] * length + channel[lane] - window
                served, at = place < width, terms * lanes + lane
                if writes:
                    (<real*>shuffled.weights)[at] = weights[tap[lane]] if served else 0
                    if real is float:
                        (<int32_t*>shuffled.lanes)[at] = place if served else 0
                    else:
                        (<int64_t*>shuffled.lanes)[at] = place if served else 0
                tap[lane] += served
            if writes:
                (<Index*>shuffled.windows)[terms] = window
            terms += 1
        if writes:
            (<Index*>shuffled.starts)[vector + 1] = terms
    return terms
