"""The nodes of the elementwise functions.

No derivative is written as a difference such as ``1 - y``, which has no digits left in a tail.
"""

from typing import Any

import numpy as np

from cupyops.autograd import FunctionNode, Gradients, Variable, call
from cupyops.autograd.arithmetic import scaled_product
from cupyops.autograd.shapes import cast, is_narrow, quietly, widened
from cupyops.core.arrays import Array, namespace, native_dtype, unstrided
from cupyops.core.dtypes import TRAITS

_CACHED_ELEMENTS = 2**15


class Activation(FunctionNode):
    """A function of one array. For float16, it and its derivatives are computed in float32."""

    def function(self, xp: Any, x: Array) -> Array:
        """Compute the result, in float32 or float64."""
        raise NotImplementedError

    def keep(self, x: Array) -> None:
        """Retain what `chain` needs. By default, that is the input."""
        self.retain_inputs((0,))

    def chain(self, gy: Variable) -> Variable:
        """Compute the input's gradient, in float32 or float64."""
        raise NotImplementedError

    def input(self) -> Variable:
        """Give the retained input, in float32 or float64."""
        return widened(self.get_retained_inputs()[0])

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Round once, at the end."""
        (x,) = inputs
        self.keep(x)
        if is_narrow(x):
            return (self.function(namespace(x), widened(x)).astype(native_dtype(x)),)
        return (self.function(namespace(x), x.astype(native_dtype(x), copy=False)),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Apply the chain rule."""
        return (cast(self.chain(widened(gys[0])), gys[0].dtype),)


class OutputActivation(Activation):
    """A function whose derivative follows from its output."""

    def twin(self) -> "OutputActivation":
        """Make a new node for the same function."""
        return type(self)()

    def keep(self, x: Array) -> None:
        """Keep the output, unless rounding it to float16 loses what the derivative needs."""
        (self.retain_inputs if is_narrow(x) else self.retain_outputs)((0,))

    def output(self) -> Variable:
        """Give the output, in float32 or float64."""
        return (self.get_retained_outputs() or self.twin().apply((self.input(),)))[0]


class Gate(FunctionNode):
    """The input, times `slope` where `closed` is true. It is linear, and its own transpose."""

    def __init__(self, closed: Array, slope: float = 0) -> None:
        self.closed, self.slope = closed, slope

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Avoid `where`, which branches on each element and is several times as slow."""
        x = inputs[0].astype(native_dtype(inputs[0]), copy=False)
        if self.slope == 0:
            # As integers, infinities and NaN also give zero when they are multiplied by it.
            return ((x.view(TRAITS[x.dtype.char].bits) * ~self.closed).view(x.dtype),)
        y = self.closed * x.dtype.type(self.slope)
        y += ~self.closed
        y *= x
        return (y,)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Gate the gradient."""
        return Gate(self.closed, self.slope).apply(gys)


class Relu(Activation):
    """``max(x, 0)``."""

    def function(self, xp: Any, x: Array) -> Array:
        """Use `clip` in NumPy, which does not vectorise `maximum` with a scalar."""
        return x.clip(0, np.inf) if xp is np else xp.maximum(x, 0)

    def keep(self, x: Array) -> None:
        """Keep the output, as the next layer will anyway."""
        self.retain_outputs((0,))

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Gate the gradient, which is exact in any dtype."""
        return Gate(self.get_retained_outputs()[0].array <= 0).apply(gys)


class LeakyRelu(Activation):
    """``x`` where it is positive, and ``slope * x`` elsewhere."""

    def __init__(self, slope: float) -> None:
        self.slope = slope

    def function(self, xp: Any, x: Array) -> Array:
        """Gate the input."""
        return call(Gate(x <= 0, self.slope), x)

    def chain(self, gy: Variable) -> Variable:
        """Gate the gradient."""
        return Gate(self.get_retained_inputs()[0].array <= 0, self.slope).apply((gy,))[0]


class Sigmoid(Activation):
    """``1 / (1 + exp(-x))``."""

    def function(self, xp: Any, x: Array) -> Array:
        """Let `exp` overflow, where the result is rightly zero."""
        return 1 / (1 + xp.exp(-x))

    def chain(self, gy: Variable) -> Variable:
        """Multiply by the slope."""
        return SigmoidSlope(rate=1).apply((self.input(), gy))[0]


class Tanh(Activation):
    """``tanh(x)``, which is ``2 * sigmoid(2 * x) - 1``."""

    def function(self, xp: Any, x: Array) -> Array:
        """Use the library's, which is accurate near zero."""
        return xp.tanh(unstrided(x))

    def chain(self, gy: Variable) -> Variable:
        """Multiply by the slope."""
        return SigmoidSlope(rate=2).apply((self.input(), gy))[0]


class SigmoidSlope(FunctionNode):
    """``(x, gy)`` to `gy` times the derivative of ``rate * sigmoid(rate * x)``."""

    def __init__(self, rate: int) -> None:
        self.rate = rate

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Work in place and, on the CPU, a cached block at a time."""
        self.retain_inputs((0, 1))
        x, gy = inputs
        xp, flat = namespace(x), unstrided(x.reshape(-1))
        gx = xp.empty(x.size, native_dtype(x))
        step = _CACHED_ELEMENTS if xp is np else max(x.size, 1)
        for start in range(0, x.size, step):
            self._fill(xp, flat[start : start + step], gx[start : start + step])
        gx = gx.reshape(x.shape)
        gx *= gy
        return (gx,)

    def _fill(self, xp: Any, x: Array, slope: Array) -> None:
        """Write ``(rate / (e + 1 / e))**2``, where ``e = exp(rate * x / 2)``."""
        xp.exp(x if self.rate == 2 else x * (self.rate / 2), out=slope)
        slope += 1 / slope
        xp.divide(self.rate, slope, out=slope)
        slope *= slope

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Use the slope's logarithmic derivative in `x`, ``-rate * tanh(rate * x / 2)``."""
        (x, gy), (cotangent,) = self.get_retained_inputs(), gys
        sloped = call(SigmoidSlope(self.rate), x, cotangent)
        return [
            scaled_product(-self.rate, gy, sloped * call(Tanh(), x * (self.rate / 2)))
            if index == 0
            else sloped
            for index in targets
        ]


class Softplus(Activation):
    """``log(1 + exp(x))``."""

    def function(self, xp: Any, x: Array) -> Array:
        """Take only exponentials that cannot overflow."""
        return xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x)))

    def chain(self, gy: Variable) -> Variable:
        """Multiply by the sigmoid."""
        return gy * Sigmoid().apply((self.input(),))[0]


class Exp(OutputActivation):
    """``exp(x)``."""

    def function(self, xp: Any, x: Array) -> Array:
        """Round alike in every layout."""
        return xp.exp(unstrided(x))

    def chain(self, gy: Variable) -> Variable:
        """Multiply by the output."""
        return gy * self.output()


class Sqrt(OutputActivation):
    """``sqrt(x)``."""

    def function(self, xp: Any, x: Array) -> Array:
        """Give NaN below zero."""
        return xp.sqrt(x)

    def chain(self, gy: Variable) -> Variable:
        """Divide by twice the output."""
        return gy / (2 * self.output())
