"""The node of `sqrt`, which runs on NumPy's and CuPy's own routine."""

from cupyops.autograd import FunctionNode, Gradients, Variable, call, routines
from cupyops.autograd.shapes import cast, is_narrow, quietly, widened
from cupyops.core.arrays import Array, namespace


class Sqrt(FunctionNode):
    """``sqrt(x)``. For float16, its derivatives are computed in float32."""

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Keep the output, unless rounding it to float16 loses what the derivative needs."""
        (x,) = inputs
        (self.retain_inputs if is_narrow(x) else self.retain_outputs)((0,))
        return (routines.in_order(namespace(x).sqrt, x),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Divide by twice the output."""
        (gy,) = gys
        if is_narrow(gy):
            y = call(Sqrt(), widened(self.retained_input(0)))
        else:
            (y,) = self.get_retained_outputs()
        return (cast(widened(gy) / (2 * y), gy.dtype),)
