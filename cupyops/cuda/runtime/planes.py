"""The Python side of planes.cuh: arrays that kernels take in C order or channels-last."""

import functools
import math
from typing import Any, NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.layouts import channels_last_order, empty_in, is_channels_last
from cupyops.cuda.runtime.boundary import empty, load
from cupyops.cuda.runtime.indexing import Divisor, divisor
from cupyops.cuda.runtime.launch import BASICS, blocks_for

HEADERS = (*BASICS, "runtime/planes.cuh")
PLANES = 4


class Planes(NamedTuple):
    """Where an array's planes lie."""

    interleaved: Divisor
    pixels: Divisor
    set_size: int

    @property
    def abreast(self) -> int:
        """The planes that lie side by side: the channels if they are last, and otherwise one."""
        return self.interleaved.value


class Bundles(NamedTuple):
    """How threads share planes."""

    abreast: Divisor
    run_length: int
    planes: int

    @property
    def threads(self) -> int:
        """The threads that serve one position of every plane."""
        return self.abreast.value * blocks_for(self.planes, self.run_length)


class Stored(NamedTuple):
    """An array with its axes in the order of its memory, and where its planes lie in that."""

    array: Array
    planes: Planes


def is_interleaved(x: Array) -> bool:
    """Say whether (N, C, ...) is channels-last, and not C-ordered as well."""
    return not x.flags.c_contiguous and is_channels_last(x)


def channels_moved(x: Array) -> Array:
    """View (N, C, ...) as (N, ..., C)."""
    return x.transpose(channels_last_order(x.ndim))


def channels_restored(x: Array) -> Array:
    """View (N, ..., C) as (N, C, ...)."""
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


def dense(x: Array) -> Array:
    """Give (N, C, ...) as it is if its channels are last, and otherwise in C order."""
    return x if is_interleaved(x) else load(x)


def stored(x: Array | None, rank: int | None = None) -> Stored:
    """Describe an array whose last `rank` axes are a plane: by default, all but two.

    Nothing is copied. A launch copies an input, or refuses an output, that is in neither layout.
    """
    if x is None:
        return Stored(None, planes_of(1, 0))
    leading = 2 if rank is None else x.ndim - rank
    pixels = math.prod(x.shape[leading:])
    if leading == 2 and is_interleaved(x):
        return Stored(channels_moved(x), planes_of(x.shape[1], pixels))
    return Stored(x, planes_of(1, pixels))


def loaded(x: Array | None, rank: int | None = None, dtype: Any = None) -> Stored:
    """Load an operand, in `dtype` if there is one, and leave its channels last if they are."""
    array, planes = stored(x, rank)
    return Stored(load(array, dtype), planes)


def stage_beside(indices: Array | None, values: Array, dtype: Any = None) -> Array:
    """Give an array in which to build a result of indices, laid out as that of their values."""
    if indices is None:
        return None
    dtype = indices.dtype if dtype is None else dtype
    interleaved = is_interleaved(values)
    if indices.dtype == dtype and is_interleaved(indices) == interleaved:
        return indices
    order = channels_last_order(values.ndim) if interleaved else None
    return empty_in(order, functools.partial(empty, indices), indices.shape, dtype)


@functools.lru_cache(maxsize=1024)
def planes_of(interleaved: int, pixels: int) -> Planes:
    """Describe planes of which `interleaved` lie side by side."""
    return Planes(divisor(interleaved), divisor(pixels), interleaved * pixels)


@functools.lru_cache(maxsize=1024)
def bundles(planes: int, interleaved: int) -> Bundles:
    """Share out planes so that neighbouring threads take those that lie side by side."""
    run_length = interleaved if interleaved > 1 else PLANES
    return Bundles(divisor(blocks_for(run_length, PLANES)), run_length, planes)
