"""Indexing, and its transpose."""

import math
import operator
from types import ModuleType
from typing import Any

import numpy as np

from cupyops.autograd.node import FunctionNode, Gradients, call
from cupyops.autograd.routines import leading_order
from cupyops.autograd.selection import ScatterAdd
from cupyops.autograd.shapes import quietly
from cupyops.autograd.variable import Variable, unwrap
from cupyops.core.arrays import Array, is_array, namespace, native_dtype, on_device
from cupyops.core.geometry import Selection, Shape
from cupyops.core.layouts import empty_in

Key = tuple[Any, ...]
_BASIC = (int, np.integer, slice, type(None), type(Ellipsis))


class Index(FunctionNode):
    """``x[key]``."""

    def __init__(self, key: Key) -> None:
        self.key = key

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Give a view for slices and a copy for arrays, as NumPy does."""
        return (inputs[0][self.key],)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Send each gradient to the element that was read."""
        return (call(IndexTranspose(self.key, self.inputs[0].shape), gys[0]),)


class IndexTranspose(FunctionNode):
    """Zeros of a given shape, with the input added at ``[key]``."""

    def __init__(self, key: Key, shape: Shape) -> None:
        self.key, self.shape = key, shape

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Add up the elements that an index array names more than once."""
        (gy,) = inputs
        xp, dtype = namespace(gy), native_dtype(gy)
        if all(isinstance(item, _BASIC) for item in self.key):
            order = leading_order([gy]) if gy.ndim == len(self.shape) else None
            gx = empty_in(order, xp.zeros, self.shape, dtype)
            gx[self.key] = gy
            return (gx,)
        # Unlike `cupy.add.at`, the back end's scatter honours the `deterministic` setting.
        size = math.prod(self.shape)
        positions = xp.arange(size, dtype=np.int64).reshape(self.shape)[self.key]
        terms, positions = gy.astype(np.float64).reshape(gy.size), positions.reshape(gy.size)
        gx = call(ScatterAdd(Selection((size,), rank=1)), terms, positions, None)
        return (gx.reshape(self.shape).astype(dtype, copy=False),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Index again."""
        return (call(Index(self.key), gys[0]),)


def index(x: Variable, key: Any) -> Variable:
    """Give ``x[key]``, by NumPy's rules."""
    items = [
        unwrap("x[index]", x=x, index=item)[1]
        if isinstance(item, Variable) or is_array(item)
        else item
        for item in (key if isinstance(key, tuple) else (key,))
    ]
    node = Index(tuple(items))
    (y,) = node.apply((x,))
    if y.creator is not None:
        with on_device(x.array):
            node.key = tuple([_snapshot(item, namespace(x.array)) for item in items])
    return y


def _snapshot(item: Any, xp: ModuleType) -> Any:
    """Give one part of a valid key in a form that its owner cannot change before backward."""
    if isinstance(item, slice):
        bounds = item.start, item.stop, item.step
        return slice(*[None if bound is None else int(bound) for bound in bounds])
    if isinstance(item, (*_BASIC, np.bool_)):
        return item
    if is_array(item):
        return item.copy()
    try:
        return operator.index(item)
    except TypeError:
        positions = xp.array(item)
        # An empty list would become an array of floats.
        return positions if positions.size else positions.astype(np.intp)
