"""The array routines behind Variable's methods. Their results keep the operands' order in memory.

Large NumPy arrays of floats go to the CPU's own loops, and all others to NumPy or CuPy.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from cupyops.core.arrays import Array, namespace, native_dtype
from cupyops.core.dtypes import CHARS, DType
from cupyops.core.geometry import Shape
from cupyops.core.layouts import (
    Order,
    channels_last_order,
    empty_in,
    is_channels_last,
    memory_order,
)
from cupyops.cpu import arrays as loops
from cupyops.cpu.runtime.buffers import empty
from cupyops.cpu.runtime.copying import copy

# With fewer elements, NumPy is done before our loops have been chosen.
LARGE = 8192

_FLOATS = CHARS["f"]
_EXACT_IN_FLOAT32 = 2**24
_broadcast_shapes = functools.lru_cache(1024)(np.broadcast_shapes)


def is_large(x: Array) -> bool:
    """Tell whether the CPU's loops take an array."""
    return x.size >= LARGE and isinstance(x, np.ndarray) and x.dtype.char in _FLOATS


def combine(operation: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """Add, subtract, multiply or divide, as that function of `operator` does."""
    if a.size < LARGE > b.size and isinstance(a, np.ndarray):
        return operation(a, b)
    if _suit_loops(a, b):
        return _combined(operation, a, b, 1)
    return in_order(operation, a, b)


def scaled_product(scale: float, a: Array, b: Array) -> Array:
    """Give ``(scale * a) * b``, in one pass where `a` is broadcast, as the gradient of a sum is."""
    if scale != 1:
        if _suit_loops(a, b):
            return _combined(operator.mul, a, b, scale)
        distinct = a[(*[slice(None if stride else 1) for stride in a.strides], ...)]
        a = namespace(a).broadcast_to(in_order(lambda x: x * scale, distinct), a.shape)
    return combine(operator.mul, a, b)


def negative(x: Array) -> Array:
    """Give ``-x``."""
    return _combined(operator.neg, x, x, 1) if is_large(x) else in_order(operator.neg, x)


def quotient(x: Array, count: int | None, dtype: DType) -> Array:
    """Give a new array of `x` over any count, which may be too large for the result's dtype."""
    if not is_large(x):
        wide = x if count is None else x.astype(np.promote_types(x.dtype, float)) / count
        return wide.astype(dtype)
    if count is not None and count != 1:
        exact = np.float32 if count <= _EXACT_IN_FLOAT32 else np.float64
        x = combine(operator.truediv, x, np.array(count, exact))
        if x.dtype == dtype:
            return x
    return converted(x, dtype)


def whole_power(x: Array, exponent: int) -> Array:
    """Raise a NumPy array of floats to a power other than zero, by multiplying."""
    return _combined(operator.pow, x, x, exponent)


def zeros(like: Array, shape: Shape, dtype: Any, order: Order = None) -> Array:
    """Allocate zeros on the device of `like`."""
    if math.prod(shape) < LARGE or not isinstance(like, np.ndarray):
        return empty_in(order, namespace(like).zeros, shape, dtype)
    y = empty(shape, dtype, order)
    copy(np.broadcast_to(np.zeros((), dtype), shape), y)
    return y


def reshaped(x: Array, shape: Shape) -> Array:
    """Give ``x.reshape(shape)``, which is a view where the layout allows one."""
    may_copy = not x.flags.c_contiguous and is_large(x) and x.dtype.isnative
    if may_copy and not _can_view(x.shape, x.strides, shape):
        x = c_ordered(x)
    return x.reshape(shape)


def c_ordered(x: Array) -> Array:
    """Copy an array to C order, unless it has that."""
    if x.flags.c_contiguous:
        return x
    if not is_large(x):
        return x.copy("C")
    y = empty(x.shape, native_dtype(x))
    copy(x, y)
    return y


def converted(x: Array, dtype: DType) -> Array:
    """Copy to a dtype. A broadcast array is copied in C order."""
    order = memory_order(x)
    if not (is_large(x) and dtype.char in _FLOATS and dtype.isnative):
        return x.astype(dtype, order="C" if order is None else "K")
    y = empty(x.shape, dtype, order)
    copy(x, y)
    return y


def join(pieces: Sequence[Array], axis: int) -> Array:
    """Concatenate."""
    order, first = leading_order(pieces), pieces[0]
    stored, along = [_stored(x, order) for x in pieces], _stored_axis(axis, order)
    if not any(map(is_large, pieces)) or any(x.dtype.char not in _FLOATS for x in pieces):
        return _restored(namespace(first).concatenate(stored, axis=along), order)
    length = sum(x.shape[axis] for x in pieces)
    y = empty(_resized(first.shape, axis, length), np.result_type(*pieces), order)
    loops.join(stored, along, _stored(y, order))
    return y


def cut(x: Array, axis: int, lengths: Sequence[int], wanted: Sequence[int]) -> list[Array]:
    """Undo `join`, with None for each piece that is not wanted.

    Large pieces with gaps are copied, once, or each kernel that reads them would copy them again.
    """
    edges, leading = [0, *itertools.accumulate(lengths)], (slice(None),) * axis
    views = {i: x[(*leading, slice(edges[i], edges[i + 1]))] for i in wanted}
    if is_large(x) and 0 not in x.strides and not all(map(is_dense, views.values())):
        order = leading_order([x])
        copies = {i: empty(view.shape, x.dtype, order) for i, view in views.items()}
        if len(copies) == len(lengths):
            stored = [_stored(copies[i], order) for i in range(len(lengths))]
            loops.cut(_stored(x, order), _stored_axis(axis, order), stored)
        else:
            for i, view in views.items():
                copy(view, copies[i])
        views = copies
    return [views.get(i) for i in range(len(lengths))]


def in_order(function: Callable[..., Array], *operands: Array) -> Array:
    """Apply an elementwise function of NumPy or CuPy to operands that broadcast.

    CuPy gives C-ordered results, so the function sees the axes in their order in memory.
    """
    if all(x.flags.c_contiguous for x in operands):
        return function(*operands)
    shape = _broadcast_shapes(*[x.shape for x in operands])
    order = leading_order(x for x in operands if x.shape == shape)
    padded = [
        x[(None,) * (len(shape) - x.ndim)] if 0 < x.ndim < len(shape) else x for x in operands
    ]
    return _restored(function(*[_stored(x, order) if x.ndim else x for x in padded]), order)


def leading_order(operands: Iterable[Array]) -> Order:
    """Give the order of the first operand that is neither C-ordered nor broadcast, if any."""
    for x in operands:
        order = memory_order(x)
        if order is not None:
            # Strides do not show the place of an axis of length one, which may be about to grow.
            if 1 in x.shape[2:] and is_channels_last(x):
                return channels_last_order(x.ndim)
            return order
    return None


def is_dense(x: Array) -> bool:
    """Tell whether an array fills its memory, with its axes in any order."""
    return bool(x.flags.c_contiguous or _stored(x, memory_order(x)).flags.c_contiguous)


@functools.lru_cache(1024)
def _can_view(shape: Shape, strides: Shape, new_shape: Shape) -> bool:
    """Tell whether a new axis ends wherever the old strides do not run on."""
    new_shape = np.broadcast_to(0, shape).reshape(new_shape).shape  # It may have held -1.
    ends = set(itertools.accumulate(new_shape, operator.mul))
    axes = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
    count = 1
    for (size, stride), (next_size, next_stride) in itertools.pairwise(axes):
        count *= size
        if stride != next_size * next_stride and count not in ends:
            return False
    return True


def _suit_loops(a: Array, b: Array) -> bool:
    return (is_large(a) and b.dtype.char in _FLOATS) or (is_large(b) and a.dtype.char in _FLOATS)


def _combined(operation: Callable[..., Array], a: Array, b: Array, scale: float) -> Array:
    shape = a.shape
    if b.shape == shape:
        order = memory_order(a) or memory_order(b)
    else:
        shape = _broadcast_shapes(shape, b.shape)
        order = leading_order(x for x in (a, b) if x.shape == shape)
    y = empty(shape, np.promote_types(a.dtype, b.dtype), order)
    loops.combine(operation, a, b, scale, y)
    return y


def _stored(x: Array, order: Order) -> Array:
    return x if order is None else x.transpose(order)


def _restored(x: Array, order: Order) -> Array:
    return x if order is None else x.transpose(tuple(map(order.index, range(len(order)))))


def _stored_axis(axis: int, order: Order) -> int:
    return axis if order is None else order.index(axis)


def _resized(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])
