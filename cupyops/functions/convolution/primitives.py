"""The three partial derivatives of ``sum(gy * conv(x, w))``. Each one's own are the other two."""

from collections.abc import Iterable, Sequence
from typing import Any

from cupyops.autograd.primitive import Primitive, Pullback, Results, Shaped
from cupyops.core.geometry import Convolution, input_shape, kernel_shape, output_shape
from cupyops.core.roles import DATA, OPTIONAL_DATA, roles

BIAS = 2


class Bilinear(Primitive[Convolution]):
    """A product of two operands through a window, perhaps with a bias as the third."""

    def kept_operands(self, wanted: tuple[int, ...]) -> Iterable[int]:
        return [1 - index for index in wanted if index != BIAS]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        (upstream,) = at.upstream
        return [
            bias_gradient(upstream)
            if index == BIAS
            else at.apply(*self.partial(index, upstream, at.operands[1 - index]))[0]
            for index in at.wanted
        ]

    def partial(self, index: int, upstream: Any, other: Any, /) -> tuple[Any, ...]:
        """Give the primitive for one factor's gradient, and its operands."""
        raise NotImplementedError


class Conv(Bilinear):
    """(N, C, *input) correlated with (M, C / groups, *kernel), plus a bias of shape (M,)."""

    kernel = "conv"
    operands = roles(input=DATA, weight=DATA, bias=OPTIONAL_DATA)

    def results(self, x: Shaped, w: Shaped, bias: Shaped | None) -> Results:
        return [((x.shape[0], w.shape[0], *output_shape(self.options.window)), x.dtype)]

    def partial(self, index: int, gy: Any, other: Any) -> tuple[Any, ...]:
        if index == 0:
            return ConvInputGrad(self.options), gy, other, None
        return ConvWeightGrad(self.options), other, gy


class ConvInputGrad(Bilinear):
    """The transpose of `Conv` in its input, plus a bias of shape (C,): transposed convolution."""

    kernel = "conv_input_grad"
    operands = Conv.operands

    def results(self, gy: Shaped, w: Shaped, bias: Shaped | None) -> Results:
        window, groups = self.options
        return [((gy.shape[0], groups * w.shape[1], *input_shape(window)), gy.dtype)]

    def partial(self, index: int, x: Any, other: Any) -> tuple[Any, ...]:
        if index == 0:
            return Conv(self.options), x, other, None
        return ConvWeightGrad(self.options), x, other


class ConvWeightGrad(Bilinear):
    """The transpose of `Conv` in its weight: a sum over the batch and the positions."""

    kernel = "conv_weight_grad"
    operands = roles(input=DATA, upstream=DATA)

    def results(self, x: Shaped, gy: Shaped) -> Results:
        window, groups = self.options
        return [((gy.shape[1], x.shape[1] // groups, *kernel_shape(window)), x.dtype)]

    def partial(self, index: int, w: Any, other: Any) -> tuple[Any, ...]:
        return (ConvInputGrad if index == 0 else Conv)(self.options), other, w, None


def bias_gradient(gy: Any) -> Any:
    """Sum over every axis but the channels."""
    return gy.sum((0, *range(2, gy.ndim)))
