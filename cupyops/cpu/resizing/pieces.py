"""Bringing arrays to the kernels, which take dense ones of one layout, and axes of modest length.

Most calls go whole. Any other is cut into pieces, so that neither copies nor tables grow with it.
"""

import functools
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from cupyops.core.arrays import Array, native_dtype
from cupyops.core.dtypes import DType, working_dtype
from cupyops.core.geometry import Shape
from cupyops.core.layouts import channels_last_order
from cupyops.core.resizing import Axis, Resizing, as_three
from cupyops.cpu.resizing.picking import Picker
from cupyops.cpu.resizing.resampling import Resampler
from cupyops.cpu.resizing.tables import sources_for
from cupyops.cpu.runtime.buffers import empty
from cupyops.cpu.runtime.copying import copy

PIECE_BYTES = 4 << 20  # of a piece's source and result together
MOST_TAPS = 1 << 17  # in the table of one axis
_FEW_TAPS = 1 << 14  # Tables up to this size are kept by the hundred.
_ROW_BIAS = 8


class _Call(NamedTuple):
    """A map of the axes that come before a pixel's, which are all copied."""

    kind: type[Picker | Resampler]
    axes: tuple[Axis, ...]
    transposed: bool
    pixel: Shape
    itemsize: int
    taps: int

    def plan(self, results: Iterable[slice], sources: Iterable[slice]) -> Picker | Resampler:
        """Prepare to find some results, from an array that holds some sources."""
        unused = ((0, 1),) * (3 - len(self.axes))
        found, held = (
            unused + tuple((part.start, part.stop - part.start) for part in parts)
            for parts in (results, sources)
        )
        pixel = math.prod(self.pixel)
        return self.kind(as_three(self.axes), self.transposed, found, held, pixel, self.itemsize)


def pick(x: Array, resizing: Resizing, y: Array) -> None:
    """Copy the chosen elements."""
    _apply(Picker, x, resizing, y, native_dtype(y))


def resample(x: Array, resizing: Resizing, y: Array) -> None:
    """Add up each result's taps."""
    _apply(Resampler, x, resizing, y, working_dtype(y.dtype))


def _apply(
    kind: type[Picker | Resampler], x: Array, resizing: Resizing, y: Array, dtype: DType
) -> None:
    channels: Shape = ()
    if _has_channels_last(x if x.size > y.size else y, len(resizing.axes)):
        order, channels = channels_last_order(x.ndim), x.shape[1:2]
        x, y = x.transpose(order), y.transpose(order)
    call = _describe(kind, resizing.axes, resizing.transposed, channels, dtype.itemsize)
    if not call.axes:
        copy(x, y)
    elif call.taps <= MOST_TAPS and _is_plain(x, dtype) and _is_plain(y, dtype):
        (_small_plan if call.taps <= _FEW_TAPS else _large_plan)(call).run(x, y, resizing.fill)
    else:
        _apply_in_pieces(call, x, y, dtype, resizing.fill)


def _has_channels_last(array: Array, rank: int) -> bool:
    if array.flags.c_contiguous or array.ndim != rank + 2:
        return False
    return bool(array.shape[1] > 1 and array.strides[1] == array.itemsize)


def _is_plain(array: Array, dtype: DType) -> bool:
    flags = array.flags
    return bool(flags.c_contiguous and flags.aligned and array.dtype == dtype)


@functools.lru_cache(1024)
def _describe(
    kind: type[Picker | Resampler],
    axes: tuple[Axis, ...],
    transposed: bool,
    pixel: Shape,
    itemsize: int,
) -> _Call:
    while axes and axes[-1].is_copied:
        axes, pixel = axes[:-1], (axes[-1].input, *pixel)
    taps = max((_table_size(axis, transposed) for axis in axes), default=0)
    return _Call(kind, axes, transposed, pixel, itemsize, taps)


def _table_size(axis: Axis, transposed: bool) -> int:
    if axis.pads and not transposed:  # Only the padding is listed.
        return max(axis.output - axis.length, -axis.shift, axis.output + axis.shift - axis.input, 0)
    return axis.sizes(transposed)[1] * axis.usual_taps(transposed)


def _whole_plan(call: _Call) -> Picker | Resampler:
    sizes = [axis.sizes(call.transposed) for axis in call.axes]
    return call.plan([slice(0, m) for _, m in sizes], [slice(0, n) for n, _ in sizes])


_small_plan = functools.lru_cache(256)(_whole_plan)
_large_plan = functools.lru_cache(8)(_whole_plan)


def _apply_in_pieces(call: _Call, x: Array, y: Array, dtype: DType, fill: bytes) -> None:
    shape = y.shape[: y.ndim - len(call.pixel)]
    leading = len(shape) - len(call.axes)
    cuts = [
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, _piece_shape(call, shape), strict=True)
    ]
    is_uncut = call.taps <= _FEW_TAPS and all(len(parts) == 1 for parts in cuts[leading:])
    spans = [
        [
            (part, slice(None) if is_uncut else sources_for(axis, call.transposed, part))
            for part in parts
        ]
        for axis, parts in zip(call.axes, cuts[leading:], strict=True)
    ]
    for box in itertools.product(*spans):
        results, sources = zip(*box, strict=True)
        plan = _small_plan(call) if is_uncut else call.plan(results, sources)
        for planes in itertools.product(*cuts[:leading]):
            operand, result = x[planes + sources], y[planes + results]
            source, target = _stage(operand, dtype), _stage(result, dtype)
            if source is not operand:
                copy(operand, source)
            plan.run(source, target, fill)
            if target is not result:
                copy(target, result)


def _stage(array: Array, dtype: DType) -> Array:
    """Like the boundary's `stage`, but in any dtype."""
    return array if _is_plain(array, dtype) else empty(array.shape, dtype)


def _piece_shape(call: _Call, shape: Shape) -> list[int]:
    """Halve the leading axes, and then the longest, until a piece and its tables are small."""
    piece, leading = list(shape), len(shape) - len(call.axes)
    shrinkage = 1.0
    for k, axis in enumerate(call.axes, leading):
        shrinkage *= axis.sizes(call.transposed)[0] / shape[k]
        piece[k] = -(-shape[k] // max(-(-_table_size(axis, call.transposed) // MOST_TAPS), 1))
    most = PIECE_BYTES / (call.itemsize * math.prod(call.pixel) * (1 + shrinkage))
    while math.prod(piece) > max(most, 1):
        cuttable = [k for k, size in enumerate(piece) if size > 1]
        k = cuttable[0]
        if k >= leading:
            k = max(cuttable, key=lambda j: piece[j] / (_ROW_BIAS if j == len(piece) - 1 else 1))
        piece[k] = -(-piece[k] // 2)
    return piece
