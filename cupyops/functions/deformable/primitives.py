"""The two nodes that give deformable convolution derivatives of every order.

With offsets p and mask m, let ``L_a(gy, x, p, m, w) = sum(gy * w * m * d_a sample(x, p))``, where
``d_a`` differentiates once along each axis in the set `a`. `DeformConv` is the gradient of ``L_a``
in gy, and `DeformConvGrads` its gradient in the other four. The derivatives of each are again
such gradients, so two kernels serve all orders.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from cupyops.autograd import FunctionNode, Gradients, Variable, call, call_all
from cupyops.autograd.shapes import cast, widened
from cupyops.backends import backend_for
from cupyops.core.arrays import Array
from cupyops.core.geometry import Window
from cupyops.functions.convolution.primitives import bias_gradient

# Both nodes take (x, offset, mask, w) first. The fifth input is the bias of one, gy of the other.
X, OFFSET, MASK, WEIGHT = SAMPLED = range(4)
BIAS = GY = 4


class DeformConv(FunctionNode):
    """``(x, offset, mask, w, bias)`` to ``y``, with the samples differentiated along `axes`."""

    def __init__(self, window: Window, axes: frozenset[int]) -> None:
        self.window, self.axes = window, axes

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep the operands, unless only the bias needs a gradient."""
        if any(map(self.needs_grad, SAMPLED)):
            self.retain_inputs(SAMPLED)
        x, offset, mask, w, bias = inputs
        return (backend_for(x).deform_conv(x, offset, mask, w, bias, self.window, self.axes),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Find all the wanted gradients in one pass."""
        operands = [self.retained_input(index) for index in SAMPLED]
        gradients = _gradients(self.window, self.axes, [*operands, gys[0]], targets)
        return [*gradients, bias_gradient(gys[0]) if BIAS in targets else None]


class DeformConvGrads(FunctionNode):
    """``(x, offset, mask, w, gy)`` to the gradients in the first four, or None if not `wanted`."""

    def __init__(self, window: Window, axes: frozenset[int], wanted: Collection[int]) -> None:
        self.window, self.axes = window, axes
        self.wanted = X in wanted, OFFSET in wanted, MASK in wanted, WEIGHT in wanted

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep every operand."""
        self.retain_inputs((*SAMPLED, GY))
        x, offset, mask, w, gy = inputs
        return backend_for(x).deform_conv_grads(
            gy, x, offset, mask, w, self.window, self.axes, self.wanted
        )

    def backward(self, targets: tuple[int, ...], cotangents: tuple[Any, ...]) -> Gradients:
        """Add up the gradients of one ``L`` per cotangent, and per axis for the offset's."""
        totals: list[Variable | None] = [None] * len(self.inputs)
        for gradients in self._terms(set(targets), cotangents):
            for index, (total, gradient) in enumerate(zip(totals, gradients, strict=True)):
                if gradient is not None:
                    totals[index] = gradient if total is None else total + gradient
        dtype = self.inputs[X].dtype
        return [None if total is None else cast(total, dtype) for total in totals]

    def _terms(self, targets: set[int], cotangents: Sequence[Any]) -> Iterator[list[Any]]:
        operands, cotangents = _widened(self.get_retained_inputs()), _widened(cotangents)
        # L is linear in these, so the cotangent takes the operand's place, and it drops out.
        for index in (X, MASK, WEIGHT):
            if cotangents[index] is not None:
                replaced = _replace(operands, index, cotangents[index])
                yield self._term(self.axes, replaced, targets - {index})
        if cotangents[OFFSET] is None:
            return
        # Moving the samples along an axis differentiates them, scaled by how far each one moves.
        mask, rank = operands[MASK], self.window.rank
        for axis in sorted(set(range(rank)) - self.axes):
            step = cotangents[OFFSET][:, axis::rank]
            replaced = _replace(operands, MASK, step if mask is None else mask * step)
            gradients = self._term(self.axes | {axis}, replaced, targets)
            if MASK in targets:
                gradients[MASK] = gradients[MASK] * step
            yield gradients

    def _term(self, axes: frozenset[int], operands: list[Any], targets: set[int]) -> list[Any]:
        """Give the gradients of one ``L`` in its five operands."""
        gradients = _gradients(self.window, axes, operands, targets)
        if GY not in targets:
            return [*gradients, None]
        return [*gradients, call(DeformConv(self.window, axes), *operands[:GY], None)]


def _gradients(
    window: Window, axes: frozenset[int], operands: list[Any], targets: Collection[int]
) -> tuple[Any, ...]:
    """Apply `DeformConvGrads`, unless all that is wanted of it is zero."""
    wanted = set(targets).intersection(SAMPLED)
    if len(axes) == window.rank:  # Sampling is linear along each axis, so no slope is left.
        wanted.discard(OFFSET)
    if not wanted:
        return (None,) * len(SAMPLED)
    return call_all(DeformConvGrads(window, axes, wanted), *operands)


def _widened(values: Sequence[Any]) -> list[Any]:
    return [None if value is None else widened(value) for value in values]


def _replace(operands: list[Any], index: int, value: Variable) -> list[Any]:
    return [*operands[:index], value, *operands[index + 1 :]]
