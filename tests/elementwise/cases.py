"""What the tests of all operators need to know of the elementwise and shape functions."""

import numpy as np

from tests.operators.calls import Call, stems_in
from tests.operators.seeded import normal

SELECTING = ("concatenate", "broadcast_to")
ANY_LEADING_AXES = stems_in("elementwise")

_SMOOTH = ("silu", "gelu", "sigmoid", "tanh", "softplus", "exp")
_KINKED = ("relu", "relu6", "hardsigmoid", "hardswish")
_UNARY = (*_SMOOTH, *_KINKED, "leaky_relu", "elu", "log", "sqrt", "softmax", "log_softmax")
_OF_SHAPES = ("concatenate", "broadcast_to", "sum", "mean")
# These are no primitives.
NOT_SELF_CHECKED = ("log", "sqrt", *_OF_SHAPES)
# They have no geometry to draw, PyTorch has its own, and the autograd page describes them.
NO_STRATEGY = NOT_IN_TORCH = NOT_ON_OPERATORS_PAGE = (*_UNARY, *_OF_SHAPES)

TYPED_CALLS = ["concatenate([{}], axis=1)"]
EXACT_TYPES = {
    call.format(operand): result
    for operand, result in {"v": "Variable", "a": "np.ndarray[Any, Any]"}.items()
    for call in (
        *(f"{name}({{}})" for name in _UNARY),
        "broadcast_to({}, (2, 3))",
        "sum({}, axis=1)",
        "mean({}, axis=(0, 1), keepdims=True)",
    )
}


def catalogue(batch):
    x = normal(batch, 3, 5)
    return [
        *(Call(name, {"input": x}) for name in _SMOOTH),
        *(Call(name, {"input": 4 * x}) for name in _KINKED),
        Call("gelu", {"input": x}, {"approximate": "tanh"}).labelled("tanh"),
        Call("elu", {"input": x}, {"alpha": 0.7}),
        *(Call(name, {"input": np.abs(x) + 0.5}) for name in ("log", "sqrt")),
        Call("leaky_relu", {"input": x}, {"negative_slope": 0.2}),
        Call("softmax", {"input": 2 * x}, {"axis": 1}),
        Call("log_softmax", {"input": x}, {"axis": 1}),
        Call("concatenate", {"inputs[0]": x, "inputs[1]": normal(batch, 2, 5)}, {"axis": 1}),
        Call("broadcast_to", {"input": normal(batch, 1, 5)}, {"shape": (batch, 3, 5)}),
        Call("sum", {"input": x}, {"axis": 1}),
        Call("mean", {"input": x}, {"axis": (1, 2), "keepdims": True}),
    ]
