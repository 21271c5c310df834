"""Indexing, and its transpose."""

import math
from typing import Any

import numpy as np

from cupyops.arrays import is_array, namespace, native_dtype
from cupyops.autograd.node import FunctionNode, Gradients, call
from cupyops.autograd.shapes import quietly
from cupyops.autograd.variable import Variable, unwrap
from cupyops.backends import Array, Selection, backend_for
from cupyops.geometry import Shape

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
            gx = xp.zeros(self.shape, dtype)
            gx[self.key] = gy
            return (gx,)
        # Unlike `cupy.add.at`, the back end's scatter honours the `deterministic` setting.
        size = math.prod(self.shape)
        positions = xp.arange(size, dtype=np.int64).reshape(self.shape)[self.key]
        selection = Selection(positions.reshape((1, gy.size)), (1, size), rank=1)
        gx = backend_for(gy).scatter_add(gy.astype(np.float64).reshape((1, gy.size)), selection)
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
    return Index(tuple(items)).apply((x,))[0]
