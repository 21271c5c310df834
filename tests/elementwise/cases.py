"""What the tests of all operators need to know of the elementwise and shape functions."""

import numpy as np

from tests.operators.calls import Call, stems_in
from tests.operators.seeded import normal

SELECTING = ("concatenate", "broadcast_to")
ANY_LEADING_AXES = stems_in("elementwise")

_UNARY = ("relu", "leaky_relu", "sigmoid", "tanh", "softplus", "exp", "log", "sqrt", "log_softmax")
# These only call NumPy or CuPy, and PyTorch has its own.
_WITHOUT_KERNELS = (*_UNARY, "concatenate", "broadcast_to", "sum", "mean")
NO_STRATEGY = NOT_SELF_CHECKED = NOT_IN_TORCH = NOT_ON_OPERATORS_PAGE = _WITHOUT_KERNELS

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
        *(Call(name, {"input": x}) for name in ("relu", "sigmoid", "tanh", "softplus", "exp")),
        *(Call(name, {"input": np.abs(x) + 0.5}) for name in ("log", "sqrt")),
        Call("leaky_relu", {"input": x}, {"negative_slope": 0.2}),
        Call("log_softmax", {"input": x}, {"axis": 1}),
        Call("concatenate", {"inputs[0]": x, "inputs[1]": normal(batch, 2, 5)}, {"axis": 1}),
        Call("broadcast_to", {"input": normal(batch, 1, 5)}, {"shape": (batch, 3, 5)}),
        Call("sum", {"input": x}, {"axis": 1}),
        Call("mean", {"input": x}, {"axis": (1, 2), "keepdims": True}),
    ]
