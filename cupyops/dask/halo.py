"""Which stretch of the input each chunk of the output reads, one axis at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from cupyops.core import geometry
from cupyops.core.geometry import Shape, Window


class Piece(NamedTuple):
    """The part `source` of input chunk number `chunk`, which fills `target` in a segment."""

    chunk: int
    source: slice
    target: slice


class Segment(NamedTuple):
    """The `size` inputs from `start` on that, with their own padding, give `outputs` outputs."""

    start: int
    size: int
    outputs: int
    pieces: tuple[Piece, ...]
    padding: tuple[int, int] = (0, 0)


def unchanged(chunks: Shape) -> list[Segment]:
    """Keep each chunk of an axis that the operator does not mix."""
    return [
        Segment(start, size, size, (Piece(chunk, slice(0, size), slice(0, size)),))
        for chunk, (start, size) in enumerate(zip(_edges(chunks), chunks, strict=False))
    ]


def joined(chunks: Shape, outputs: int) -> list[Segment]:
    """Join the chunks of an axis on which every output reads every input."""
    edges = _edges(chunks)
    return [Segment(0, edges[-1], outputs, _pieces(edges, 0, edges[-1]))]


def windowed(chunks: Sequence[Shape], window: Window) -> list[list[Segment]]:
    """Cut each spatial axis where the input is cut, given the chunks of every axis."""
    return [_slide(chunks[axis], window, axis) for axis in range(-window.rank, 0)]


def local_window(window: Window, segments: Sequence[Segment]) -> Window:
    """Describe the share of `window` that falls to a block, given its segment on every axis."""
    rank = window.rank
    _, sizes, outputs, _, padding = zip(*segments[-rank:], strict=True)
    kernel, stride, dilation = window.kernel[-rank:], window.stride[-rank:], window.dilation[-rank:]
    return geometry.sliding_window(sizes, outputs, kernel, stride, dilation, padding)


def _slide(chunks: Shape, window: Window, axis: int) -> list[Segment]:
    length, count = window.input[axis], window.output[axis]
    step, before = window.stride[axis], window.before[axis]
    span = geometry.spans(window.kernel, window.dilation)[axis]
    edges = _edges(chunks)
    # A window goes with the chunk that holds its centre, so "same" padding keeps the chunks.
    centre = (span - 1) // 2 - before
    cuts = {-((centre - edge) // step) for edge in edges if 0 < edge < length}
    # No segment may begin in the far padding, where it would have no input to start from.
    inner = sorted(cut for cut in cuts if 0 < cut < count and cut * step - before < length)
    segments = []
    for first, last in pairwise([0, *inner, count]):
        begin, end = first * step - before, (last - 1) * step - before + span
        start = max(begin, 0)
        stop = max(min(end, length), start + 1)
        padding = start - begin, max(min(end, length + window.after[axis]) - stop, 0)
        pieces = _pieces(edges, start, stop)
        segments.append(Segment(start, stop - start, last - first, pieces, padding))
    return segments


def _edges(chunks: Shape) -> list[int]:
    return [0, *accumulate(chunks)]


def _pieces(edges: list[int], start: int, stop: int) -> tuple[Piece, ...]:
    pieces = []
    for chunk in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        origin = edges[chunk]
        low, high = max(origin, start), min(edges[chunk + 1], stop)
        if low < high:
            source, target = slice(low - origin, high - origin), slice(low - start, high - start)
            pieces.append(Piece(chunk, source, target))
    return tuple(pieces)
