"""Bringing arrays to the kernels, which take dense ones of one layout, and axes of modest length.

Most calls go whole. Any other is cut into pieces, so that neither copies nor tables grow with it.
Where few of such an array's cells are read, a piece is thinned to those before it is converted.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from cupyops.core.arrays import Array, native_dtype
from cupyops.core.dtypes import DType, working_dtype
from cupyops.core.geometry import Shape
from cupyops.core.layouts import channels_last_order
from cupyops.core.resizing import Axis, Resizing, as_three, copied
from cupyops.cpu.resizing.picking import Picker, picked_sources
from cupyops.cpu.resizing.resampling import Resampler
from cupyops.cpu.resizing.tables import sources_for
from cupyops.cpu.resizing.thinning import thinned
from cupyops.cpu.runtime.buffers import empty
from cupyops.cpu.runtime.copying import copy

PIECE_BYTES = 4 << 20  # of a piece's source and result together
MOST_TAPS = 1 << 17  # in the table of one axis
_FEW_TAPS = 1 << 14  # Tables up to this size are kept by the hundred.
_MOST_KEPT_TAPS = 1 << 22
_ROW_BIAS = 8  # A piece's rows are about this many times as long as they are many.
SPARSE = 4  # Thinning pays where one cell in this many is read,
LEAST_THINNED = 1 << 15  # in an array of this many.


class _Thinning(NamedTuple):
    """The cells to keep of the axes before a pixel's, and the plan for them, or None to copy."""

    kept: list[Array]
    pixel_rank: int
    plan: Resampler | None


_Plan: TypeAlias = Picker | Resampler | _Thinning
_Slices: TypeAlias = tuple[slice, ...]


class _Call(NamedTuple):
    """A map of the axes that come before a pixel's, which are all copied."""

    picks: bool
    axes: tuple[Axis, ...]
    transposed: bool
    pixel: Shape
    itemsize: int
    taps: int
    thins: bool = False

    def plan(self, results: Sequence[slice], sources: Sequence[slice]) -> _Plan:
        """Prepare to find some results, from an array that holds some sources."""
        unused = ((0, 1),) * (3 - len(self.axes))
        found, held = (
            unused + tuple((part.start, part.stop - part.start) for part in parts)
            for parts in (results, sources)
        )
        kind, pixel = Picker if self.picks else Resampler, math.prod(self.pixel)
        if self.thins and self.picks:
            parts = zip(self.axes, results, sources, strict=True)
            kept = [picked_sources(axis, part) - some.start for axis, part, some in parts]
            return _Thinning(kept, len(self.pixel), None)
        plan = kind(as_three(self.axes), self.transposed, found, held, pixel, self.itemsize)
        if self.thins and isinstance(plan, Resampler):
            return _Thinning(plan.thin()[len(unused) :], len(self.pixel), plan)
        return plan

    @property
    def is_sparse(self) -> bool:
        """Whether it interpolates from few of its source's cells."""
        axes = [axis for axis in self.axes if not axis.is_copied]
        if self.transposed or any(axis.pads for axis in axes):
            return False
        shares = [axis.output * axis.usual_taps(False) / axis.input for axis in axes]
        return SPARSE * math.prod(share if self.picks else min(share, 1) for share in shares) <= 1


def pick(x: Array, resizing: Resizing, y: Array) -> None:
    """Copy the chosen elements."""
    _apply(True, x, resizing, y, native_dtype(y))


def resample(x: Array, resizing: Resizing, y: Array) -> None:
    """Add up each result's taps."""
    _apply(False, x, resizing, y, working_dtype(y.dtype))


def _apply(picks: bool, x: Array, resizing: Resizing, y: Array, dtype: DType) -> None:
    channels: Shape = ()
    if _has_channels_last(x if x.size > y.size else y, len(resizing.axes)):
        order, channels = channels_last_order(x.ndim), x.shape[1:2]
        x, y = x.transpose(order), y.transpose(order)
    call = _describe(picks, resizing.axes, resizing.transposed, channels, dtype.itemsize)
    if not call.axes:
        copy(x, y)
    elif call.taps <= MOST_TAPS and _is_plain(x, dtype) and _is_plain(y, dtype):
        plan = (_small_plan if call.taps <= _FEW_TAPS else _large_plan)(call)
        assert not isinstance(plan, _Thinning)
        plan.run(x, y, resizing.fill)
    else:
        thins = x.size >= LEAST_THINNED and not _is_plain(x, dtype) and call.is_sparse
        _apply_in_pieces(call._replace(thins=thins), x, y, dtype, resizing.fill)


def _has_channels_last(array: Array, rank: int) -> bool:
    if array.flags.c_contiguous or array.ndim != rank + 2:
        return False
    if array.shape[1] < 2 or array.strides[1] != array.itemsize:
        return False
    # One pixel that is broadcast has its channels side by side too.
    pixels = zip(array.shape[2:], array.strides[2:], strict=True)
    return all(stride or size == 1 for size, stride in pixels)


def _is_plain(array: Array, dtype: DType) -> bool:
    flags = array.flags
    return bool(flags.c_contiguous and flags.aligned and array.dtype == dtype)


@functools.lru_cache(1024)
def _describe(
    picks: bool, axes: tuple[Axis, ...], transposed: bool, pixel: Shape, itemsize: int
) -> _Call:
    while axes and axes[-1].is_copied:
        axes, pixel = axes[:-1], (axes[-1].input, *pixel)
    taps = max((_table_size(axis, transposed) for axis in axes), default=0)
    return _Call(picks, axes, transposed, pixel, itemsize, taps)


def _table_size(axis: Axis, transposed: bool) -> int:
    if axis.is_copied:
        return 0
    if axis.pads and not transposed:  # Only the padding is listed.
        return max(axis.output - axis.length, -axis.shift, axis.output + axis.shift - axis.input, 0)
    return axis.sizes(transposed)[1] * axis.usual_taps(transposed)


def _whole_plan(call: _Call) -> _Plan:
    sizes = [axis.sizes(call.transposed) for axis in call.axes]
    return call.plan([slice(0, m) for _, m in sizes], [slice(0, n) for n, _ in sizes])


_small_plan = functools.lru_cache(256)(_whole_plan)
_large_plan = functools.lru_cache(8)(_whole_plan)


def _apply_in_pieces(call: _Call, x: Array, y: Array, dtype: DType, fill: bytes) -> None:
    shape = y.shape[: y.ndim - len(call.pixel)]
    leading, piece = len(shape) - len(call.axes), _piece_shape(call, shape)
    outer = [_cut(range(n), step) for n, step in zip(shape[:leading], piece, strict=False)]
    is_kept = len(call.axes) == 1 and _FEW_TAPS < call.taps <= _MOST_KEPT_TAPS
    for plan, results, sources in (_signal_plans if is_kept else _plans)(call, piece[leading:]):
        for planes in itertools.product(*outer):
            _run_piece(plan, x[planes + sources], y[planes + results], dtype, fill)


def _plans(call: _Call, piece: Shape) -> Iterator[tuple[_Plan | None, _Slices, _Slices]]:
    """Give each piece of a plane: its plan or None to copy it, its results and its sources."""
    read, sizes = zip(*(axis.sizes(call.transposed) for axis in call.axes), strict=True)
    is_small = call.thins or math.prod(read + call.pixel) * call.itemsize <= PIECE_BYTES
    if piece == sizes and is_small and call.taps <= _FEW_TAPS:
        whole = (slice(None),) * len(piece)
        yield _small_plan(call), whole, whole
        return
    cuts = [_parts(*each, call.transposed) for each in zip(call.axes, piece, strict=True)]
    for parts in itertools.product(*cuts):
        axes, results, sources = zip(*parts, strict=True)
        copies = all(axis.is_copied for axis in axes)
        yield None if copies else call._replace(axes=axes).plan(results, sources), results, sources


@functools.lru_cache(2)
def _signal_plans(call: _Call, piece: Shape) -> list[tuple[_Plan | None, _Slices, _Slices]]:
    """Keep a long signal's plans, and its gradient's: few rows share them, so they are dear."""
    return list(_plans(call, piece))


def _parts(axis: Axis, step: int, transposed: bool) -> list[tuple[Axis, slice, slice]]:
    """Cut an axis's results. The middle of a long padded one is a copy, which needs no table."""
    size, middle = axis.sizes(transposed)[1], range(0)
    if axis.pads and transposed and axis.input > MOST_TAPS:
        margin = max(abs(axis.shift), abs(axis.output + axis.shift - axis.input))
        margin = 2 * margin + 1  # A crop moves the cells that wrap round inwards.
        middle = range(margin, size - margin) if 2 * margin < size else middle
    ends = _cut(range(middle.start), step) + _cut(range(middle.stop, size), step)
    return [(axis, part, sources_for(axis, transposed, part)) for part in ends] + [
        (copied(axis.input), part, slice(part.start - axis.shift, part.stop - axis.shift))
        for part in _cut(middle, step)
    ]


def _cut(cells: range, step: int) -> list[slice]:
    return [slice(start, min(start + step, cells.stop)) for start in cells[::step]]


def _run_piece(plan: _Plan | None, x: Array, y: Array, dtype: DType, fill: bytes) -> None:
    """Load, run and store. The boundary's own steps would widen float16 that is only moved."""
    if isinstance(plan, _Thinning):
        x, plan = thinned(x, plan.kept, x.ndim - plan.pixel_rank - len(plan.kept)), plan.plan
    if plan is None:
        copy(x, y)
        return
    source, target = (a if _is_plain(a, dtype) else empty(a.shape, dtype) for a in (x, y))
    if source is not x:
        copy(x, source)
    plan.run(source, target, fill)
    if target is not y:
        copy(target, y)


def _piece_shape(call: _Call, shape: Shape) -> Shape:
    """Halve the leading axes, and then the longest, until a piece and its tables are small."""
    piece, leading = list(shape), len(shape) - len(call.axes)
    for k, axis in enumerate(call.axes, leading):
        piece[k] = -(-shape[k] // (_table_size(axis, call.transposed) // MOST_TAPS + 1))
    while math.prod(piece) > 1 and _bytes_of(call, piece) > PIECE_BYTES:
        cuttable = [k for k, size in enumerate(piece) if size > 1]
        k = cuttable[0]
        if k >= leading:
            k = max(cuttable, key=lambda j: piece[j] / (_ROW_BIAS if j == len(piece) - 1 else 1))
        piece[k] = -(-piece[k] // 2)
    return tuple(piece)


def _bytes_of(call: _Call, piece: list[int]) -> int:
    """Estimate the size of a piece's source and result together."""
    source = piece.copy()
    for k, axis in enumerate(call.axes, len(piece) - len(call.axes)):
        read, written = axis.sizes(call.transposed)
        taps = axis.usual_taps(call.transposed)
        source[k] = min((piece[k] - 1) * read // written + taps, read)
        if call.thins:
            source[k] = piece[k] if call.picks else min(source[k], piece[k] * taps)
    return (math.prod(source) + math.prod(piece)) * math.prod(call.pixel) * call.itemsize
