"""Putting a block together from its chunks, and from the rims of their neighbours.

A chunk's rim holds the slabs at its faces that other blocks read. It is cut where the chunk is, so
the chunk need not travel. One task cuts it all: a task for each halo would make 27 for each chunk
of a volume, and cost the scheduler more than the smaller messages save.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, product
from typing import Any, TypeAlias

from cupyops.core.arrays import Array, check_array, converted, namespace, native_dtype, on_device
from cupyops.core.dtypes import DType
from cupyops.core.geometry import Shape
from cupyops.core.layouts import empty_in, memory_order
from cupyops.dask.halo import Piece, Segment

HEAD, TAIL = range(2)
# A slab is at most this share of its chunk, or a rim could be several times the chunk's size.
_THICKEST = 0.25

Rim: TypeAlias = list[Array | None]  # the head and the tail of each axis in turn


def face_of(piece: Piece) -> int | None:
    """Tell which slab of its chunk holds a piece, if either does."""
    if piece.source.stop <= _THICKEST * piece.length and piece.length:
        return HEAD
    if piece.length - piece.source.start <= _THICKEST * piece.length and piece.length:
        return TAIL
    return None


def slab_depths(segments: Sequence[Segment], chunks: int) -> list[list[int]]:
    """Give the thickness of the head and of the tail that each chunk of an axis must lend."""
    depths = [[0, 0] for _ in range(chunks)]
    for piece in (piece for segment in segments for piece in segment.pieces):
        if (face := face_of(piece)) is not None:
            depth = piece.source.stop if face == HEAD else piece.length - piece.source.start
            depths[piece.chunk][face] = max(depths[piece.chunk][face], depth, 1)
    return depths


@dataclass(frozen=True)
class Reader:
    """What a task knows of the Dask array that is the argument `name` of `function`."""

    function: str
    name: str
    dtype: DType

    def checked(self, chunk: object, shape: Shape) -> Array:
        """Give a chunk as a plain array. Dask trusts what is declared; a kernel must not."""
        array = check_array(self.function, f"each chunk of {self.name}", chunk)
        if array.shape != shape or native_dtype(array) != self.dtype:
            raise (ValueError if array.shape != shape else TypeError)(
                f"{self.function}: expected a chunk of {self.name} to have the shape {shape} and "
                f"dtype {self.dtype} that its Dask array declares, got {array.shape} and "
                f"{array.dtype}"
            )
        return array

    def rim(self, shape: Shape, depths: Sequence[Sequence[int]], chunk: object) -> Rim:
        """Cut a chunk's slabs. They are copies, since a view would keep the chunk in memory."""
        array, slabs = self.checked(chunk, shape), []
        with on_device(array):
            for axis, (head, tail) in enumerate(depths):
                for depth, cells in (head, slice(head)), (tail, slice(-tail, None)):
                    slab = array[(*[slice(None)] * axis, cells)]
                    slabs.append(slab.copy(order="K") if depth else None)
        return slabs

    def block(self, segments: Sequence[Segment], sources: Sequence[Any]) -> Array:
        """Join the crossings of the segments' pieces, given the chunk or the rim of each."""
        crossings = product(*[segment.pieces for segment in segments])
        parts = [self._part(*each) for each in zip(crossings, sources, strict=True)]
        if len(parts) == 1:
            return converted(parts[0], self.dtype)
        largest = max(parts, key=lambda part: part.size)
        shape = tuple(segment.size for segment in segments)
        with on_device(largest):
            block = empty_in(memory_order(largest), namespace(largest).empty, shape, self.dtype)
            for target, part in zip(product(*map(_targets, segments)), parts, strict=True):
                block[target] = part
        return block

    def _part(self, pieces: Sequence[Piece], source: Any) -> Array:
        cells = [piece.source for piece in pieces]
        for axis, piece in enumerate(pieces):
            if (face := face_of(piece)) is not None:
                slab = source[2 * axis + face]
                skipped = piece.length - slab.shape[axis] if face == TAIL else 0
                cells[axis] = slice(piece.source.start - skipped, piece.source.stop - skipped)
                return slab[tuple(cells)]
        return self.checked(source, tuple(piece.length for piece in pieces))[(*cells, ...)]


def _targets(segment: Segment) -> list[slice]:
    edges = accumulate((piece.size for piece in segment.pieces), initial=0)
    return [slice(start, stop) for start, stop in pairwise(edges)]
