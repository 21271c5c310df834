"""Elementwise arithmetic, with NumPy's broadcasting and promotion."""

import operator
from typing import Any

import numpy as np

from cupyops.autograd import routines
from cupyops.autograd.node import FunctionNode, Gradients, call
from cupyops.autograd.reductions import sum_to
from cupyops.autograd.shapes import cast, is_narrow, quietly, widened
from cupyops.autograd.variable import Variable, unwrap
from cupyops.core.arrays import Array, namespace, on_device, unstrided
from cupyops.core.dtypes import CHARS
from cupyops.core.geometry import Shape

SCALARS = (int, float, np.integer, np.floating, np.bool_)
# Each multiplication rounds, so up to here a float32 power is right to 4e-6.
LARGEST_MULTIPLIED_POWER = 32


class Binary(FunctionNode):
    """A function of two operands that broadcast against each other."""

    def partial(self, index: int, gy: Variable) -> Variable:
        """Give one operand's gradient, still in the result's shape."""
        raise NotImplementedError

    def widened_to_sum(self, index: int, gy: Variable) -> Variable:
        """Widen `gy` if an operand was broadcast, so that its terms are summed unrounded."""
        return gy if self._records[index].shape == gy.shape else widened(gy)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Bring each partial derivative to its operand's shape and dtype."""
        return [sum_to(self.partial(index, gys[0]), self._records[index]) for index in targets]


def retain_factors(node: FunctionNode) -> None:
    """Keep each factor of a product only if the other one needs a gradient."""
    node.retain_inputs([1 - index for index in (0, 1) if node.needs_grad(index)])


class Add(Binary):
    """``a + b``."""

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep nothing."""
        return (routines.combine(operator.add, *inputs),)

    def partial(self, index: int, gy: Variable) -> Variable:
        """Pass the gradient on."""
        return gy


class Subtract(Binary):
    """``a - b``."""

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep nothing."""
        return (routines.combine(operator.sub, *inputs),)

    def partial(self, index: int, gy: Variable) -> Variable:
        """Pass the gradient on, negated for `b`."""
        return -gy if index else gy


class Multiply(Binary):
    """``scale * a * b``."""

    def __init__(self, scale: float = 1) -> None:
        self.scale = scale

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep what the wanted gradients need."""
        retain_factors(self)
        return (routines.scaled_product(self.scale, *inputs),)

    def partial(self, index: int, gy: Variable) -> Variable:
        """Multiply by the other factor."""
        other = self.retained_input(1 - index)
        return scaled_product(self.scale, self.widened_to_sum(index, gy), other)


class Divide(Binary):
    """``a / b``."""

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep the quotient for the divisor's gradient or, in float16, the means to redo it."""
        y = routines.combine(operator.truediv, *inputs)
        self.retain_inputs((0, 1) if self.needs_grad(1) and is_narrow(y) else (1,))
        if self.needs_grad(1) and not is_narrow(y):
            self.retain_outputs((0,))
        return (y,)

    def partial(self, index: int, gy: Variable) -> Variable:
        """Never square the divisor, which could overflow."""
        if index == 0:
            return divide(self.widened_to_sum(index, gy), self.retained_input(1))
        b = widened(self.retained_input(1))
        y = self.retained_input(0) / b if is_narrow(gy) else self.get_retained_outputs()[0]
        return scaled_product(-1, widened(gy), y / b)


class Power(Binary):
    """``a ** b``."""

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep both operands."""
        self.retain_inputs((0, 1))
        return (routines.in_order(lambda a, b: unstrided(a) ** unstrided(b), *inputs),)

    def partial(self, index: int, gy: Variable) -> Variable:
        """Take the limits at a base of zero, where the formulas give 0 times infinity."""
        gy = widened(gy)
        a, b = (cast(operand, gy.dtype) for operand in self.get_retained_inputs())
        at_zero = a.array == 0
        if index:
            return multiply(gy * a**b, call(Log(), a + at_zero))
        return multiply(gy * b, a ** (b - 1 + (at_zero & (b.array == 0))))


class ScalarPower(FunctionNode):
    """``x ** exponent``."""

    def __init__(self, exponent: float) -> None:
        self.exponent = exponent

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Multiply where that will do: the general power function is slow on a CPU."""
        self.retain_inputs((0,))
        (x,) = inputs
        if self.exponent == 2 and x.dtype.kind == "f":
            return (routines.combine(operator.mul, x, x),)
        whole = 0 < abs(self.exponent) <= LARGEST_MULTIPLIED_POWER and self.exponent % 1 == 0
        if whole and isinstance(x, np.ndarray) and x.dtype.char in CHARS["f"]:
            return (routines.whole_power(x, int(self.exponent)),)
        wide = widened(x)  # or float16 would round the exponent
        y = routines.in_order(lambda base: unstrided(base) ** self.exponent, wide)
        return (y.astype(x.dtype.type) if is_narrow(x) else y,)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Stop at an exponent of zero, so that a polynomial's derivatives are finite at zero."""
        (x,) = self.get_retained_inputs()
        if self.exponent == 0:
            return (Variable(namespace(x.array).zeros(x.shape, x.dtype), requires_grad=False),)
        lowered = widened(x) if self.exponent == 2 else widened(x) ** (self.exponent - 1)
        return (cast(scaled_product(self.exponent, widened(gys[0]), lowered), x.dtype),)


class Negative(FunctionNode):
    """``-x``."""

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep nothing."""
        return (routines.negative(inputs[0]),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Negate the gradient."""
        return (-gys[0],)


class Log(FunctionNode):
    """The natural logarithm."""

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep the input."""
        self.retain_inputs((0,))
        return (routines.in_order(lambda x: namespace(x).log(unstrided(x)), *inputs),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Divide by the input."""
        return (gys[0] / self.get_retained_inputs()[0],)


def negative(x: Variable) -> Variable:
    """Give ``-x``."""
    return Negative().apply((x,))[0]


def add(a: Any, b: Any) -> Variable:
    """Give ``a + b``."""
    return _apply(Add(), "a + b", a, b)


def subtract(a: Any, b: Any) -> Variable:
    """Give ``a - b``."""
    return _apply(Subtract(), "a - b", a, b)


def multiply(a: Any, b: Any) -> Variable:
    """Give ``a * b``."""
    if a is b and a.requires_grad:
        return power(a, 2)  # Its backward is one product, not two and their sum.
    return _apply(Multiply(), "a * b", a, b)


def divide(a: Any, b: Any) -> Variable:
    """Give ``a / b``."""
    # A scalar need not fit the dtype of the integers that it divides.
    a, b = (float(operand) if isinstance(operand, SCALARS) else operand for operand in (a, b))
    return _apply(Divide(), "a / b", a, b)


def power(a: Any, b: Any) -> Variable:
    """Give ``a ** b``."""
    if isinstance(b, SCALARS):
        return ScalarPower(_python_scalar(b)).apply((a,))[0]
    return _apply(Power(), "a ** b", a, b)


def scaled_product(scale: float, a: Variable, b: Variable) -> Variable:
    """Give ``scale * a * b``, as one node."""
    return Multiply(scale).apply((a, b))[0]


def _apply(node: Binary, function: str, a: Any, b: Any) -> Variable:
    for scalar, other in (a, b), (b, a):
        if isinstance(scalar, SCALARS) and is_narrow(other):
            # A count or a loss scale may not fit float16, even though the result does.
            wide = widened(other)
            a, b = (scalar, wide) if scalar is a else (wide, scalar)
            return cast(_apply(node, function, a, b), other.dtype)
    return node.apply(_operands(function, a, b))[0]


def _operands(function: str, a: Any, b: Any) -> tuple[Any, Any]:
    """Check two operands, of which one at least is a Variable, and turn a scalar into an array."""
    if isinstance(b, SCALARS):
        return a, constant(b, a)
    if isinstance(a, SCALARS):
        return constant(a, b), b
    left, right = unwrap(function, a=a, b=b)
    if left.shape != right.shape:
        check_broadcast(function, left.shape, right.shape)
    return a, b


def check_broadcast(function: str, a: Shape, b: Shape) -> Shape:
    """Return the shape that two shapes broadcast to."""
    try:
        return np.broadcast_shapes(a, b)
    except ValueError:
        raise ValueError(f"{function}: expected shapes that broadcast, got {a} and {b}") from None


@quietly
def constant(scalar: Any, like: Variable | Array) -> Array:
    """Make an array of a scalar, on the device of `like` and, if it can be, in its dtype."""
    value, array = _python_scalar(scalar), like.array if isinstance(like, Variable) else like
    with on_device(array):
        return namespace(array).full((), value, np.result_type(array.dtype, value))


def _python_scalar(scalar: Any) -> Any:
    """Drop a NumPy scalar's dtype, or ``x / np.sqrt(2)`` would widen `x`."""
    return scalar.item() if isinstance(scalar, np.generic) else scalar
