"""What the tests of all operators need to know of the elementwise and shape functions."""

import numpy as np

from tests.operators.calls import Call, stems_in
from tests.operators.seeded import normal

BROADCASTING = ("where", "maximum", "minimum")
SELECTING = ("concatenate", "stack", "broadcast_to", *BROADCASTING)
ANY_LEADING_AXES = stems_in("elementwise")

_SMOOTH = ("silu", "gelu", "sigmoid", "tanh", "softplus", "exp")
_KINKED = ("relu", "relu6", "hardsigmoid", "hardswish")
_NUMPYS = ("log", "sqrt", "sin", "cos")
_UNARY = (*_SMOOTH, *_KINKED, *_NUMPYS, "leaky_relu", "elu", "softmax", "log_softmax")
_OF_SHAPES = (*SELECTING, "sum", "mean")
# These are no primitives.
NOT_SELF_CHECKED = (*_NUMPYS, *_OF_SHAPES)
# They have no geometry to draw, PyTorch has its own, and the autograd page describes them.
NO_STRATEGY = NOT_IN_TORCH = NOT_ON_OPERATORS_PAGE = (*_UNARY, *_OF_SHAPES)

TYPED_CALLS = [
    "concatenate([{}], axis=1)",
    "stack([{}])",
    "where({}, {}, {})",
    "where(a > 0, {}, 0)",
    "maximum({}, {})",
    "minimum(0.5, {})",
]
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
    pair = {"x": x, "y": normal(3, 1, seed=1)}
    return [
        *(Call(name, {"input": x}) for name in _SMOOTH),
        *(Call(name, {"input": 4 * x}) for name in (*_KINKED, "sin", "cos")),
        Call("gelu", {"input": x}, {"approximate": "tanh"}).labelled("tanh"),
        Call("elu", {"input": x}, {"alpha": 0.7}),
        *(Call(name, {"input": np.abs(x) + 0.5}) for name in ("log", "sqrt")),
        Call("leaky_relu", {"input": x}, {"negative_slope": 0.2}),
        Call("softmax", {"input": 2 * x}, {"axis": 1}),
        Call("log_softmax", {"input": x}, {"axis": 1}),
        Call("concatenate", {"inputs[0]": x, "inputs[1]": normal(batch, 2, 5)}, {"axis": 1}),
        Call("stack", {"inputs[0]": x, "inputs[1]": normal(*x.shape, seed=1)}, {"axis": 2}),
        Call("where", pair, constants={"condition": normal(*x.shape, seed=2) > 0}),
        *(Call(name, pair) for name in ("maximum", "minimum")),
        Call("broadcast_to", {"input": normal(batch, 1, 5)}, {"shape": (batch, 3, 5)}),
        Call("sum", {"input": x}, {"axis": 1}),
        Call("mean", {"input": x}, {"axis": (1, 2), "keepdims": True}),
    ]
