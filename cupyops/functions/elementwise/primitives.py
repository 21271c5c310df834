"""The primitives of the activations and softmax.

Each has one kernel for its value and one for its gradient. The gradient's own derivative is
composed of those two and arithmetic, in a form that cancels in no tail.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from cupyops.autograd import Variable
from cupyops.autograd.primitive import Primitive, Pullback, Pushforward, Results, Shaped
from cupyops.core.activations import Activation, Classes, Kind
from cupyops.core.arrays import Array
from cupyops.core.geometry import Shape
from cupyops.core.layouts import Order, memory_order
from cupyops.core.roles import DATA, roles
from cupyops.functions import terms

_Options = TypeVar("_Options")

_RELUS = {Kind.RELU, Kind.RELU6, Kind.LEAKY_RELU}
_PIECEWISE_LINEAR = {*_RELUS, Kind.IDENTITY, Kind.HARDSIGMOID, Kind.CLAMP}
# The functions that are x * gate(x).
_GATES = {Kind.SILU: Kind.SIGMOID, Kind.GELU: Kind.NORMAL_CDF, Kind.GELU_TANH: Kind.CUBIC_SIGMOID}
# Every gate's slope is zero by here. Bounding x keeps the factor that multiplies it finite.
_BOUNDED = Activation(Kind.CLAMP, 1000.0)
# GELU's approximation is x * sigmoid(_LINEAR * x + _CUBED * x**3).
_LINEAR, _CUBED = 1.5957691216057308, 0.07135481627260025
# A probability that is safely over a half, so that at most one class of a line exceeds it.
_DOMINANT = 0.625


class _LikeFirstOperand(Primitive[_Options]):
    """A primitive whose result has its first operand's shape, dtype and order in memory."""

    def results(self, first: Shaped, *others: Shaped) -> Results:
        return [(first.shape, first.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return memory_order(operands[0])


class Activate(_LikeFirstOperand[Activation]):
    """A function of each element."""

    kernel = "activate"
    operands = roles(input=DATA)
    per_image = (0,)

    def __init__(self, options: Activation) -> None:
        self.options = options
        # The next layer will keep the result anyway, so it is preferred where it tells the slope.
        if options.kind in _RELUS and options.parameter >= 0:
            self.kept_results = (0,)

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return () if self.kept_results else (0,)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        (kept,) = at.kept_results or at.operands
        return at.apply(ActivationGrad(self.options), kept, at.upstream[0])

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        return at.apply(ActivationGrad(self.options), at.operands[0], at.tangents[0])


class ActivationGrad(_LikeFirstOperand[Activation]):
    """The upstream gradient times the function's slope at the input.

    Where the function is flat, it is zero even if that gradient is not finite. Where the input is
    NaN, so is this. For ReLU, ReLU6 and a leaky ReLU whose slope is not negative, the function's
    output serves as well as its input.
    """

    kernel = "activation_grad"
    operands = roles(input=DATA, upstream=DATA)
    per_image = (0, 1)

    @property
    def adds_terms(self) -> bool:  # type: ignore[override]
        """Whether there is a second derivative, which takes several steps."""
        return self.options.kind not in _PIECEWISE_LINEAR

    def apply(self, inputs: Sequence[Variable | Array]) -> tuple[Variable, ...]:
        """Keep an input with no second derivative out of the graph, or work would lead to it."""
        x, upstream = inputs
        constant = isinstance(x, Variable) and not self.adds_terms
        return super().apply((x.array if constant else x, upstream))

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return (0, 1) if 0 in wanted and self.adds_terms else (0,)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        (x, gy), (ggx,) = at.operands, at.upstream
        gradients = {}
        if 1 in at.wanted:
            (gradients[1],) = at.apply(ActivationGrad(self.options), x, ggx)
        if 0 in at.wanted and self.adds_terms:
            gradients[0] = gy * _times_second_derivative(at, self.options, x, ggx)
        return [gradients.get(index) for index in at.wanted]

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        return terms.tangents_of_gradients(self, at, 1, (0,))


def _times_second_derivative(at: Pullback, activation: Activation, x: Any, factor: Any) -> Any:
    def sloped(kind: Kind, x: Any, factor: Any) -> Any:
        return at.apply(ActivationGrad(activation._replace(kind=kind)), x, factor)[0]

    kind = activation.kind
    if kind == Kind.EXP:
        return sloped(kind, x, factor)
    if kind == Kind.SOFTPLUS:
        return sloped(Kind.SIGMOID, x, factor)
    if kind == Kind.HARDSWISH:
        return sloped(Kind.HARDSIGMOID, x, 2 * factor)
    if kind == Kind.ELU:
        return sloped(kind, x, sloped(Kind.RELU, -x, factor))
    (bounded,) = (x,) if kind in (Kind.SIGMOID, Kind.TANH) else at.apply(Activate(_BOUNDED), x)
    if gate := _GATES.get(kind):
        return sloped(gate, x, factor) * (2 - bounded * _flattening(at, gate, bounded))
    return sloped(kind, x, factor) * -_flattening(at, kind, bounded)


def _flattening(at: Pullback, kind: Kind, x: Any) -> Any:
    """Give minus the second derivative of an S-shaped function, over its first."""

    def tanh(x: Any) -> Any:
        return at.apply(Activate(Activation(Kind.TANH)), x)[0]

    if kind == Kind.SIGMOID:
        return tanh(x * 0.5)
    if kind == Kind.TANH:
        return 2 * tanh(x)
    if kind == Kind.NORMAL_CDF:
        return x
    square = x * x
    rate = _LINEAR + 3 * _CUBED * square
    return rate * tanh(x * (_LINEAR / 2 + _CUBED / 2 * square)) - 6 * _CUBED * x / rate


class Softmax(_LikeFirstOperand[Classes]):
    """``exp(x) / sum(exp(x))`` along an axis, or its logarithm.

    Logits of +inf share all of a line's probability. A line with a NaN, or of -inf alone, is NaN.
    """

    kernel = "softmax"
    operands = roles(input=DATA)
    kept_results: tuple[int, ...] = (0,)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(SoftmaxGrad(self.options), at.kept_results[0], at.upstream[0])


class NarrowSoftmax(Softmax):
    """`Softmax` of float16, whose result lacks digits that the gradient needs."""

    kept_results = ()
    adds_terms = True

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return (0,)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        (y,) = at.apply(Softmax(self.options), at.operands[0])
        return at.apply(SoftmaxGrad(self.options), y, at.upstream[0])


class SoftmaxGrad(_LikeFirstOperand[Classes]):
    """The logits' gradient, from `Softmax`'s result in float32 or float64, and its gradient `g`.

    With the probabilities `p`, that is ``p * (g - sum(p * g))``, or ``g - p * sum(g)`` for the
    logarithm. Both cancel for a class whose probability is near 1. But each line adds up to zero,
    so a dominant class is given minus the sum of the others instead. Without the logarithm, `g` is
    also measured from that class's.
    """

    kernel = "softmax_grad"
    operands = roles(output=DATA, upstream=DATA)

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return (0, 1)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        """Measure the cotangent from the dominant class's, so that no order cancels either."""
        (y, gy), (ggx,), (axis, logarithm) = at.operands, at.upstream, self.options
        (p,) = at.apply(Activate(Activation(Kind.EXP)), y) if logarithm else (y,)
        dominant = p > _DOMINANT

        def total(values: Any) -> Any:
            return values.sum(axis, keepdims=True)

        def from_dominant(values: Any) -> Any:
            return (values - total(values * dominant)) * ~dominant

        relative = from_dominant(ggx)
        weighted = relative * p

        def gradient(index: int) -> Any:
            if logarithm:
                return relative - total(weighted) if index else weighted * -total(gy)
            if index:
                return at.apply(SoftmaxGrad(self.options), y, ggx)[0]
            g = from_dominant(gy)
            return relative * (g - total(g * p)) - g * total(weighted)

        return [gradient(index) for index in at.wanted]
