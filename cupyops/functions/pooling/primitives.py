"""The kernels of pooling. Each takes any number of leading axes."""

from collections.abc import Sequence
from typing import Any

from cupyops.autograd.primitive import Options, Primitive, Pullback, Pushforward, Results, Shaped
from cupyops.autograd.selection import Gather, ScatterAdd, Selecting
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


class Pooling(Primitive[Options]):
    """A primitive that treats each plane by itself."""

    per_image = (0,)

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        how: Any = self.options
        return int((how.window if isinstance(how, Average) else how).rank)

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.rank)

    def repeated(self, count: int, *shapes: Any) -> Primitive[Options] | None:
        return self if len(shapes[0]) > self.rank else None


class MaxPool(Pooling[Window | AdaptiveWindow]):
    """Each window's maximum. For a gradient, `MaxPoolArgmax` serves in its place."""

    kernel = "max_pool"
    operands = roles(input=REAL_DATA)

    def results(self, x: Shaped) -> Results:
        return [(pooled_shape(x.shape, self.options), x.dtype)]

    def substitutes(self) -> Sequence[Primitive[Any]]:
        return [MaxPoolArgmax(self.options)]


class MaxPoolArgmax(Pooling[Window | AdaptiveWindow]):
    """Each window's maximum, and its flat index in the plane, or -1 for none."""

    kernel = "max_pool_argmax"
    operands = MaxPool.operands
    result_count = 2
    kept_results = (1,)

    def results(self, x: Shaped) -> Results:
        shape = pooled_shape(x.shape, self.options)
        # The vector loops keep an index in a lane like its value's.
        narrow = working_dtype(x.dtype) is FLOAT32
        return [(shape, x.dtype), (shape, index_dtype(self.options.input) if narrow else INT64)]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        scatter = ScatterAdd(self._selection(at.operands[0]))
        return at.apply(scatter, at.upstream[0], at.kept_results[0], None)

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        gather = Gather(self._selection(at.operands[0]))
        return *at.apply(gather, at.tangents[0], at.results[1], None), None

    def _selection(self, x: Shaped) -> Selection:
        return Selection(tuple(x.shape), self.options.rank, self.options)


class MaxPoolIndices(MaxPoolArgmax):
    """The same with int64 indices, which is how users get them."""

    def results(self, x: Shaped) -> Results:
        values, (shape, _) = super().results(x)
        return [values, (shape, INT64)]


class AvgPool(Pooling[Average]):
    """Each window's average."""

    kernel = "avg_pool"
    operands = roles(input=DATA)
    is_linear = True

    def results(self, x: Shaped) -> Results:
        return [(pooled_shape(x.shape, self.options.window), x.dtype)]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(AvgPoolTranspose(self.options), at.upstream[0])


class AvgPoolTranspose(Pooling[Average]):
    """The transpose of `AvgPool`, which spreads each element over its window."""

    kernel = "avg_pool_transpose"
    operands = AvgPool.operands
    is_linear = True

    def results(self, gy: Shaped) -> Results:
        window = self.options.window
        return [(gy.shape[: -window.rank] + input_shape(window), gy.dtype)]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(AvgPool(self.options), at.upstream[0])


class Unpool(Selecting):
    """Zeros, with the input's elements written to the selected ones. The last writer wins."""

    kernel = "unpool"
    operands = roles(input=REAL_DATA, indices=INDICES)

    def results(self, x: Shaped, indices: Shaped) -> Results:
        return [(self.options.source, x.dtype)]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        """Give an overwritten value no gradient."""
        (winners,) = at.apply(LastWriters(self.options), at.operands[1])
        return at.apply(Gather(self.options), at.upstream[0], winners, None)


class LastWriters(Selecting):
    """A copy of the indices, with -1 for each that loses in `Unpool` or is out of range."""

    kernel = "last_writers"
    operands = roles(indices=INDICES)
    per_image = (0,)

    def results(self, indices: Shaped) -> Results:
        return [(indices.shape, INT64)]
