"""The sine and the cosine, which run on NumPy's and CuPy's own routines."""

from typing import Literal

from cupyops.autograd import FunctionNode, Gradients, Operand, Variable, call, routines
from cupyops.autograd.arithmetic import scaled_product
from cupyops.autograd.shapes import cast, quietly, widened
from cupyops.core.arrays import Array, namespace, unstrided
from cupyops.core.roles import DATA, roles
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator

_OPERANDS = roles(input=DATA)


class Sinusoid(FunctionNode):
    """The sine or the cosine. For float16, its derivatives are computed in float32."""

    def __init__(self, name: Literal["sin", "cos"]) -> None:
        self.name = name

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep the input."""
        self.retain_inputs((0,))
        function = getattr(namespace(inputs[0]), self.name)
        return (routines.in_order(lambda x: function(unstrided(x)), *inputs),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Multiply by the other of the two."""
        sign, other = (1, Sinusoid("cos")) if self.name == "sin" else (-1, Sinusoid("sin"))
        slope = call(other, widened(self.retained_input(0)))
        return (cast(scaled_product(sign, widened(gys[0]), slope), gys[0].dtype),)


@operator(_OPERANDS)
def sin(input: Operand) -> Operand:
    """Give the sine of angles in radians, in the input's shape.

    Examples
    --------
    >>> cupyops.sin(np.array([0.0, np.pi / 2]))
    array([0., 1.])
    """
    checked_arrays("sin", _OPERANDS, input)
    y: Operand = call(Sinusoid("sin"), input)
    return y


@operator(_OPERANDS)
def cos(input: Operand) -> Operand:
    """Give the cosine of angles in radians, in the input's shape.

    Examples
    --------
    >>> cupyops.cos(np.array([0.0, np.pi]))
    array([ 1., -1.])
    """
    checked_arrays("cos", _OPERANDS, input)
    y: Operand = call(Sinusoid("cos"), input)
    return y
