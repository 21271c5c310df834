"""Indexing, and its transpose."""

import operator
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from cupyops.autograd import routines
from cupyops.autograd.node import FunctionNode, Gradients, call
from cupyops.autograd.scattering import Key, add_at
from cupyops.autograd.shapes import cast, is_narrow, quietly
from cupyops.autograd.variable import Variable, unwrap
from cupyops.core.arrays import Array, is_array, namespace, native_dtype, on_device
from cupyops.core.dtypes import FLOAT32
from cupyops.core.geometry import Shape

_BASIC = (int, np.integer, slice, type(None), type(Ellipsis))


class Index(FunctionNode):
    """``x[key]``. The backward pass sends many such gradients through one `IndexTranspose`."""

    def __init__(self, key: Key) -> None:
        self.key = key

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Give a view for slices and a copy for arrays, as NumPy does."""
        return (inputs[0][self.key],)


class IndexTranspose(FunctionNode):
    """Zeros of a given shape, with each input added at its key."""

    def __init__(self, keys: Sequence[Key], shape: Shape) -> None:
        self.keys, self.shape = keys, shape

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Leave a sum of several float16 inputs unrounded, since more may join it."""
        first = inputs[0]
        dtype = FLOAT32 if len(inputs) > 1 and is_narrow(first) else native_dtype(first)
        is_slice = first.ndim == len(self.shape) and not any(map(is_array, self.keys[0]))
        order = routines.leading_order([first]) if is_slice else None
        gx = routines.zeros(first, self.shape, dtype, order)
        for number, (key, gy) in enumerate(zip(self.keys, inputs, strict=True)):
            add_at(gx, key, gy, is_zero=number == 0)
        return (gx,)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Index again."""
        return [cast(call(Index(self.keys[i]), gys[0]), self._records[i].dtype) for i in targets]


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
