"""Arrays without their data, on which a call is planned."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.dtypes import DType
from cupyops.core.geometry import Shape


class Flags(NamedTuple):
    """The one flag of an array that plans depend on."""

    c_contiguous: bool


class Step(NamedTuple):
    """A call of `function` on a tuple of `arguments`, with arrays in place of their outlines."""

    function: Callable[[tuple[Any, ...]], object]
    arguments: tuple[Any, ...]


class Draft(NamedTuple):
    """The work that has been planned so far, and the GPU that it is for."""

    device: int
    steps: list[Step]


class Outline:
    """All of an array that a plan may depend on, and the way to get the array when the plan runs.

    That is ``derive(source)``, unless it is one of the call's own. An outline can be viewed as an
    array can, but has no values, so no work on it can go unrecorded. `address` is right only
    modulo the alignment that plans tell apart.
    """

    def __init__(
        self,
        draft: Draft,
        shape: Shape,
        dtype: Any,
        strides: Shape | None = None,
        address: int = 0,
        source: Any = None,
        derive: Callable[[Any], Any] | None = None,
    ) -> None:
        self.draft, self.shape, self.address = draft, shape, address
        self.source, self.derive = source, derive
        self.dtype: DType = np.dtype(dtype)
        self.size: int = math.prod(shape)
        self.itemsize: int = self.dtype.itemsize
        self.ndim = len(shape)
        dense = _dense_strides(shape, self.itemsize)
        self.strides = dense if strides is None else strides
        axes = zip(shape, self.strides, dense, strict=True)
        self.flags = Flags(not self.size or all(n == 1 or a == b for n, a, b in axes))

    @property
    def T(self) -> "Outline":
        """A view with the axes reversed."""
        return self.transpose(*reversed(range(self.ndim)))

    def transpose(self, *axes: Any) -> "Outline":
        """Reorder the axes."""
        order = axes[0] if axes and isinstance(axes[0], tuple) else axes
        shape, strides = (tuple(values[i] for i in order) for values in (self.shape, self.strides))
        return self._view(operator.methodcaller("transpose", order), shape, strides)

    def swapaxes(self, first: int, second: int) -> "Outline":
        """Exchange two axes."""
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(*order)

    def reshape(self, *sizes: Any) -> "Outline":
        """View a C-ordered array in another shape. Any other might need a copy, and is refused."""
        shape = sizes[0] if sizes and isinstance(sizes[0], tuple) else sizes
        shape = tuple(self.size // -math.prod(shape) if n == -1 else n for n in shape)
        if not self.flags.c_contiguous or math.prod(shape) != self.size:
            raise ValueError(f"cannot view {self} in shape {shape}")
        return self._view(operator.methodcaller("reshape", shape), shape, None)

    def split(self, parts: int) -> "Outline":
        """View the last axis as two, of which the first has `parts` elements."""
        length, stride = self.shape[-1] // parts, self.strides[-1]
        shape = (*self.shape[:-1], parts, length)
        strides = (*self.strides[:-1], length * stride, stride)
        return self._view(operator.methodcaller("reshape", shape), shape, strides)

    def view(self, dtype: Any) -> "Outline":
        """Read the elements as another dtype of their width."""
        if np.dtype(dtype).itemsize != self.itemsize:
            raise ValueError(f"cannot view {self} as {dtype}")
        derive = operator.methodcaller("view", dtype)
        return Outline(self.draft, self.shape, dtype, self.strides, self.address, self, derive)

    def __getitem__(self, key: Any) -> "Outline":
        """Index with integers, slices, None and an ellipsis."""
        parts = list(key) if isinstance(key, tuple) else [key]
        skipped = self.ndim - sum(part is not None and part is not ... for part in parts)
        at = parts.index(...) if ... in parts else len(parts)
        parts[at : at + 1] = [slice(None)] * skipped
        axes, shape, strides, offset = zip(self.shape, self.strides, strict=True), [], [], 0
        for part in parts:
            size, stride = (1, 0) if part is None else next(axes)
            taken = range(size)[slice(None) if part is None else part]
            if isinstance(taken, range):
                shape.append(len(taken))
                strides.append(stride * taken.step)
            offset += stride * (taken.start if isinstance(taken, range) else taken)
        return self._view(operator.itemgetter(key), tuple(shape), tuple(strides), offset)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Outline(shape={self.shape}, dtype={self.dtype}, strides={self.strides})"

    def base(self) -> "Outline":
        """Give the argument or temporary array that this one views, or else this one."""
        return self.source.base() if isinstance(self.source, Outline) else self

    def whole(self) -> "Outline":
        """Give the array of which this one only rearranges the elements, or else this one.

        A kernel gets nothing but an address, so it can be given that, and no view need be made.
        """
        base = self.source
        if not isinstance(base, Outline):
            return self
        same = (base.size, base.dtype, base.address) == (self.size, self.dtype, self.address)
        return base.whole() if same else self

    def _view(
        self, derive: Callable[[Any], Any], shape: Shape, strides: Shape | None, offset: int = 0
    ) -> "Outline":
        return Outline(self.draft, shape, self.dtype, strides, self.address + offset, self, derive)


def _dense_strides(shape: Shape, itemsize: int) -> Shape:
    strides = []
    for size in reversed(shape):
        strides.append(itemsize)
        itemsize *= size
    return tuple(reversed(strides))
