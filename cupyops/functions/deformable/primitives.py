"""The two kernels that give deformable convolution derivatives of every order.

With offsets p and mask m, let ``L_a(gy, x, p, m, w) = sum(gy * w * m * d_a sample(x, p))``, where
``d_a`` differentiates once along each axis in the set `a`. `DeformConv` is the gradient of ``L_a``
in gy, and `DeformConvGrads` its gradient in the other four. The derivatives of each are again
such gradients, so the two serve all orders.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from cupyops.autograd.primitive import Primitive, Pullback, Pushforward, Result, Results, Shaped
from cupyops.core.arrays import Array
from cupyops.core.geometry import Average, Deformation, Shape, Window, adaptive_window, output_shape
from cupyops.core.layouts import Order, formatted
from cupyops.core.roles import DATA, OPTIONAL_DATA, roles
from cupyops.functions.convolution.primitives import bias_gradient, bias_tangent
from cupyops.functions.pooling.primitives import AvgPool
from cupyops.functions.terms import (
    replaced,
    tangent_through_gradients,
    tangents_of_gradients,
    total,
    totals,
)

# Both take (x, offset, mask, w) first. The fifth operand is the bias of one, and gy of the other.
X, OFFSET, MASK, WEIGHT = SAMPLED = range(4)
BIAS = GY = 4


class DeformConv(Primitive[Deformation]):
    """Deformable convolution. The numbers of groups and of offset groups follow from the shapes."""

    kernel = "deform_conv"
    operands = roles(input=DATA, offset=DATA, mask=OPTIONAL_DATA, weight=DATA, bias=OPTIONAL_DATA)
    per_image = (X, OFFSET, MASK)

    def results(self, x: Shaped, offset: Shaped, mask: Any, w: Shaped, bias: Any) -> Results:
        return [((x.shape[0], w.shape[0], *output_shape(self.options.window)), x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.window.rank)

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return () if wanted == (BIAS,) else SAMPLED

    def derivative(self, at: Pullback) -> Sequence[Any]:
        (gy,) = at.upstream
        gradients = _gradients(at, self.options, [*at.operands[:BIAS], gy], at.wanted)
        return [bias_gradient(gy) if index == BIAS else gradients[index] for index in at.wanted]

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        (y,), grads = at.results, DeformConvGrads(self.options)
        moved = tangent_through_gradients(grads, at, [*at.operands[:GY], y])
        return [total([moved, bias_tangent(at.tangents[BIAS], y)])]


class DeformConvGrads(Primitive[Deformation]):
    """The wanted gradients of ``sum(upstream * DeformConv(...))`` in the first four operands.

    The offset's is zero along a differentiated axis. The mask's is wanted only with a mask.
    """

    kernel = "deform_conv_grads"
    operands = roles(input=DATA, offset=DATA, mask=OPTIONAL_DATA, weight=DATA, upstream=DATA)
    result_count = len(SAMPLED)
    adds_terms = True
    per_image = (X, OFFSET, MASK, GY)

    def results(self, *operands: Shaped) -> Sequence[Result | None]:
        wanted, dtype = self.options.wanted, operands[X].dtype
        return [(operands[index].shape, dtype) if index in wanted else None for index in SAMPLED]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return None if index == WEIGHT else formatted(shape, self.options.window.rank)

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return (*SAMPLED, GY)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return totals(self._terms(at), at.wanted)

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        return tangents_of_gradients(self, at, GY, self.options.wanted)

    def repeated(self, count: int, *shapes: Any) -> Primitive[Deformation] | None:
        return None if WEIGHT in self.options.wanted else self

    def _terms(self, at: Pullback) -> Iterator[list[Any]]:
        """Give the gradients of one ``L`` per cotangent, and per axis for the offset's."""
        (window, axes, _), targets, cotangents = self.options, set(at.wanted), at.upstream
        # L is linear in these, so the cotangent takes the operand's place, and it drops out.
        for index in (X, MASK, WEIGHT):
            if cotangents[index] is not None:
                operands = replaced(at.operands, index, cotangents[index])
                yield _term(at, Deformation(window, axes), operands, targets - {index})
        if cotangents[OFFSET] is None:
            return
        # Moving the samples along an axis differentiates them, scaled by how far each one moves.
        mask, rank = at.operands[MASK], window.rank
        for axis in sorted(set(range(rank)) - axes):
            step = cotangents[OFFSET][:, axis::rank]
            operands = replaced(at.operands, MASK, step if mask is None else mask * step)
            gradients = _term(at, Deformation(window, axes | {axis}), operands, targets)
            if MASK in targets:
                gradients[MASK] = gradients[MASK] * _in_format(at, window, step)
            yield gradients


def _in_format(at: Pullback, window: Window, values: Any) -> Any:
    """Copy an output-sized map to the memory format, so that a product with it has that order."""
    size = output_shape(window)
    return at.apply(AvgPool(Average(adaptive_window(size, size))), values)[0]


def _term(at: Pullback, how: Deformation, operands: list[Any], targets: set[int]) -> list[Any]:
    """Give the gradients of one ``L`` in its five operands."""
    gradients = _gradients(at, how, operands, targets)
    if GY not in targets:
        return [*gradients, None]
    return [*gradients, *at.apply(DeformConv(how), *operands[:GY], None)]


def _gradients(
    at: Pullback, how: Deformation, operands: list[Any], targets: Collection[int]
) -> tuple[Any, ...]:
    """Apply `DeformConvGrads`, unless all that is wanted of it is zero."""
    wanted = frozenset(targets).intersection(SAMPLED)
    if len(how.axes) == how.window.rank:  # Sampling is linear along each axis, so no slope is left.
        wanted -= {OFFSET}
    if not wanted:
        return (None,) * len(SAMPLED)
    return at.apply(DeformConvGrads(Deformation(how.window, how.axes, wanted)), *operands)
