"""The Python side of strided.cuh: reading in place an array that is broadcast or in any order."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.layouts import memory_order
from cupyops.cuda.runtime.indexing import Divisor, divisor

MOST_LOOPS = 4


class Loop(NamedTuple):
    """One axis, or several that act as one. Its stride counts elements."""

    size: int
    stride: int


class Strided(NamedTuple):
    """Loops, from the innermost. The outermost has no size, and the last stride."""

    loops: int
    sizes: tuple[Divisor, Divisor, Divisor]
    strides: tuple[int, int, int, int]


def in_memory(x: Array) -> tuple[Array, list[Loop]]:
    """View the distinct elements in the order of memory, and give each axis's loop through them.

    A launch copies that view only if it has gaps or runs backwards.
    """
    distinct = x
    if not x.flags.c_contiguous:
        distinct = x[tuple(slice(None if stride else 1) for stride in x.strides)]
    order = memory_order(distinct) or tuple(range(x.ndim))
    loops, step = [Loop(size, 0) for size in x.shape], 1
    for axis in reversed(order):
        if distinct.shape[axis] != 1:
            loops[axis] = Loop(x.shape[axis], step)
            step *= x.shape[axis]
    return distinct.transpose(order), loops


def merged(loops: Iterable[Loop]) -> list[Loop]:
    """Join nested loops, given from the outermost, wherever one carries on from the next."""
    joined: list[Loop] = []
    for size, stride in loops:
        if joined and joined[-1].stride == size * stride:
            joined[-1] = Loop(joined[-1].size * size, stride)
        elif size != 1:
            joined.append(Loop(size, stride))
    return joined


def strided(loops: Sequence[Loop]) -> Strided:
    """Describe to a kernel at most `MOST_LOOPS` nested loops, given from the outermost."""
    outermost, *inner = loops or [Loop(1, 0)]
    a, b, c = inner[::-1] + [Loop(1, 0)] * (MOST_LOOPS - 1 - len(inner))
    sizes = divisor(a.size), divisor(b.size), divisor(c.size)
    return Strided(len(loops), sizes, (a.stride, b.stride, c.stride, outermost.stride))
