"""The two kernels that give `grid_sample` and deformable attention derivatives of every order.

With positions p and weights m, let ``L_a(gy, x, p, m) = sum(gy * m * d_a sample(x, p))``, where
``d_a`` differentiates ``a[i]`` times in coordinate `i`. `Sample` is the gradient of ``L_a`` in gy,
and `SampleGrads` its gradient in the other three. The derivatives of each are again such
gradients, so the two serve all orders.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from cupyops.autograd.primitive import Primitive, Pullback, Pushforward, Result, Results, Shaped
from cupyops.core.arrays import Array
from cupyops.core.geometry import Shape
from cupyops.core.layouts import Order, formatted
from cupyops.core.roles import DATA, REAL_DATA, Role, roles
from cupyops.core.sampling import Sampling
from cupyops.functions.terms import (
    replaced,
    tangent_through_gradients,
    tangents_of_gradients,
    totals,
)

X, POSITIONS, WEIGHTS = SAMPLED = range(3)
GY = 3
WIDE_DATA = Role("computed", wide=True)
_WEIGHTS = WIDE_DATA._replace(optional=True)


class Sample(Primitive[Sampling]):
    """Weighted samples, in one of two forms. `weights` lacks the last axis of `positions`.

    An input ``(N, C, *size)`` at positions ``(N, *output, rank)`` gives ``(N, C, *output)``. It may
    hold integers or bools if the sampling is nearest and there are no weights. The positions then
    have any float dtype, and NaN gives 0.

    With `attention`, an input ``(N, pixels of all levels, heads, C)`` at positions
    ``(N, Q, heads, levels, points, rank)`` gives ``(N, Q, heads * C)``, summed over levels and
    points. That form is linear over zeros, and has weights.
    """

    kernel = "sample"
    operands = roles(input=REAL_DATA, positions=WIDE_DATA, weights=_WEIGHTS)
    per_image = tuple(SAMPLED)

    def results(self, x: Shaped, positions: Shaped, weights: Any) -> Results:
        return [(self.options.result_shape(x.shape, positions.shape), x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return _map_order(self.options, shape)

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return SAMPLED

    def derivative(self, at: Pullback) -> Sequence[Any]:
        node = SampleGrads(self.options._replace(wanted=frozenset(at.wanted)))
        gradients = at.apply(node, *at.operands, *at.upstream)
        return [gradients[index] for index in at.wanted]

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        grads = SampleGrads(self.options)
        return [tangent_through_gradients(grads, at, [*at.operands, *at.results])]


class SampleGrads(Primitive[Sampling]):
    """The wanted gradients of ``sum(upstream * Sample(...))``, each in its operand's dtype.

    That of the positions is zero in a coordinate that is not `sloped`. That of the weights is
    wanted only where there are some. There may be no channels, or no positions.
    """

    kernel = "sample_grads"
    operands = roles(input=DATA, positions=WIDE_DATA, weights=_WEIGHTS, upstream=DATA)
    result_count = len(SAMPLED)
    adds_terms = True
    per_image = (*SAMPLED, GY)

    def results(self, *operands: Shaped) -> Sequence[Result | None]:
        wanted = self.options.wanted
        return [(operands[i].shape, operands[i].dtype) if i in wanted else None for i in SAMPLED]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return _map_order(self.options, shape) if index == X else None

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return (*SAMPLED, GY)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return totals(self._terms(at), at.wanted)

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        return tangents_of_gradients(self, at, GY, self.options.wanted)

    def _terms(self, at: Pullback) -> Iterator[list[Any]]:
        """Give the gradients of one ``L`` per cotangent, and per coordinate for the positions'."""
        how, targets, cotangents = self.options, set(at.wanted), at.upstream
        # L is linear in these, so the cotangent takes the operand's place, and it drops out.
        for index in (X, WEIGHTS):
            if cotangents[index] is not None:
                operands = replaced(at.operands, index, cotangents[index])
                yield _term(at, how, operands, targets - {index})
        if cotangents[POSITIONS] is None:
            return
        # Moving the samples along an axis differentiates them, scaled by how far each one moves.
        weights = at.operands[WEIGHTS]
        for axis in how.sloped:
            step = cotangents[POSITIONS][..., axis]
            operands = replaced(at.operands, WEIGHTS, step if weights is None else weights * step)
            gradients = _term(at, how.differentiated(axis), operands, targets)
            if WEIGHTS in targets:
                gradients[WEIGHTS] = gradients[WEIGHTS] * step
            yield gradients


def _map_order(how: Sampling, shape: Shape) -> Order:
    return None if how.attention else formatted(shape, how.rank)


def _term(at: Pullback, how: Sampling, operands: list[Any], targets: Collection[int]) -> list[Any]:
    """Give the gradients of one ``L`` in its four operands, leaving out those that vanish."""
    wanted = frozenset(i for i in targets if i != GY and (i != POSITIONS or how.sloped))
    gradients: list[Any] = [None] * len(operands)
    if wanted:
        gradients[:GY] = at.apply(SampleGrads(how._replace(wanted=wanted)), *operands)
    if GY in targets:
        gradients[GY:] = at.apply(Sample(how._replace(wanted=frozenset())), *operands[:GY])
    return gradients
