"""Elementwise functions and softmax. Each result has its input's order in memory."""

from typing import Literal

import numpy as np

from cupyops.autograd import FunctionNode, Operand, call
from cupyops.autograd.arithmetic import Log
from cupyops.autograd.shapes import check_axes, is_narrow
from cupyops.core.activations import Activation, Classes, Kind
from cupyops.core.arguments import Int, Real, integer, real
from cupyops.functions.elementwise.primitives import Activate, NarrowSoftmax, Softmax
from cupyops.functions.elementwise.roots import Sqrt
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator

_OPERANDS = Activate.operands
_PLAIN = {kind: Activation(kind) for kind in Kind}
_GELUS = {"none": Kind.GELU, "tanh": Kind.GELU_TANH}


@operator(_OPERANDS)
def relu(input: Operand) -> Operand:
    """Give ``max(input, 0)``, in the input's shape. NaN stays NaN, and the slope at 0 is 0.

    Examples
    --------
    >>> cupyops.relu(np.array([-1.0, 2.0]))
    array([0., 2.])
    """
    return _activate("relu", Kind.RELU, input)


@operator(_OPERANDS)
def leaky_relu(input: Operand, negative_slope: Real = 0.01) -> Operand:
    """Give the input where it is positive, and ``negative_slope * input`` elsewhere.

    Examples
    --------
    >>> cupyops.leaky_relu(np.array([-1.0, 2.0]), 0.2)
    array([-0.2,  2. ])
    """
    return _activate_with("leaky_relu", Kind.LEAKY_RELU, input, "negative_slope", negative_slope)


@operator(_OPERANDS)
def relu6(input: Operand) -> Operand:
    """Give ``min(max(input, 0), 6)``, in the input's shape. The slope at 0 and at 6 is 0.

    Examples
    --------
    >>> cupyops.relu6(np.array([-1.0, 2.0, 7.0]))
    array([0., 2., 6.])
    """
    return _activate("relu6", Kind.RELU6, input)


@operator(_OPERANDS)
def elu(input: Operand, alpha: Real = 1.0) -> Operand:
    """Give the input where it is positive, and ``alpha * (exp(input) - 1)`` elsewhere.

    Examples
    --------
    >>> cupyops.elu(np.array([-np.inf, 2.0]), alpha=0.5)
    array([-0.5,  2. ])
    """
    return _activate_with("elu", Kind.ELU, input, "alpha", alpha)


@operator(_OPERANDS)
def silu(input: Operand) -> Operand:
    """Give ``input * sigmoid(input)``, in the input's shape.

    Examples
    --------
    >>> cupyops.silu(np.array([-1.0, 0.0, 1.0])).round(4)
    array([-0.2689,  0.    ,  0.7311])
    """
    return _activate("silu", Kind.SILU, input)


@operator(_OPERANDS)
def gelu(input: Operand, approximate: Literal["none", "tanh"] = "none") -> Operand:
    """Give the input times the normal distribution function of it, in the input's shape.

    With ``approximate="tanh"``, that function is taken as
    ``(1 + tanh(sqrt(2 / pi) * (input + 0.044715 * input**3))) / 2``.

    Examples
    --------
    >>> cupyops.gelu(np.array([-1.0, 0.0, 1.0])).round(4)
    array([-0.1587,  0.    ,  0.8413])
    """
    if not (isinstance(approximate, str) and approximate in _GELUS):
        error = ValueError if isinstance(approximate, str) else TypeError
        raise error(f"gelu: expected approximate to be 'none' or 'tanh', got {approximate!r}")
    return _activate("gelu", _GELUS[approximate], input)


@operator(_OPERANDS)
def hardswish(input: Operand) -> Operand:
    """Give ``input * hardsigmoid(input)``, in the input's shape. The slope is 0 at -3, and 1 at 3.

    Examples
    --------
    >>> cupyops.hardswish(np.array([-1.5, 1.5, 4.0]))
    array([-0.375,  1.125,  4.   ])
    """
    return _activate("hardswish", Kind.HARDSWISH, input)


@operator(_OPERANDS)
def hardsigmoid(input: Operand) -> Operand:
    """Give ``relu6(input + 3) / 6``, in the input's shape. The slope at -3 and at 3 is 0.

    Examples
    --------
    >>> cupyops.hardsigmoid(np.array([-4.0, 0.0, 4.0]))
    array([0. , 0.5, 1. ])
    """
    return _activate("hardsigmoid", Kind.HARDSIGMOID, input)


@operator(_OPERANDS)
def sigmoid(input: Operand) -> Operand:
    """Give ``1 / (1 + exp(-input))``, in the input's shape.

    Examples
    --------
    >>> cupyops.sigmoid(np.array([-1000.0, 0.0, 1000.0]))
    array([0. , 0.5, 1. ])
    """
    return _activate("sigmoid", Kind.SIGMOID, input)


@operator(_OPERANDS)
def tanh(input: Operand) -> Operand:
    """Give the hyperbolic tangent, in the input's shape.

    Examples
    --------
    >>> cupyops.tanh(np.array([0.0, 1000.0]))
    array([0., 1.])
    """
    return _activate("tanh", Kind.TANH, input)


@operator(_OPERANDS)
def softplus(input: Operand) -> Operand:
    """Give ``log(1 + exp(input))``, in the input's shape, with no overflow.

    Examples
    --------
    >>> cupyops.softplus(np.array([-1000.0, 1000.0]))
    array([   0., 1000.])
    """
    return _activate("softplus", Kind.SOFTPLUS, input)


@operator(_OPERANDS)
def exp(input: Operand) -> Operand:
    """Give the exponential, in the input's shape.

    Examples
    --------
    >>> cupyops.exp(np.array([-np.inf, 0.0]))
    array([0., 1.])
    """
    return _activate("exp", Kind.EXP, input)


@operator(_OPERANDS)
def log(input: Operand) -> Operand:
    """Give the natural logarithm, in the input's shape: -inf at zero and NaN below.

    Examples
    --------
    >>> cupyops.log(np.array([0.0, 1.0]))
    array([-inf,   0.])
    """
    return _apply("log", Log(), input)


@operator(_OPERANDS)
def sqrt(input: Operand) -> Operand:
    """Give the square root, in the input's shape. The slope at zero is infinite.

    Examples
    --------
    >>> cupyops.sqrt(np.array([4.0, 9.0]))
    array([2., 3.])
    """
    return _apply("sqrt", Sqrt(), input)


@operator(_OPERANDS)
def softmax(input: Operand, axis: Int = -1) -> Operand:
    """Give ``exp(input) / sum(exp(input), axis)``, in the input's shape, with no overflow.

    Examples
    --------
    >>> cupyops.softmax(np.array([[1000.0, 1000.0, -np.inf]]))
    array([[0.5, 0.5, 0. ]])
    """
    return _softmax("softmax", input, axis, logarithm=False)


@operator(_OPERANDS)
def log_softmax(input: Operand, axis: Int = -1) -> Operand:
    """Give ``input - log(sum(exp(input), axis))``, in the input's shape, with no overflow.

    Examples
    --------
    >>> cupyops.log_softmax(np.array([[0.0, 1000.0]]))
    array([[-1000.,     0.]])
    """
    return _softmax("log_softmax", input, axis, logarithm=True)


def _apply(function: str, node: FunctionNode, input: Operand) -> Operand:
    checked_arrays(function, _OPERANDS, input)
    y: Operand = call(node, input)
    return y


def _activate(function: str, kind: Kind, input: Operand) -> Operand:
    return _apply(function, Activate(_PLAIN[kind]), input)


def _activate_with(function: str, kind: Kind, input: Operand, name: str, value: Real) -> Operand:
    (x,) = checked_arrays(function, _OPERANDS, input)
    parameter = real(function, name, value)
    if abs(parameter) > float(np.finfo(x.dtype).max):
        raise ValueError(f"{function}: expected {name} to be finite in {x.dtype}, got {value}")
    y: Operand = call(Activate(Activation(kind, parameter)), input)
    return y


def _softmax(function: str, input: Operand, axis: Int, *, logarithm: bool) -> Operand:
    (x,) = checked_arrays(function, _OPERANDS, input)
    (axis,) = check_axes(function, "axis", integer(function, "axis", axis), x.ndim)
    primitive = NarrowSoftmax if is_narrow(x) else Softmax
    y: Operand = call(primitive(Classes(axis, logarithm)), input)
    return y
