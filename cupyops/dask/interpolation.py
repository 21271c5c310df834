"""Interpolation of Dask arrays. Positions are those in the whole array, so chunks join exactly."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from cupyops.autograd import call
from cupyops.core import geometry, resizing
from cupyops.core.arguments import Size
from cupyops.core.arrays import Array, namespace
from cupyops.core.dtypes import check_floats
from cupyops.core.geometry import AdaptiveWindow, Shape, Window
from cupyops.core.layouts import formatted
from cupyops.core.resizing import Axis, Resizing, Rule
from cupyops.dask.graph import map_segments
from cupyops.dask.halo import Segment, edges_of, pieces_of, stretches, unchanged
from cupyops.dask.operands import check_input
from cupyops.dask.pooling import averaged
from cupyops.functions.resizing.interpolation import describe_interpolation
from cupyops.functions.resizing.primitives import Pick, Resample, check_numbers
from cupyops.functions.signatures import Scale


def interpolate(
    input: da.Array,
    size: Size | None = None,
    scale_factor: Scale | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> da.Array:
    """Apply `cupyops.interpolate` lazily. Each chunk grows or shrinks with its axis.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.from_array(np.array([[[0.0, 4.0]]]), chunks=1)
    >>> y = cupyops.dask.interpolate(x, 4, mode="linear")
    >>> y.compute(), y.chunks[-1]
    (array([[[0., 1., 3., 4.]]]), (2, 2))
    """
    function, sample = "interpolate", check_input("interpolate", input)
    options = size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    described = describe_interpolation(function, input.shape, *options)
    if mode.startswith("nearest"):
        check_numbers(function, sample)
    else:
        check_floats(function, input=sample)
    reaches: list[Callable[[int, int], tuple[int, int]]]
    if isinstance(described, Resizing):
        kernel = partial(_pick if described.selects else _resample, described.axes)
        outputs = tuple(axis.output for axis in described.axes)
        reaches = [partial(_taps, axis) for axis in described.axes]
    elif isinstance(described.window, Window):
        return averaged(function, input, described.window, described)
    else:
        kernel, outputs = partial(_area, described.window), geometry.output_shape(described.window)
        reaches = [partial(_bins, *pair) for pair in zip(input.shape[2:], outputs, strict=True)]
    axes = [*map(unchanged, input.chunks[:2]), *map(_segments, input.chunks[2:], outputs, reaches)]
    return map_segments(function, kernel, input, axes)


def _segments(
    chunks: Shape, count: int, reach: Callable[[int, int], tuple[int, int]]
) -> list[Segment]:
    """Cut the outputs where the inputs are cut. `reach` finds the inputs of a stretch of them."""
    edges, segments = edges_of(chunks), []
    cuts = [(2 * edge * count + edges[-1]) // (2 * edges[-1]) for edge in edges]
    for first, last in stretches(cuts, count):
        start, stop = reach(first, last)
        segments.append(Segment(first, last - first, start, pieces_of(edges, start, stop)))
    return segments


def _taps(axis: Axis, first: int, last: int) -> tuple[int, int]:
    ends = np.array([first, last - 1])
    if axis.selects:
        low, high = _picked(axis, ends).tolist()
    else:
        begin, end = (ends * axis.step + axis.origin) / axis.unit
        taps = math.floor(begin - axis.support) + 1, math.ceil(end + axis.support) - 1
        low, high = (min(max(tap, 0), axis.input - 1) for tap in taps)
    return low, high + 1


def _picked(axis: Axis, outputs: Any) -> Any:
    """Give the input that each output copies, as the kernels find it."""
    places = (outputs * axis.step + axis.origin) / axis.unit
    places = places.astype(np.float32) if axis.coarse else places
    return np.minimum(places.astype(np.int64), axis.input - 1)


def _bins(length: int, count: int, first: Any, last: Any) -> tuple[Any, Any]:
    return first * length // count, -(-last * length // count)


def _resample(axes: Sequence[Axis], segments: Sequence[Segment], x: Array) -> Array:
    return call(Resample(Resizing(len(axes), tuple(map(_local, axes, segments[2:])))), x)


def _local(axis: Axis, segment: Segment) -> Axis:
    """Count an axis's inputs and outputs from a segment's first."""
    if axis.pads:
        return resizing.padded(Rule.REPLICATE, segment.size, 0, segment.outputs - segment.size)
    origin = axis.origin + (segment.first * axis.step - segment.start * axis.unit)
    return axis._replace(input=segment.size, output=segment.outputs, origin=origin, coarse=False)


def _pick(axes: Sequence[Axis], segments: Sequence[Segment], x: Array) -> Array:
    """Take the nearest pixels: by a table, if positions within the block would round otherwise."""
    local = tuple(map(_local, axes, segments[2:]))
    tables = [
        _picked(axis, _outputs(segment)) - segment.start
        for axis, segment in zip(axes, segments[2:], strict=True)
    ]
    if all(map(np.array_equal, tables, [_picked(axis, np.arange(axis.output)) for axis in local])):
        return call(Pick(Resizing(len(axes), local)), x)

    def take(x: Array, along: int, axis: int) -> Array:
        return x.take(namespace(x).asarray(tables[axis - 2]), axis=along)

    return _by_axis(take, x)


@np.errstate(all="ignore")
def _area(window: AdaptiveWindow, segments: Sequence[Segment], x: Array) -> Array:
    """Average bins of uneven widths, which no window over the block alone can describe."""
    xp, ndim = namespace(x), x.ndim

    def average(x: Array, along: int, axis: int) -> Array:
        segment, sizes = segments[axis], (window.input[axis - ndim], window.output[axis - ndim])
        outputs = _outputs(segment).reshape(-1, 1)
        starts, stops = _bins(*sizes, outputs, outputs + 1)
        cells = starts + np.arange((stops - starts).max())
        taps = x.take(xp.asarray(np.minimum(cells, stops - 1) - segment.start), axis=along)
        inside = xp.asarray((cells < stops).reshape(cells.shape + (1,) * (ndim - along - 1)))
        return xp.where(inside, taps, 0).sum(along + 1, np.float64) / inside.sum(1)

    return _by_axis(average, x).astype(x.dtype, copy=False)


def _outputs(segment: Segment) -> Any:
    return np.arange(segment.first, segment.first + segment.outputs, dtype=np.int64)


def _by_axis(step: Callable[[Array, int, int], Array], x: Array) -> Array:
    """Apply ``step(x, along, axis)`` to each spatial axis, in the order of ``memory_format``.

    It gets a transposed array, in which `axis` lies `along` another, and gives a C-ordered one.
    """
    order = formatted(x.shape, x.ndim - 2) or range(x.ndim)
    places = [order.index(axis) for axis in range(x.ndim)]
    x = x.transpose(*order)
    for axis in range(2, x.ndim):
        x = step(x, places[axis], axis)
    return x.transpose(places)
