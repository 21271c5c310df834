"""The nodes of `log_softmax`."""

from typing import Any

import numpy as np

from cupyops.autograd import FunctionNode, Gradients, Variable, call
from cupyops.autograd.reductions import precise_sum
from cupyops.autograd.shapes import quietly
from cupyops.core.arrays import Array, namespace
from cupyops.functions.elementwise.activation_nodes import Exp, Gate, OutputActivation

# A log-probability that is safely over log(1/2), so that at most one class of a row exceeds it.
_DOMINANT = -0.5


class LogSoftmax(OutputActivation):
    """``x - log(sum(exp(x)))``, along `axes`."""

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def twin(self) -> "LogSoftmax":
        """Make a new node along the same axes."""
        return LogSoftmax(self.axes)

    def function(self, xp: Any, x: Array) -> Array:
        """Measure from each row's maximum."""
        if x.size == 0:
            return x.copy()
        maximum = x.max(axis=self.axes, keepdims=True)
        y = x - maximum
        if xp is not np or np.isinf(maximum).any():  # Asking would make a GPU wait.
            y = call(Gate(x == np.inf), y)
        # The maximum's own term of 1 stays out of the sum, where it would drown tiny ones.
        is_maximum = y == 0
        ties = is_maximum.sum(axis=self.axes, keepdims=True) - 1
        y -= xp.log1p(precise_sum(xp.exp(y) - is_maximum, self.axes) + ties).astype(y.dtype)
        return y

    def chain(self, gy: Variable) -> Variable:
        """Subtract each class's share of the row's total."""
        return LogSoftmaxGrad(self.axes).apply((self.output(), gy))[0]


class LogSoftmaxGrad(FunctionNode):
    """``(y, gy)`` to ``gy - exp(y) * sum(gy)``.

    That difference cancels for a class whose probability is near 1. But each row of it adds up to
    zero, so a dominant class is given minus the sum of the others instead.
    """

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Work in place."""
        self.retain_inputs((0, 1))
        y, gy = inputs
        dominant = y > _DOMINANT
        gx = namespace(y).exp(y)
        gx *= -precise_sum(gy, self.axes).astype(y.dtype)
        gx += gy
        gx *= ~dominant
        gx -= dominant * precise_sum(gx, self.axes).astype(y.dtype)
        return (gx,)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Measure the cotangent from the dominant class's, so that no order cancels either."""
        (y, gy), (cotangent,) = self.get_retained_inputs(), gys
        dominant = y.array > _DOMINANT
        origin = call(Gate(~dominant), cotangent).sum(self.axes, keepdims=True)
        relative = call(Gate(dominant), cotangent - origin)
        weighted = relative * call(Exp(), y)
        return [
            weighted * -gy.sum(self.axes, keepdims=True)
            if index == 0
            else relative - weighted.sum(self.axes, keepdims=True)
            for index in targets
        ]
