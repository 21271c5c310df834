"""The arguments that are arrays: their dtypes, and those that take no gradient."""

from typing import Any

from cupyops.autograd import Variable
from cupyops.backends import Array


def check_dtype(function: str, name: str, array: Array, kinds: str) -> None:
    """Raise unless the dtype is of one of NumPy's `kinds`, and has at most 64 bits."""
    if array.dtype.kind not in kinds or array.dtype.itemsize > 8:
        raise TypeError(
            f"{function}: expected {name} to have {_DTYPES[kinds]} dtype, got {array.dtype}"
        )


_DTYPES = {
    "iu": "an integer",
    "fiu": "a float16, float32, float64 or integer",
    "fiub": "a float16, float32, float64, integer or bool",
}


def beside_constants(input: Any, *constants: object) -> Any:
    """Make `input` a Variable if any index or box array is one, so that the result is one too."""
    if not isinstance(input, Variable):
        for constant in constants:
            if isinstance(constant, Variable):
                return Variable(input, requires_grad=False)
    return input
