"""The three partial derivatives of ``sum(gy * conv(x, w))``. Each one's own are the other two."""

from collections.abc import Iterable, Sequence
from typing import Any

from cupyops.autograd.primitive import Options, Primitive, Pullback, Pushforward, Results, Shaped
from cupyops.core.activations import IDENTITY, Activation
from cupyops.core.arrays import Array
from cupyops.core.geometry import Convolution, Shape, input_shape, kernel_shape, output_shape
from cupyops.core.layouts import Order, formatted
from cupyops.core.roles import DATA, OPTIONAL_DATA, roles
from cupyops.functions.convolution.epilogue import before_activation, has_slope_in_result
from cupyops.functions.elementwise.primitives import Activate, ActivationGrad
from cupyops.functions.terms import replaced, total

BIAS, RESIDUAL = 2, 3


class Bilinear(Primitive[Options]):
    """``activation(product + bias + residual)``, where the product is of the first two operands.

    The sum is rounded once.
    """

    operands = roles(input=DATA, weight=DATA, bias=OPTIONAL_DATA, residual=OPTIONAL_DATA)

    @property
    def activation(self) -> Activation:
        """The activation that the options hold."""
        raise NotImplementedError

    @property
    def plain(self) -> Options:
        """The options without their activation."""
        raise NotImplementedError

    @property
    def kept_results(self) -> tuple[int, ...]:  # type: ignore[override]
        return () if self.activation == IDENTITY else (0,)

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return [1 - index for index in wanted if index < BIAS]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        gy = before_activation(self.activation, at)

        def gradient(index: int) -> Any:
            if index < BIAS:
                return at.apply(*self.partial(index, gy, at.operands[1 - index]))[0]
            return bias_gradient(gy) if index == BIAS else gy

        return [gradient(index) for index in at.wanted]

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        product, moves = type(self)(self.plain), at.tangents
        factors, no_addends = at.operands[:BIAS], [None] * len(moves[BIAS:])
        terms = [
            at.apply(product, *replaced(factors, index, move), *no_addends)[0]
            for index, move in enumerate(moves[:BIAS])
            if move is not None
        ]
        if no_addends:
            terms += [bias_tangent(moves[BIAS], at.results[0]), moves[RESIDUAL]]
        if self.activation == IDENTITY:
            return [total(terms)]
        return at.apply(ActivationGrad(self.activation), at.results[0], total(terms))

    def substitutes(self) -> Sequence[Primitive[Any]]:
        if has_slope_in_result(self.activation):
            return ()
        return type(self)(self.plain), Activate(self.activation)

    def partial(self, index: int, upstream: Any, other: Any, /) -> tuple[Any, ...]:
        """Give the primitive for one factor's gradient, and its operands."""
        raise NotImplementedError


class Windowed(Bilinear[Convolution]):
    """A product through a window."""

    @property
    def activation(self) -> Activation:
        return self.options.activation

    @property
    def plain(self) -> Convolution:
        return Convolution(self.options.window, self.options.groups)


class Layer(Windowed):
    """A product that gives feature maps."""

    per_image = (0, RESIDUAL)

    @staticmethod
    def item_shape(convolution: Convolution, weight: Shape) -> Shape:
        """Give the shape of one image's result."""
        raise NotImplementedError

    def results(self, x: Shaped, w: Shaped, *_: Shaped | None) -> Results:
        return [((x.shape[0], *self.item_shape(self.options, w.shape)), x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.window.rank)


class Conv(Layer):
    """(N, C, *input) correlated with (M, C / groups, *kernel). The bias has shape (M,)."""

    kernel = "conv"

    @staticmethod
    def item_shape(convolution: Convolution, weight: Shape) -> Shape:
        return (weight[0], *output_shape(convolution.window))

    def partial(self, index: int, gy: Any, other: Any) -> tuple[Any, ...]:
        if index == 0:
            return ConvInputGrad(self.plain), gy, other, None, None
        return ConvWeightGrad(self.plain), other, gy


class ConvInputGrad(Layer):
    """The transpose of `Conv` in its input: transposed convolution. The bias has shape (C,)."""

    kernel = "conv_input_grad"

    @staticmethod
    def item_shape(convolution: Convolution, weight: Shape) -> Shape:
        return (convolution.groups * weight[1], *input_shape(convolution.window))

    def partial(self, index: int, x: Any, other: Any) -> tuple[Any, ...]:
        if index == 0:
            return Conv(self.plain), x, other, None, None
        return ConvWeightGrad(self.plain), x, other


class ConvWeightGrad(Windowed):
    """The transpose of `Conv` in its weight: a plain sum over the batch and the positions."""

    kernel = "conv_weight_grad"
    operands = roles(input=DATA, upstream=DATA)

    def results(self, x: Shaped, gy: Shaped) -> Results:
        window, groups, _ = self.options
        return [((gy.shape[1], x.shape[1] // groups, *kernel_shape(window)), x.dtype)]

    def partial(self, index: int, w: Any, other: Any) -> tuple[Any, ...]:
        return (ConvInputGrad if index == 0 else Conv)(self.options), other, w, None, None


class Linear(Bilinear[Activation]):
    """(R, C) times the transpose of (M, C). The bias has shape (M,)."""

    kernel = "linear"

    @property
    def activation(self) -> Activation:
        return self.options

    @property
    def plain(self) -> Activation:
        return IDENTITY

    def results(self, x: Shaped, w: Shaped, *_: Shaped | None) -> Results:
        return [((x.shape[0], w.shape[0]), x.dtype)]

    def partial(self, index: int, gy: Any, other: Any) -> tuple[Any, ...]:
        if index == 0:
            return Linear(IDENTITY), gy, other.T, None, None
        return LinearWeightGrad(IDENTITY), gy.T, other.T


class LinearWeightGrad(Linear):
    """The same product where it sums over a batch, and so has few results with many terms each."""

    kernel = "linear_weight_grad"
    operands = roles(upstream=DATA, input=DATA)


def bias_gradient(gy: Any) -> Any:
    """Sum over every axis but the channels."""
    return gy.sum((0, *range(2, gy.ndim)))


def bias_tangent(move: Any, y: Any) -> Any:
    """Spread one value for each channel over a result's shape. None stays None."""
    return None if move is None else move.reshape(-1, *[1] * (y.ndim - 2)).expand(y.shape)
