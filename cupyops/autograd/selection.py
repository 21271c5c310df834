"""Gathering and scattering through fixed indices: each is the other's derivative.

They differentiate everything that picks elements: max pooling, unpooling, `roi_pool` and indexing.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from cupyops.autograd.primitive import Primitive, Pullback, Results, Shaped
from cupyops.core.arrays import Array
from cupyops.core.geometry import Selection, Shape
from cupyops.core.layouts import Order, formatted
from cupyops.core.roles import BOXES, DATA, INDICES, roles


class Selecting(Primitive[Selection]):
    """A primitive that moves elements between an array and the places that indices name."""

    is_linear = True
    per_image: ClassVar[tuple[int, ...]] = (0, 1)

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)

    def repeated(self, count: int, *shapes: Any) -> Primitive[Selection] | None:
        (batch, *item), rank, window = self.options
        has_boxes = any(shape is not None for shape in shapes[2:])
        if has_boxes or len(item) < rank:
            return None
        return type(self)(Selection((count * batch, *item), rank, window)).checked(self.check)


class Gather(Selecting):
    """The selected elements, or zero where none is selected."""

    kernel = "gather"
    operands = roles(input=DATA, indices=INDICES, boxes=BOXES._replace(optional=True))

    def results(self, x: Shaped, indices: Shaped, boxes: Shaped | None) -> Results:
        return [(indices.shape, x.dtype)]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(ScatterAdd(self.options), at.upstream[0], *at.operands[1:])


class ScatterAdd(Selecting):
    """Zeros, with each of the input's elements added to the selected one."""

    kernel = "scatter_add"
    operands = Gather.operands

    def results(self, gy: Shaped, indices: Shaped, boxes: Shaped | None) -> Results:
        return [(self.options.source, gy.dtype)]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(Gather(self.options), at.upstream[0], *at.operands[1:])
