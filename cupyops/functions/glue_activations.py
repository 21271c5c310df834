"""Elementwise functions and `log_softmax`."""

from typing import Any

import numpy as np

from cupyops.arrays import namespace, native_dtype, unstrided
from cupyops.autograd import FunctionNode, Gradients, Operand, Variable, call, unwrap
from cupyops.autograd.arithmetic import Log
from cupyops.autograd.matmul import check_floats
from cupyops.autograd.reductions import precise_sum
from cupyops.autograd.shapes import check_axes, quietly
from cupyops.backends import Array
from cupyops.functions.arguments import Int, Real, integer, real


class Activation(FunctionNode):
    """A function of one array, whose derivative follows from its input or from its output."""

    keeps_output = True

    def function(self, xp: Any, x: Array) -> Array:
        """Compute the result, in float32 or float64."""
        raise NotImplementedError

    def chain(self, kept: Variable, gy: Variable) -> Variable:
        """Compute the input's gradient from whichever was kept."""
        raise NotImplementedError

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Compute float16 in float32."""
        (x,) = inputs
        (self.retain_outputs if self.keeps_output else self.retain_inputs)((0,))
        if x.dtype.itemsize == 2:
            return (self.function(namespace(x), x.astype(np.float32)).astype(np.float16),)
        return (self.function(namespace(x), x.astype(native_dtype(x), copy=False)),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Apply the chain rule."""
        (kept,) = self.get_retained_inputs() + self.get_retained_outputs()
        return (self.chain(kept, gys[0]),)


class Gate(FunctionNode):
    """The input, times `slope` where `closed` is true. It is linear, and its own transpose."""

    def __init__(self, closed: Array, slope: float) -> None:
        self.closed, self.slope = closed, slope

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Avoid `where`, which branches on each element and is several times as slow."""
        x = inputs[0].astype(native_dtype(inputs[0]), copy=False)
        if self.slope == 0:
            # As integers, infinities and NaN also give zero when they are multiplied by it.
            return ((x.view(f"i{x.dtype.itemsize}") * ~self.closed).view(x.dtype),)
        y = self.closed * x.dtype.type(self.slope)
        y += ~self.closed
        y *= x
        return (y,)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Gate the gradient."""
        return Gate(self.closed, self.slope).apply(gys)


class _Relu(Activation):
    def function(self, xp: Any, x: Array) -> Array:
        # NumPy vectorises `clip`, but not `maximum` with a scalar.
        return x.clip(0, np.inf) if xp is np else xp.maximum(x, 0)

    def chain(self, kept: Variable, gy: Variable) -> Variable:
        return Gate(kept.array <= 0, 0).apply((gy,))[0]


class _LeakyRelu(Activation):
    keeps_output = False

    def __init__(self, slope: float) -> None:
        self.slope = slope

    def function(self, xp: Any, x: Array) -> Array:
        return call(Gate(x <= 0, self.slope), x)

    def chain(self, kept: Variable, gy: Variable) -> Variable:
        return Gate(kept.array <= 0, self.slope).apply((gy,))[0]


class _Sigmoid(Activation):
    def function(self, xp: Any, x: Array) -> Array:
        return 1 / (1 + xp.exp(-x))  # Where `exp` overflows, the result is rightly zero.

    def chain(self, kept: Variable, gy: Variable) -> Variable:
        return gy * (kept * (1 - kept))


class _Tanh(Activation):
    def function(self, xp: Any, x: Array) -> Array:
        return xp.tanh(unstrided(x))

    def chain(self, kept: Variable, gy: Variable) -> Variable:
        return gy * (1 - kept**2)


class _Softplus(Activation):
    keeps_output = False

    def function(self, xp: Any, x: Array) -> Array:
        return xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x)))

    def chain(self, kept: Variable, gy: Variable) -> Variable:
        return gy * sigmoid(kept)


class _Exp(Activation):
    def function(self, xp: Any, x: Array) -> Array:
        return xp.exp(unstrided(x))

    def chain(self, kept: Variable, gy: Variable) -> Variable:
        return gy * kept


class _Sqrt(Activation):
    def function(self, xp: Any, x: Array) -> Array:
        return xp.sqrt(x)

    def chain(self, kept: Variable, gy: Variable) -> Variable:
        return gy / (2 * kept)


class _LogSoftmax(Activation):
    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def function(self, xp: Any, x: Array) -> Array:
        if x.size == 0:
            return x.copy()
        y = x - x.max(axis=self.axes, keepdims=True)
        # The maximum's own term of 1 stays out of the sum, where it would drown tiny ones.
        is_maximum = y == 0
        ties = is_maximum.sum(axis=self.axes, keepdims=True) - 1
        y -= xp.log1p(precise_sum(xp.exp(y) - is_maximum, self.axes) + ties).astype(y.dtype)
        return y

    def chain(self, kept: Variable, gy: Variable) -> Variable:
        return gy - exp(kept) * gy.sum(self.axes, keepdims=True)


def relu(input: Operand) -> Operand:
    """Give ``max(input, 0)``, in the input's shape. NaN stays NaN, and the slope at 0 is 0.

    Examples
    --------
    >>> cupyops.relu(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    return _activate("relu", _Relu(), input)


def leaky_relu(input: Operand, negative_slope: Real = 0.01) -> Operand:
    """Give the input where it is positive, and ``negative_slope * input`` elsewhere.

    Examples
    --------
    >>> cupyops.leaky_relu(np.array([-1.0, 2.0]), 0.2)
    array([-0.2,  2. ])
    """
    x = _float_array("leaky_relu", input)
    slope = real("leaky_relu", "negative_slope", negative_slope)
    if abs(slope) > float(np.finfo(x.dtype).max):
        raise ValueError(
            f"leaky_relu: expected negative_slope to be finite in {x.dtype}, got {negative_slope}"
        )
    y: Operand = call(_LeakyRelu(slope), input)
    return y


def sigmoid(input: Operand) -> Operand:
    """Give ``1 / (1 + exp(-input))``, in the input's shape.

    Examples
    --------
    >>> cupyops.sigmoid(np.array([-1000.0, 0.0, 1000.0]))
    array([0. , 0.5, 1. ])
    """
    return _activate("sigmoid", _Sigmoid(), input)


def tanh(input: Operand) -> Operand:
    """Give the hyperbolic tangent, in the input's shape.

    Examples
    --------
    >>> cupyops.tanh(np.array([0.0, 1000.0]))
    array([0., 1.])
    """
    return _activate("tanh", _Tanh(), input)


def softplus(input: Operand) -> Operand:
    """Give ``log(1 + exp(input))``, in the input's shape, with no overflow.

    Examples
    --------
    >>> cupyops.softplus(np.array([-1000.0, 1000.0]))
    array([   0., 1000.])
    """
    return _activate("softplus", _Softplus(), input)


def exp(input: Operand) -> Operand:
    """Give the exponential, in the input's shape.

    Examples
    --------
    >>> cupyops.exp(np.array([-np.inf, 0.0]))
    array([0., 1.])
    """
    return _activate("exp", _Exp(), input)


def log(input: Operand) -> Operand:
    """Give the natural logarithm, in the input's shape: -inf at zero and NaN below.

    Examples
    --------
    >>> cupyops.log(np.array([0.0, 1.0]))
    array([-inf,   0.])
    """
    return _activate("log", Log(), input)


def sqrt(input: Operand) -> Operand:
    """Give the square root, in the input's shape. The slope at zero is infinite.

    Examples
    --------
    >>> cupyops.sqrt(np.array([4.0, 9.0]))
    array([2., 3.])
    """
    return _activate("sqrt", _Sqrt(), input)


def log_softmax(input: Operand, axis: Int = -1) -> Operand:
    """Give ``input - log(sum(exp(input), axis))``, in the input's shape, with no overflow.

    Examples
    --------
    >>> cupyops.log_softmax(np.array([[0.0, 1000.0]]))
    array([[-1000.,     0.]])
    """
    x = _float_array("log_softmax", input)
    axes = check_axes("log_softmax", "axis", integer("log_softmax", "axis", axis), x.ndim)
    y: Operand = call(_LogSoftmax(axes), input)
    return y


def _activate(function: str, node: FunctionNode, input: Operand) -> Operand:
    _float_array(function, input)
    y: Operand = call(node, input)
    return y


def _float_array(function: str, input: object) -> Array:
    (x,) = unwrap(function, input=input)
    check_floats(function, input=x)
    return x
