"""Reading a view where it lies, whatever its strides."""

import functools
from typing import NamedTuple

import cupy

from cupyops.core.arrays import Array
from cupyops.core.geometry import Shape
from cupyops.core.layouts import channels_last_order, memory_order
from cupyops.cuda.runtime.boundary import copied
from cupyops.cuda.runtime.outlines import Outline
from cupyops.cuda.runtime.strided import Loop, merged

IMAGE, CHANNEL, Z, Y, X = AXES = range(5)


class InPlace(NamedTuple):
    """An array with those five axes. Its `origin` and `strides` count elements of `memory`."""

    memory: Array
    origin: int
    shape: Shape
    strides: Shape

    @property
    def loops(self) -> list[Loop]:
        """The size and the stride of each axis."""
        return list(map(Loop, self.shape, self.strides))

    def holds_vectors(self, length: int) -> bool:
        """Say whether each pixel's channels are side by side, and aligned for vectors."""
        image, channel, *spatial = self.strides
        first = self.memory.address // self.memory.itemsize + self.origin
        return channel == 1 and all(start % length == 0 for start in (first, image, *spatial))


def in_place(x: Array, rank: int) -> InPlace:
    """Describe an array with `rank` spatial axes.

    It is copied only if it has three or more other axes, and two loops cannot reach all its planes.
    """
    # An axis of one element may have any stride, even one that would overflow an index.
    strides = [step if size > 1 else 0 for size, step in zip(x.shape, x.strides, strict=True)]
    loops = [Loop(size, step // x.itemsize) for size, step in zip(x.shape, strides, strict=True)]
    leading = loops[:-rank] if x.ndim - rank <= 2 else merged(loops[:-rank])
    if x.size and (len(leading) > 2 or any(step % x.itemsize for step in strides)):
        return in_place(copied(x), rank)
    single = [Loop(1, 0)]
    loops = (single * 2 + leading)[-2:] + single * (3 - rank) + loops[-rank:]
    shape, steps = zip(*loops, strict=True)
    if not x.size:
        return InPlace(x, 0, shape, (0,) * len(AXES))
    origin = sum((1 - size) * stride for size, stride in loops if stride < 0)
    return InPlace(_memory_under(x, 1 + reach_of(loops)), origin, shape, steps)


def reach_of(loops: list[Loop]) -> int:
    """Count the elements from the lowest address that some loops reach to the highest."""
    return sum((size - 1) * abs(stride) for size, stride in loops)


def has_channels_innermost(x: Array) -> bool:
    """Say whether (N, C, ...) is channels-last or a slice of such an array, and not C-ordered."""
    order = memory_order(x)
    if order is None or x.ndim < 3:
        return False
    actual, wanted = (
        [axis for axis in axes if x.shape[axis] > 1]
        for axes in (order, channels_last_order(x.ndim))
    )
    return actual == wanted


def _memory_under(x: Array, length: int) -> Array:
    """View all from the lowest element of `x` to its highest, with the gaps between, as one row."""
    if any(stride < 0 for stride in x.strides):
        x = x[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in x.strides)]
    derive = functools.partial(_row_from, length)
    return Outline(x.draft, (length,), x.dtype, address=x.address, source=x, derive=derive)


def _row_from(length: int, x: Array) -> Array:
    return cupy.ndarray((length,), x.dtype, x.data, (x.itemsize,))
