"""``activation(operator(...) + residual)``: its arguments, and its place in a graph."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from cupyops.autograd import call
from cupyops.autograd.primitive import Primitive, Pullback
from cupyops.autograd.shapes import cast, widened
from cupyops.core.activations import IDENTITY, Activation, Kind
from cupyops.core.arguments import Real, real
from cupyops.core.arrays import Array, native_dtype
from cupyops.core.geometry import Shape
from cupyops.functions.elementwise.primitives import ActivationGrad
from cupyops.functions.operands import is_recorded

ActivationName: TypeAlias = (
    Literal["relu", "relu6", "leaky_relu", "silu", "gelu", "hardswish", "sigmoid", "tanh"]
    | tuple[Literal["leaky_relu"], Real]
)

_SLOPE_IN_RESULT = frozenset({Kind.IDENTITY, Kind.RELU, Kind.RELU6, Kind.LEAKY_RELU})
_BY_NAME = {
    "relu": Activation(Kind.RELU),
    "relu6": Activation(Kind.RELU6),
    "leaky_relu": Activation(Kind.LEAKY_RELU, 0.01),
    "silu": Activation(Kind.SILU),
    "gelu": Activation(Kind.GELU),
    "hardswish": Activation(Kind.HARDSWISH),
    "sigmoid": Activation(Kind.SIGMOID),
    "tanh": Activation(Kind.TANH),
}


def parse_activation(function: str, activation: object) -> Activation:
    """Parse the argument `activation`."""
    match activation:
        case None:
            return IDENTITY
        case str() if activation in _BY_NAME:
            return _BY_NAME[activation]
        case [str("leaky_relu"), slope]:
            number = real(function, "the activation's slope", slope)
            return Activation(Kind.LEAKY_RELU, number) if number else _BY_NAME["relu"]
    error = ValueError if isinstance(activation, str | tuple | list) else TypeError
    raise error(
        f"{function}: expected activation to be None, one of {tuple(_BY_NAME)} or "
        f"('leaky_relu', slope), got {activation!r}"
    )


def check_residual(function: str, residual: Array, result: Shape) -> None:
    """Raise unless a residual has the result's shape."""
    if residual.shape != result:
        raise ValueError(
            f"{function}: expected residual to have the result's shape {result}, "
            f"got shape {residual.shape}"
        )


def has_slope_in_result(activation: Activation) -> bool:
    """Say whether backward can do without the activation's input, which a kernel never stores."""
    return activation.kind in _SLOPE_IN_RESULT and activation.parameter >= 0


def call_with_epilogue(layer: Primitive[Any], operands: Sequence[Any]) -> Any:
    """Apply a product and its activation: apart if backward needs that, and still rounded once."""
    if not ((steps := layer.substitutes()) and any(map(is_recorded, operands))):
        return call(layer, *operands)
    product, activate = steps
    sums = call(product, *[None if x is None else widened(x) for x in operands])
    return cast(call(activate, sums), native_dtype(operands[0]))


def before_activation(activation: Activation, at: Pullback) -> Any:
    """Give the gradient of a fused activation's input."""
    (upstream,) = at.upstream
    if activation.kind is Kind.IDENTITY:
        return upstream
    return at.apply(ActivationGrad(activation), at.kept_results[0], upstream)[0]
