"""Gathering and scattering through fixed indices: each is the other's derivative.

They differentiate everything that picks elements: max pooling, unpooling, `roi_pool` and indexing.
"""

from collections.abc import Sequence
from typing import Any

from cupyops.autograd.primitive import Primitive, Pullback, Results, Shaped
from cupyops.core.arrays import Array
from cupyops.core.geometry import Selection, Shape
from cupyops.core.layouts import Order, formatted
from cupyops.core.roles import BOXES, DATA, INDICES, roles


class Gather(Primitive[Selection]):
    """The selected elements, or zero where none is selected."""

    kernel = "gather"
    operands = roles(input=DATA, indices=INDICES, boxes=BOXES._replace(optional=True))

    def results(self, x: Shaped, indices: Shaped, boxes: Shaped | None) -> Results:
        return [(indices.shape, x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(ScatterAdd(self.options), at.upstream[0], *at.operands[1:])


class ScatterAdd(Primitive[Selection]):
    """Zeros, with each of the input's elements added to the selected one."""

    kernel = "scatter_add"
    operands = Gather.operands

    def results(self, gy: Shaped, indices: Shaped, boxes: Shaped | None) -> Results:
        return [(self.options.source, gy.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(Gather(self.options), at.upstream[0], *at.operands[1:])
