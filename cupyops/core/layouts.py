"""The order of an array's axes in memory."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from cupyops.core.arguments import cached
from cupyops.core.arrays import Array
from cupyops.core.geometry import Shape
from cupyops.core.settings import config

# The axes from the outermost in memory to the innermost. None stands for C order.
Order: TypeAlias = tuple[int, ...] | None


@functools.cache
def channels_last_order(ndim: int) -> tuple[int, ...]:
    """Give the order in which (N, C, *spatial) has its channels innermost."""
    return (0, *range(2, ndim), 1)


def is_channels_last(array: Array) -> bool:
    """Tell whether (N, C, *spatial) is dense, with its channels innermost.

    An array with one channel or one pixel is C-ordered as well.
    """
    ndim = array.ndim
    return ndim > 2 and bool(array.transpose(channels_last_order(ndim)).flags.c_contiguous)


def formatted(shape: Shape, rank: int) -> Order:
    """Give the order that ``memory_format`` asks of a result with `rank` spatial axes."""
    if config.memory_format == "channels_last" and rank and len(shape) == rank + 2:
        return channels_last_order(rank + 2)
    return None


def memory_order(array: Array) -> Order:
    """Give the order that a result takes from an operand. A broadcast operand has none to give."""
    if array.flags.c_contiguous:
        return None
    return _order_of(array.shape, array.strides)


@cached(trusted=2)
def _order_of(shape: Shape, strides: Shape) -> Order:
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    if any(strides[axis] == 0 for axis in long_axes):
        return None
    by_stride = sorted(long_axes, key=lambda axis: -abs(strides[axis]))
    if by_stride == long_axes:
        return None
    return (*(axis for axis in range(len(shape)) if axis not in long_axes), *by_stride)


def empty_in(order: Order, empty: Callable[[Shape, Any], Array], shape: Shape, dtype: Any) -> Array:
    """Allocate a dense array in `order`, through a function that allocates C-ordered ones."""
    if order is None:
        return empty(shape, dtype)
    stored, axes = _arrangement(order, shape)
    return empty(stored, dtype).transpose(axes)


@functools.lru_cache(1024)
def _arrangement(order: tuple[int, ...], shape: Shape) -> tuple[Shape, tuple[int, ...]]:
    return tuple(shape[axis] for axis in order), tuple(map(order.index, range(len(order))))
