"""The kernels of pooling. Each takes any number of leading axes."""

from collections.abc import Sequence
from typing import Any

from cupyops.autograd.primitive import Primitive, Pullback, Results, Shaped
from cupyops.autograd.selection import Gather, ScatterAdd
from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOAT32, INT64, index_dtype, working_dtype
from cupyops.core.geometry import (
    AdaptiveWindow,
    Average,
    Selection,
    Shape,
    Window,
    input_shape,
    pooled_shape,
)
from cupyops.core.layouts import Order, formatted
from cupyops.core.roles import DATA, INDICES, REAL_DATA, roles


class MaxPool(Primitive[Window | AdaptiveWindow]):
    """Each window's maximum. For a gradient, `MaxPoolArgmax` serves in its place."""

    kernel = "max_pool"
    operands = roles(input=REAL_DATA)

    def results(self, x: Shaped) -> Results:
        return [(pooled_shape(x.shape, self.options), x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)


class MaxPoolArgmax(Primitive[Window | AdaptiveWindow]):
    """Each window's maximum, and its flat index in the plane, or -1 for none."""

    kernel = "max_pool_argmax"
    operands = MaxPool.operands
    kept_results = (1,)

    def results(self, x: Shaped) -> Results:
        shape = pooled_shape(x.shape, self.options)
        # The vector loops keep an index in a lane like its value's.
        narrow = working_dtype(x.dtype) is FLOAT32
        return [(shape, x.dtype), (shape, index_dtype(self.options.input) if narrow else INT64)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        selection = Selection(at.operands[0].shape, self.options.rank, self.options)
        return at.apply(ScatterAdd(selection), at.upstream[0], at.kept_results[0], None)


class AvgPool(Primitive[Average]):
    """Each window's average."""

    kernel = "avg_pool"
    operands = roles(input=DATA)

    def results(self, x: Shaped) -> Results:
        return [(pooled_shape(x.shape, self.options.window), x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.window.rank)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(AvgPoolTranspose(self.options), at.upstream[0])


class AvgPoolTranspose(Primitive[Average]):
    """The transpose of `AvgPool`, which spreads each element over its window."""

    kernel = "avg_pool_transpose"
    operands = AvgPool.operands

    def results(self, gy: Shaped) -> Results:
        window = self.options.window
        return [(gy.shape[: -window.rank] + input_shape(window), gy.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.window.rank)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(AvgPool(self.options), at.upstream[0])


class Unpool(Primitive[Selection]):
    """Zeros, with the input's elements written to the selected ones. The last writer wins.

    An overwritten value has no gradient, so for one the indices must be those of `LastWriters`.
    """

    kernel = "unpool"
    operands = roles(input=REAL_DATA, indices=INDICES)

    def results(self, x: Shaped, indices: Shaped) -> Results:
        return [(self.options.source, x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(Gather(self.options), at.upstream[0], at.operands[1], None)


class LastWriters(Primitive[Selection]):
    """A copy of the indices, with -1 for each that loses in `Unpool` or is out of range."""

    kernel = "last_writers"
    operands = roles(indices=INDICES)

    def results(self, indices: Shaped) -> Results:
        return [(indices.shape, INT64)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)
