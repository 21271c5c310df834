"""The Python side of axes.cuh."""

import math
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.resizing import Axis
from cupyops.cuda.runtime import planes
from cupyops.cuda.runtime.boundary import stage
from cupyops.cuda.runtime.indexing import Divisor, divisor
from cupyops.cuda.runtime.launch import index_type
from cupyops.cuda.runtime.planes import PLANES, Bundles, Planes, Stored, bundles

HEADERS = (*planes.HEADERS, "resizing/axes.cuh")
SECTOR_BYTES = 32


class Prepared(NamedTuple):
    """An axis, with what spares the nearest modes all arithmetic in double."""

    axis: Axis
    coarse_step: np.float32
    coarse_origin: np.float32


class Shares(NamedTuple):
    """How threads share the results."""

    bundles: Bundles
    followed: Planes
    pixels: Divisor
    height: Divisor
    width: Divisor

    @property
    def threads(self) -> int:
        """The threads that serve every result."""
        return self.bundles.threads * self.pixels.value


def prepare(axis: Axis) -> Prepared:
    """Give an axis as the kernels take it."""
    return Prepared(axis, np.float32(axis.step), np.float32(axis.origin))


def shares_of(source: Stored, target: Stored, size: list[int]) -> Shares:
    """Share out results of a spatial size, so as to follow the layout of the larger array."""
    array, followed = source if source.array.size > target.array.size else target
    count, abreast = target.array.size // math.prod(size), followed.abreast
    shared = bundles(count, abreast)
    if abreast > 1 and abreast * array.itemsize % (PLANES * SECTOR_BYTES):
        # A part of a pixel would be no whole number of sectors, so each thread takes one channel.
        shared = Bundles(divisor(abreast), abreast, count)
    return Shares(shared, followed, divisor(math.prod(size)), divisor(size[1]), divisor(size[2]))


def index_for(axes: tuple[Axis, ...], *others: Any) -> Any:
    """Choose an `Index` that also holds the periods of mirrored axes."""
    return index_type(8 * max(a.input + a.output + abs(a.shift) for a in axes), *others)


def stage_planes(y: Array, rank: int) -> Array:
    """Stage a channels-last result if the map's axes are not its spatial ones."""
    return y if y.ndim == rank + 2 else stage(y)
