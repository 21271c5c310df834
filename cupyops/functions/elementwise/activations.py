"""Elementwise functions and `log_softmax`."""

import numpy as np

from cupyops.autograd import FunctionNode, Operand, call
from cupyops.autograd.arithmetic import Log
from cupyops.autograd.shapes import check_axes
from cupyops.core.arguments import Int, Real, integer, real
from cupyops.core.roles import DATA, roles
from cupyops.functions.elementwise.activation_nodes import (
    Exp,
    LeakyRelu,
    Relu,
    Sigmoid,
    Softplus,
    Sqrt,
    Tanh,
)
from cupyops.functions.elementwise.softmax_nodes import LogSoftmax
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator

_OPERANDS = roles(input=DATA)


@operator(_OPERANDS)
def relu(input: Operand) -> Operand:
    """Give ``max(input, 0)``, in the input's shape. NaN stays NaN, and the slope at 0 is 0.

    Examples
    --------
    >>> cupyops.relu(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    return _activate("relu", Relu(), input)


@operator(_OPERANDS)
def leaky_relu(input: Operand, negative_slope: Real = 0.01) -> Operand:
    """Give the input where it is positive, and ``negative_slope * input`` elsewhere.

    Examples
    --------
    >>> cupyops.leaky_relu(np.array([-1.0, 2.0]), 0.2)
    array([-0.2,  2. ])
    """
    (x,) = checked_arrays("leaky_relu", _OPERANDS, input)
    slope = real("leaky_relu", "negative_slope", negative_slope)
    if abs(slope) > float(np.finfo(x.dtype).max):
        raise ValueError(
            f"leaky_relu: expected negative_slope to be finite in {x.dtype}, got {negative_slope}"
        )
    y: Operand = call(LeakyRelu(slope), input)
    return y


@operator(_OPERANDS)
def sigmoid(input: Operand) -> Operand:
    """Give ``1 / (1 + exp(-input))``, in the input's shape.

    Examples
    --------
    >>> cupyops.sigmoid(np.array([-1000.0, 0.0, 1000.0]))
    array([0. , 0.5, 1. ])
    """
    return _activate("sigmoid", Sigmoid(), input)


@operator(_OPERANDS)
def tanh(input: Operand) -> Operand:
    """Give the hyperbolic tangent, in the input's shape.

    Examples
    --------
    >>> cupyops.tanh(np.array([0.0, 1000.0]))
    array([0., 1.])
    """
    return _activate("tanh", Tanh(), input)


@operator(_OPERANDS)
def softplus(input: Operand) -> Operand:
    """Give ``log(1 + exp(input))``, in the input's shape, with no overflow.

    Examples
    --------
    >>> cupyops.softplus(np.array([-1000.0, 1000.0]))
    array([   0., 1000.])
    """
    return _activate("softplus", Softplus(), input)


@operator(_OPERANDS)
def exp(input: Operand) -> Operand:
    """Give the exponential, in the input's shape.

    Examples
    --------
    >>> cupyops.exp(np.array([-np.inf, 0.0]))
    array([0., 1.])
    """
    return _activate("exp", Exp(), input)


@operator(_OPERANDS)
def log(input: Operand) -> Operand:
    """Give the natural logarithm, in the input's shape: -inf at zero and NaN below.

    Examples
    --------
    >>> cupyops.log(np.array([0.0, 1.0]))
    array([-inf,   0.])
    """
    return _activate("log", Log(), input)


@operator(_OPERANDS)
def sqrt(input: Operand) -> Operand:
    """Give the square root, in the input's shape. The slope at zero is infinite.

    Examples
    --------
    >>> cupyops.sqrt(np.array([4.0, 9.0]))
    array([2., 3.])
    """
    return _activate("sqrt", Sqrt(), input)


@operator(_OPERANDS)
def log_softmax(input: Operand, axis: Int = -1) -> Operand:
    """Give ``input - log(sum(exp(input), axis))``, in the input's shape, with no overflow.

    Examples
    --------
    >>> cupyops.log_softmax(np.array([[0.0, 1000.0]]))
    array([[-1000.,     0.]])
    """
    (x,) = checked_arrays("log_softmax", _OPERANDS, input)
    axes = check_axes("log_softmax", "axis", integer("log_softmax", "axis", axis), x.ndim)
    y: Operand = call(LogSoftmax(axes), input)
    return y


def _activate(function: str, node: FunctionNode, input: Operand) -> Operand:
    checked_arrays(function, _OPERANDS, input)
    y: Operand = call(node, input)
    return y
