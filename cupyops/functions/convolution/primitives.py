"""The three partial derivatives of ``sum(gy * conv(x, w))``. Each one's own are the other two."""

from cupyops.autograd import FunctionNode, Gradients, Variable, call
from cupyops.autograd.arithmetic import retain_factors
from cupyops.backends import backend_for
from cupyops.core.arrays import Array
from cupyops.core.geometry import Window


class Bilinear(FunctionNode):
    """A product of two operands through a window, perhaps with a bias as the third."""

    def __init__(self, window: Window, groups: int) -> None:
        self.window, self.groups = window, groups

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Compute only the gradients that were asked for."""
        return [
            bias_gradient(gys[0])
            if index == 2
            else self.partial(index, gys[0], self.retained_input(1 - index))
            for index in targets
        ]

    def partial(self, index: int, upstream: Variable, other: Variable) -> Variable:
        """Give one factor's gradient, from the other factor."""
        raise NotImplementedError

    def sibling(self, kind: type["Bilinear"], a: Variable, b: Variable) -> Variable:
        """Apply another of the three with the same geometry, and no bias."""
        result: Variable = call(kind(self.window, self.groups), a, b, None)
        return result


class Conv(Bilinear):
    """``(x, w, bias)`` to ``y``."""

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Correlate."""
        retain_factors(self)
        x, w, bias = inputs
        return (backend_for(x).conv(x, w, bias, self.window, self.groups),)

    def partial(self, index: int, upstream: Variable, other: Variable) -> Variable:
        """Take `upstream` as ``gy``."""
        if index == 0:
            return self.sibling(ConvInputGrad, upstream, other)
        return self.sibling(ConvWeightGrad, other, upstream)


class ConvInputGrad(Bilinear):
    """``(gy, w, bias)`` to ``gx``, which is also the transposed convolution."""

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Spread each element over its window."""
        retain_factors(self)
        gy, w, bias = inputs
        return (backend_for(gy).conv_input_grad(gy, w, bias, self.window, self.groups),)

    def partial(self, index: int, upstream: Variable, other: Variable) -> Variable:
        """Take `upstream` as ``x``."""
        return self.sibling(Conv if index == 0 else ConvWeightGrad, upstream, other)


class ConvWeightGrad(Bilinear):
    """``(x, gy)`` to ``gw``."""

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Sum over the batch and the positions."""
        retain_factors(self)
        x, gy = inputs[:2]
        return (backend_for(x).conv_weight_grad(x, gy, self.window, self.groups),)

    def partial(self, index: int, upstream: Variable, other: Variable) -> Variable:
        """Take `upstream` as ``w``."""
        return self.sibling(ConvInputGrad if index == 0 else Conv, other, upstream)


def bias_gradient(gy: Variable) -> Variable:
    """Sum over every axis but the channels."""
    return gy.sum(axis=(0, *range(2, gy.ndim)))
