"""The Python side of scans.cuh: long windows, one axis at a time and a slab at a time.

Between passes the values are states: sums, or maxima with their indices. A slab is a run of the
first pass's results, so slabs share that pass's pyramid and need no overlap.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.dtypes import DType
from cupyops.core.geometry import AdaptiveWindow, Shape, Window
from cupyops.cuda.pooling.teams import most_taps
from cupyops.cuda.runtime.boundary import empty
from cupyops.cuda.runtime.indexing import Divisor, divisor, scratch_bytes
from cupyops.cuda.runtime.launch import Kernel, Variant, blocks_for
from cupyops.cuda.runtime.strided import Loop, Strided, strided
from cupyops.cuda.runtime.views import AXES, InPlace, Z, in_place, reach_of
from cupyops.cuda.runtime.window_axes import Axis, index_for, prepare

HEADERS = ("runtime/strided.cuh", "pooling/scans.cuh")

# As in scans.cuh.
SCAN_BLOCK = 128
WINDOWS_PER_THREAD = 16
FAN_BITS = 4
# A pass takes about as many instructions as reading each element this many times directly.
READS_PER_PASS = 24


class Lines(NamedTuple):
    """Where the lines of an array start, and the step along them."""

    origin: int
    step: int
    starts: Strided


class Pass(NamedTuple):
    """The struct of that name in scans.cuh."""

    axis: Axis
    source: Lines
    pixels: Lines
    target: Lines
    lines: Divisor
    length: int
    first: int
    end: int
    together: int
    threads: int
    levels: int
    chunk_bits: int
    longest_phase: int
    is_transposed: bool


class Level(NamedTuple):
    """One level of a pyramid."""

    number: int
    first_cell: int
    first_cell_below: int
    threads: int


class Reduction(NamedTuple):
    """The kernels that build a pyramid and scan, the struct that they take, and their state."""

    total: Kernel
    scan: Kernel
    variant: Variant
    options: Any
    state: DType


def has_many_readers(window: Window | AdaptiveWindow) -> bool:
    """Say whether so many windows hold each input that passes cost less than a visit to each."""
    windows = prepare(window)
    reads = windows.outputs * math.prod(map(most_taps, windows[:3]))
    return 0 < READS_PER_PASS * len(_pooled_axes(window)) * windows.inputs <= reads


def has_long_windows(window: Window | AdaptiveWindow) -> bool:
    """Say whether the forward pass should scan. Adaptive windows that crowd an input are short."""
    return isinstance(window, Window) and has_many_readers(window)


def index_of_scans(x: Array, window: Window | AdaptiveWindow, y: Array) -> Any:
    """Choose the `Index` for the memory under an operand, a result, and any stage between."""
    memory = reach_of(list(map(Loop, x.shape, x.strides))) // x.itemsize
    stage = math.prod(map(max, x.shape, y.shape))
    axes = prepare(window)[:3]
    spans = [axis.output.value + WINDOWS_PER_THREAD * axis.period.value for axis in axes]
    return index_for(window, memory, stage, *spans)


def reduce_windows(
    reduction: Reduction,
    x: Array,
    window: Window | AdaptiveWindow,
    y: Array,
    beside: Sequence[Array | None] = (),
    *,
    transposed: bool = False,
) -> None:
    """Fill `y`, and any results `beside` it, which are given in the order of their memory."""
    if y.size:
        _Scans(reduction, x, window, y, beside, transposed).run()


def _pooled_axes(window: Window | AdaptiveWindow) -> list[int]:
    """List the axes that the window does not leave as they are."""
    return [
        number
        for number, axis in enumerate(prepare(window)[:3], Z)
        if (axis.output, axis.kernel.value, axis.before) != (axis.input, 1, 0)
        or (axis.stride.value > 1 and axis.input.value > 1)
    ]


class _Scans:
    """One call's passes, and how it is cut up."""

    def __init__(
        self,
        reduction: Reduction,
        x: Array,
        window: Window | AdaptiveWindow,
        y: Array,
        beside: Sequence[Array | None],
        transposed: bool,
    ) -> None:
        self.reduction, self.beside, self.transposed = reduction, beside, transposed
        self.axes = dict(enumerate(prepare(window)[:3], Z))
        self.x = in_place(x, window.rank)
        if x.ndim > window.rank + 2:  # The result's planes take the loops of the operand's.
            y = y.reshape(self.x.shape[:Z] + y.shape[-window.rank :])
        self.y = in_place(y, window.rank)
        self.pixels = InPlace(None, 0, self.x.shape, (0, 0, *_strides(self.x.shape, AXES)[Z:]))
        # In states. The first pass's pyramid may take a third, and the later passes the rest.
        self.room = scratch_bytes(y if transposed else x) // reduction.state.itemsize // 3
        self.order = _pooled_axes(window)
        longest = max(self.order, key=self.y.shape.__getitem__)
        if self._between_passes() > 2 * self.room * self.y.shape[self.order[0]]:
            self.order.sort(key=lambda axis: axis != longest)  # Its slabs are the thinnest.

    def run(self) -> None:
        """Launch every pass over every slab."""
        first_axis, *later_axes = self.order
        for block in self._blocks():
            x, pixels, y = (_part(array, block) for array in (self.x, self.pixels, self.y))
            pyramid = _Pyramid(self, first_axis, x, pixels)
            for wanted in self._slabs():
                slab = _part(y, {first_axis: wanted})
                stage = pyramid.scan(wanted, self._target(first_axis, x, slab))
                for axis in later_axes:
                    target = self._target(axis, stage, slab)
                    stage = _Pyramid(self, axis, stage).scan(range(slab.shape[axis]), target)

    def _between_passes(self) -> int:
        """Count the states that the passes leave, and their pyramids, for the pooled axes alone."""
        sizes, states = {axis: self.x.shape[axis] for axis in self.order}, 0
        for axis in self.order[:-1]:
            sizes[axis] = self.y.shape[axis]
            states += math.prod(sizes.values())
        return states + blocks_for(states, 2**FAN_BITS - 1)

    def _blocks(self) -> Iterator[dict[int, range]]:
        """Cut the axes that are not pooled, from the innermost, into runs that fit the room."""
        pyramid = math.prod(self.x.shape[axis] for axis in self.order) // (2**FAN_BITS - 1)
        most = self.room // max(pyramid, blocks_for(self._between_passes(), 2), 1)
        runs = {}
        for axis in reversed(_memory_order(self.y)):
            if axis not in self.order:
                runs[axis] = _runs(self.y.shape[axis], most)
                most //= self.y.shape[axis]
        return (dict(zip(runs, block, strict=True)) for block in itertools.product(*runs.values()))

    def _slabs(self) -> list[range]:
        """Cut the first pass's results, if even one plane's stages are too large."""
        length, states = self.y.shape[self.order[0]], self._between_passes()
        if states <= 2 * self.room:
            return [range(length)]
        step = 2 * self.room * length // states
        return _runs(length, step // WINDOWS_PER_THREAD * WINDOWS_PER_THREAD or step)

    def _target(self, axis: int, source: InPlace, slab: InPlace) -> InPlace:
        """Give the place for a pass's results: the last one's is the slab itself."""
        if axis == self.order[-1]:
            return slab
        shape = tuple(slab.shape[a] if a == axis else source.shape[a] for a in AXES)
        order = _memory_order(self.y)
        if order[-1] in self.order:
            # The axes that are done go innermost, so that the next pass's lines lie side by side.
            done = self.order[: self.order.index(axis) + 1]
            order = [a for a in order if a not in done] + done
        return InPlace(self.new_states(math.prod(shape)), 0, shape, _strides(shape, order))

    def new_states(self, count: int) -> Array:
        """Allocate a row of states."""
        state = self.reduction.state
        return empty(self.y.memory, (count, *state.shape), state.base)


class _Pyramid:
    """The totals along one axis of an array. Only the operand comes with `pixels`."""

    def __init__(
        self, call: _Scans, number: int, source: InPlace, pixels: InPlace | None = None
    ) -> None:
        self._call, self._number = call, number
        self._sources = (None, source.memory) if pixels is None else (source.memory, None)
        self._across = [axis for axis in _memory_order(source) if axis != number]
        axis, length = call.axes[number], source.shape[number]
        lines = math.prod(source.shape) // length
        longest_phase, width = blocks_for(length, axis.dilation.value), lines * axis.dilation.value
        terms, together = _overlap(axis, call.transposed)
        chunk_bits = FAN_BITS
        while pixels is not None and lines * length // (2**chunk_bits - 1) > max(call.room, 1):
            chunk_bits += 1
        shifts = range(chunk_bits, min(terms, longest_phase).bit_length() - 1, FAN_BITS)
        cells = [longest_phase >> shift for shift in shifts]
        lying = self._lines(source)
        self._pass = Pass(
            axis,
            source=lying,
            pixels=lying if pixels is None else self._lines(pixels),
            target=lying,
            lines=divisor(lines),
            length=length,
            first=0,
            end=0,
            together=min(together, WINDOWS_PER_THREAD),
            threads=0,
            levels=len(cells),
            chunk_bits=chunk_bits,
            longest_phase=longest_phase,
            is_transposed=call.transposed,
        )
        self._totals = call.new_states(sum(cells) * width) if cells else None
        total, _, variant, options, _ = call.reduction
        for below, count in enumerate(cells):
            starts = sum(cells[:below]), sum(cells[: max(below - 1, 0)])
            level = Level(below + 1, *starts, threads=count * width)
            inputs = (*self._sources, self._pass, options, level)
            total(inputs, (self._totals,), grid=blocks_for(level.threads), **variant)

    def scan(self, wanted: range, target: InPlace) -> InPlace:
        """Put the wanted results of each line in `target`, and give that."""
        call, period = self._call, self._pass.axis.period.value
        rounds = blocks_for(len(wanted), WINDOWS_PER_THREAD * period)
        per_line = (rounds - 1) * period + min(len(wanted), period)
        threads = per_line * self._pass.lines.value
        part = self._pass._replace(
            target=self._lines(target), first=wanted.start, end=wanted.stop, threads=threads
        )
        _, scan, variant, options, _ = call.reduction
        if target.memory is call.y.memory:
            outputs = [None, target.memory, *call.beside]
        else:
            outputs = [target.memory, None, *[None] * len(call.beside)]
        inputs, grid = (
            (*self._sources, part, options, self._totals),
            blocks_for(threads, SCAN_BLOCK),
        )
        scan(inputs, outputs, grid=grid, block=SCAN_BLOCK, **variant)
        return target

    def _lines(self, array: InPlace) -> Lines:
        loops = [array.loops[axis] for axis in self._across if array.shape[axis] > 1]
        return Lines(array.origin, array.strides[self._number], strided(loops))


def _overlap(axis: Axis, transposed: bool) -> tuple[int, int]:
    """Count the terms of a result, near enough, and the neighbouring results that share a core."""
    kernel, stride = axis.kernel.value, axis.stride.value
    if axis.adaptive:
        return blocks_for(axis.output.value, axis.input.value), 1
    if transposed:
        return blocks_for(kernel, stride), kernel if kernel >= stride else 1
    return kernel, kernel // (stride // axis.gcd.value) + 1


def _runs(length: int, most: int) -> list[range]:
    step = max(most, 1)
    return [range(first, min(first + step, length)) for first in range(0, length, step)]


def _part(array: InPlace, runs: dict[int, range]) -> InPlace:
    origin = array.origin + sum(run.start * array.strides[axis] for axis, run in runs.items())
    shape = tuple(len(runs[axis]) if axis in runs else array.shape[axis] for axis in AXES)
    return array._replace(origin=origin, shape=shape)


def _memory_order(array: InPlace) -> list[int]:
    """List the axes from the outermost in memory. Those without a stride come first."""
    return sorted(AXES, key=lambda axis: -(abs(array.strides[axis]) or math.inf))


def _strides(shape: Shape, order: Sequence[int]) -> Shape:
    """Give the strides of a dense array whose axes lie in `order`, from the outermost."""
    return tuple(math.prod(shape[a] for a in order[order.index(axis) + 1 :]) for axis in AXES)
