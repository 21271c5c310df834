"""The sums behind every scatter whose targets depend on the data."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import working_dtype
from cupyops.core.geometry import Shape
from cupyops.core.settings import config
from cupyops.cuda.runtime.boundary import empty, stage, store, zeros
from cupyops.cuda.runtime.indexing import scratch_bytes
from cupyops.cuda.runtime.launch import BASICS, Kernel, blocks_for, variants

_READ_CELLS = Kernel(
    "read_cells",
    (*BASICS, "runtime/accumulator.cuh", "runtime/accumulator.cu"),
    variants(T=[np.float32, np.float64], Index=[np.int64]),
)

# A scatter can afford to run once for each slab if its result is this many times its operand.
_SPARSE = 64


class Slab(NamedTuple):
    """The run of a result's memory that an accumulator stands for."""

    first: int
    end: int


class Accumulator:
    """An array of zeros to which kernels add, reproducibly if the configuration asks for it.

    Scatter the same terms once for each of `passes`, with a kernel whose last input is that value
    and whose outputs are `arrays`: the three fields of ``Accumulator`` in accumulator.cuh.
    `terms` bounds how many of them one element gets.
    """

    def __init__(self, like: Array, shape: Shape, terms: int) -> None:
        self._shape = shape
        self._dtype = working_dtype(like.dtype)
        self.passes = [np.int32(0)]
        self.arrays: tuple[Array | None, Array | None]
        if config.deterministic:
            # The widest digits whose sum cannot overflow 63 bits.
            self.passes.append(np.int32(62 - terms.bit_length()))
            words = 1 + self._dtype.itemsize // 4
            self.arrays = (None, zeros(like, (math.prod(shape), words), np.uint64))
        else:
            self.arrays = (zeros(like, shape, np.float64), None)

    def total(self) -> Array:
        """Give the sums, after the last pass, in the working dtype of `like` or in float64."""
        sums, cells = self.arrays
        if cells is None:
            return sums
        sums = empty(cells, self._shape, self._dtype)
        self.store(sums)
        return sums

    def store(self, result: Array) -> None:
        """Round the sums into a result, after the last pass."""
        sums, cells = self.arrays
        if cells is not None:
            sums = stage(result, self._dtype)
            inputs, grid = (cells, self.passes[-1], sums.size), blocks_for(sums.size)
            _READ_CELLS(inputs, (sums,), grid=grid, T=sums.dtype, Index=np.int64)
        store(sums, result)


def slabs_of(result: Array, unit: int = 1) -> list[Slab]:
    """Cut a result so that its sums fit in `scratch_bytes`: between units, or else within each."""
    # A cell takes two words, or three for float64, and is read out through a stage.
    element_bytes = 8 + 3 * working_dtype(result.dtype).itemsize * config.deterministic
    most = max(scratch_bytes(result) // element_bytes, 1)
    step = max(most // unit, 1) * unit
    return [
        Slab(first, min(first + most, start + step, result.size))
        for start in range(0, result.size, step)
        for first in range(start, min(start + step, result.size), most)
    ]


def slabs_if_sparse(operand: Array, result: Array) -> list[Slab]:
    """Cut a result only if all of an operand can be gone through for each slab at little cost."""
    return slabs_of(result) if operand.size * _SPARSE <= result.size else [Slab(0, result.size)]


def accumulate(result: Array, slabs: list[Slab], terms: int) -> Iterator[tuple[Slab, Accumulator]]:
    """Give an accumulator for each slab of a C-ordered result in turn, and then store it there."""
    for slab in slabs:
        part = result if len(slabs) == 1 else result.reshape(-1)[slab.first : slab.end]
        sums = Accumulator(result, part.shape, terms)
        yield slab, sums
        sums.store(part)
