"""Which stretch of the input each chunk of the output reads, one axis at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from cupyops.core import geometry
from cupyops.core.geometry import Shape, Window


class Piece(NamedTuple):
    """The part `source` of input chunk number `chunk`, which has `length` cells."""

    chunk: int
    length: int
    source: slice

    @property
    def size(self) -> int:
        """The number of cells in the part."""
        return int(self.source.stop - self.source.start)


class Segment(NamedTuple):
    """The inputs from `start` on that, with their own padding, give the `outputs` from `first`."""

    first: int
    outputs: int
    start: int
    pieces: tuple[Piece, ...]
    padding: tuple[int, int] = (0, 0)

    @property
    def size(self) -> int:
        """The number of inputs."""
        return sum(piece.size for piece in self.pieces)


def edges_of(chunks: Shape) -> list[int]:
    """Give the cell at which each chunk of an axis begins, and then the axis's length."""
    return [0, *accumulate(chunks)]


def pieces_of(edges: list[int], start: int, stop: int) -> tuple[Piece, ...]:
    """Find some cells in the chunks. Even none make a piece, which tells a task its device."""
    if start == stop:
        chunk = min(bisect_right(edges, start), len(edges) - 1) - 1
        return (Piece(chunk, edges[chunk + 1] - edges[chunk], slice(0, 0)),)
    pieces = []
    for chunk in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        origin, end = edges[chunk : chunk + 2]
        if origin < end:
            source = slice(max(origin, start) - origin, min(end, stop) - origin)
            pieces.append(Piece(chunk, end - origin, source))
    return tuple(pieces)


def stretches(cuts: Iterable[int], count: int) -> Iterable[tuple[int, int]]:
    """Divide `count` outputs at those of the cuts that lie among them."""
    return pairwise([0, *sorted({cut for cut in cuts if 0 < cut < count}), count])


def unchanged(chunks: Shape) -> list[Segment]:
    """Keep each chunk of an axis that the operator does not mix."""
    return [
        Segment(start, size, start, (Piece(chunk, size, slice(0, size)),))
        for chunk, (start, size) in enumerate(zip(edges_of(chunks), chunks, strict=False))
    ]


def recut(chunks: Shape, wanted: Shape) -> list[Segment]:
    """Cut an axis elsewhere."""
    edges = edges_of(chunks)
    return [
        Segment(start, stop - start, start, pieces_of(edges, start, stop))
        for start, stop in pairwise(edges_of(wanted))
    ]


def joined(chunks: Shape, outputs: int) -> list[Segment]:
    """Join the chunks of an axis on which every output reads every input."""
    return [Segment(0, outputs, 0, pieces_of(edges_of(chunks), 0, sum(chunks)))]


def windowed(
    chunks: Sequence[Shape], window: Window, transposed: bool = False
) -> list[list[Segment]]:
    """Cut each spatial axis where the input is cut, given the chunks of every axis."""
    cut = _spread if transposed else _slide
    return [cut(edges_of(chunks[axis]), window, axis) for axis in range(-window.rank, 0)]


def local_window(window: Window, segments: Sequence[Segment], transposed: bool = False) -> Window:
    """Describe the share of `window` that falls to a block, given its segment on every axis."""
    rank = window.rank
    read, written, padding = zip(
        *[(axis.size, axis.outputs, axis.padding) for axis in segments[-rank:]], strict=True
    )
    input, output = (written, read) if transposed else (read, written)
    kernel, stride, dilation = window.kernel[-rank:], window.stride[-rank:], window.dilation[-rank:]
    return geometry.sliding_window(input, output, kernel, stride, dilation, padding)


def _slide(edges: list[int], window: Window, axis: int) -> list[Segment]:
    length, count = window.input[axis], window.output[axis]
    step, before = window.stride[axis], window.before[axis]
    span = geometry.spans(window.kernel, window.dilation)[axis]
    # A window goes with the chunk that holds its centre, so "same" padding keeps the chunks.
    centre = (span - 1) // 2 - before
    cuts = [-((centre - edge) // step) for edge in edges if 0 < edge < length]
    segments = []
    # No segment may begin in the far padding, where it would have no input to start from.
    for first, last in stretches([cut for cut in cuts if cut * step - before < length], count):
        begin, end = first * step - before, (last - 1) * step - before + span
        start = max(begin, 0)
        stop = max(min(end, length), start + 1)
        padding = start - begin, max(min(end, length + window.after[axis]) - stop, 0)
        segments.append(Segment(first, last - first, start, pieces_of(edges, start, stop), padding))
    return segments


def _spread(edges: list[int], window: Window, axis: int) -> list[Segment]:
    length, count = window.output[axis], window.input[axis]
    step, before = window.stride[axis], window.before[axis]
    span = geometry.spans(window.kernel, window.dilation)[axis]
    # Two chunks share evenly the outputs that both reach, so doubling doubles each chunk.
    middle = max(span - step + 1, 0) // 2 - before
    cuts = [edge * step + middle for edge in edges if 0 < edge < length]
    segments = []
    for first, last in stretches(cuts, count):
        begin, end = first + before, last + before
        # Padding cannot be negative, so a segment that begins between two windows takes both.
        start = min(max(-((span - 1 - begin) // step), 0), begin // step, length - 1)
        stop = min((end - 1) // step + 1, length)
        padding = begin - start * step, max((stop - 1) * step + span - end, 0)
        segments.append(Segment(first, last - first, start, pieces_of(edges, start, stop), padding))
    return segments
