"""Padding and cropping of Dask arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from cupyops.core.arguments import Real, Size
from cupyops.core.arrays import Array
from cupyops.core.geometry import Shape
from cupyops.core.resizing import Axis, Rule
from cupyops.dask.graph import map_segments
from cupyops.dask.halo import Piece, Segment, edges_of, pieces_of, stretches, unchanged
from cupyops.dask.operands import check_input
from cupyops.functions.resizing import padding as plain

_SHORTEST_CHUNK = 64  # of padding alone, lest a short axis get a chunk for every few cells


def pad(
    input: da.Array,
    pad: Size,
    mode: str = "constant",
    value: Real | complex | np.bool_ | np.complexfloating[Any, Any] | None = None,
) -> da.Array:
    """Apply `cupyops.pad` lazily. Padding joins the chunk beside it, unless it is long.

    Examples
    --------
    >>> import dask.array as da
    >>> y = cupyops.dask.pad(da.arange(4, chunks=2), (2, 1), mode="circular")
    >>> y.compute(), y.chunks
    (array([2, 3, 0, 1, 2, 3, 0]), ((4, 3),))
    """
    sample = check_input("pad", input)
    plain.pad(sample.reshape(-1), (), mode, value)  # checks the dtype and the value
    _, axes = plain.describe_padding("pad", input.shape, pad, mode)
    return padded("pad", input, axes, mode, value)


def padded(
    function: str, input: da.Array, axes: Sequence[Axis], mode: str, value: Any = None
) -> da.Array:
    """Apply checked maps to the last axes of an array."""
    leading = input.ndim - len(axes)
    segments = [
        *map(unchanged, input.chunks[:leading]),
        *map(_segments, input.chunks[leading:], axes),
    ]
    return map_segments(function, partial(_pad, mode, value), input, segments)


def _pad(mode: str, value: Any, segments: Sequence[Segment], x: Array) -> Array:
    return plain.pad(x, [n for segment in segments[::-1] for n in segment.padding], mode, value)


def _segments(chunks: Shape, axis: Axis) -> list[Segment]:
    """Give each stretch of the output the inputs that it shows, and the padding that makes it."""
    if axis.is_copied:
        return unchanged(chunks)
    edges, longest = edges_of(chunks), max(*chunks, _SHORTEST_CHUNK)
    begin, end = -axis.shift, axis.input - axis.shift
    cuts = [
        *range(min(begin, axis.output) - longest, 0, -longest),
        *[begin + edge for edge in edges if 0 < edge < axis.input],
        *range(max(end, 0) + longest, axis.output, longest),
    ]
    segments = []
    for first, last in stretches(cuts, axis.output):
        place, count = first + axis.shift, last - first
        if axis.rule == Rule.CIRCULAR:
            start, pieces, before = _wrapped(edges, axis, place, count)
        else:
            mirrors = axis.rule in (Rule.REFLECT, Rule.SYMMETRIC)
            start, stop, before = (_mirrored if mirrors else _clamped)(axis, place, count)
            pieces = pieces_of(edges, start, stop)
        after = count - before - sum(piece.size for piece in pieces)
        segments.append(Segment(first, count, start, pieces, (before, after)))
    return segments


def _clamped(axis: Axis, place: int, count: int) -> tuple[int, int, int]:
    """Give the start and stop of the nearest inputs, and the padding before them."""
    start = max(min(place, axis.input - 1), 0)
    stop = min(max(place + count, start + 1), axis.input)
    # A single cell only repeats, so where it lies does not matter. Nor may "circular" crop it away.
    return start, stop, 0 if axis.rule == Rule.REPLICATE and stop - start == 1 else start - place


def _mirrored(axis: Axis, place: int, count: int) -> tuple[int, int, int]:
    """Do as `_clamped` does, where the outputs run to and fro over the inputs."""
    twice = axis.rule == Rule.SYMMETRIC  # whether the cell at a turn is shown twice
    period = 2 * (axis.input - 1 + twice)

    def cell(place: int) -> int:
        return min(place % period, period - twice - place % period)

    def passes(turn: int) -> bool:
        return (turn - place) % period < count

    ends = cell(place), cell(place + count - 1)
    start = 0 if passes(0) else min(ends)
    stop = axis.input if passes(axis.input - 1) else max(ends) + 1
    if place % period < axis.input:
        return start, stop, start - ends[0]
    # Outputs that run backwards begin in the mirror image that follows the block.
    return start, stop, ends[0] - (2 * stop - start - 2 + twice)


def _wrapped(
    edges: list[int], axis: Axis, place: int, count: int
) -> tuple[int, tuple[Piece, ...], int]:
    """Gather up to one period from the first cell that is shown, so no padding comes before."""
    start, end = axis.start + (place - axis.start) % axis.length, axis.start + axis.length
    stop = start + min(count, axis.length)
    pieces = pieces_of(edges, start, min(stop, end))
    if stop > end:
        pieces += pieces_of(edges, axis.start, stop - axis.length)
    return start, pieces, 0
