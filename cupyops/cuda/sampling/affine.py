"""Affine grids and their transpose."""

import math
from typing import NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT64, FLOATS
from cupyops.core.sampling import Lattice
from cupyops.cuda.runtime.boundary import empty, fills
from cupyops.cuda.runtime.indexing import Divisor, divisor
from cupyops.cuda.runtime.launch import BASICS, Kernel, blocks_for, variants
from cupyops.cuda.runtime.sums import sum_into

_FILES = (*BASICS, "sampling/affine.cu")
_GRID = Kernel("affine_grid", _FILES, variants(T=FLOATS))
_TRANSPOSE = Kernel("affine_grid_transpose", _FILES, variants(T=FLOATS))

THREADS = 192
CHUNK = 32 * THREADS


class _Axis(NamedTuple):
    points: Divisor
    span: float
    step: float


class _Lattice(NamedTuple):
    x: _Axis
    y: _Axis
    z: _Axis
    rank: Divisor
    chunks: Divisor
    elements: int
    blocks: int


@fills(1)
def affine_grid(theta: Array, lattice: Lattice, grid: Array) -> None:
    """Run `AffineGrid`."""
    chunked = _chunked(lattice, grid.shape[0])
    _GRID((theta, chunked), (grid,), grid=chunked.blocks, block=THREADS, T=grid.dtype)


@fills(1)
def affine_grid_transpose(grid: Array, lattice: Lattice, theta: Array) -> None:
    """Run `AffineGridTranspose`: sum each chunk, and then each item's chunks."""
    batch, *matrix = theta.shape
    chunked = _chunked(lattice, batch)
    partials = empty(theta, (batch, chunked.chunks.value, *matrix), FLOAT64)
    _TRANSPOSE((grid, chunked), (partials,), grid=chunked.blocks, block=THREADS, T=grid.dtype)
    sum_into(partials, (1,), theta)


def _chunked(lattice: Lattice, batch: int) -> _Lattice:
    def axis(points: int) -> _Axis:
        span = float(max(points - lattice.aligned, 1))
        return _Axis(divisor(points), span, 1 / span)

    rank = len(lattice.size)
    z, y, x = map(axis, (1, *lattice.size)[-3:])
    elements = math.prod(lattice.size) * rank
    chunks = blocks_for(elements, CHUNK)
    return _Lattice(x, y, z, divisor(rank), divisor(chunks), elements, batch * chunks)
