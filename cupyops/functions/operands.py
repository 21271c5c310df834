"""Checking and adjusting operands, on their way from a public function to a primitive."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from cupyops.autograd import Variable, unwrap
from cupyops.core.arrays import Array, gpu_array_type
from cupyops.core.dtypes import CHARS
from cupyops.core.foreign import Foreign
from cupyops.core.roles import Roles, check_dtypes
from cupyops.core.settings import config


def is_recorded(operand: object) -> bool:
    """Tell whether a primitive applied to this operand may be asked for its gradient."""
    return isinstance(operand, Variable) and operand.requires_grad and config.enable_backprop


def checked_arrays(function: str, operands: Roles, *values: Any) -> list[Array]:
    """Return the arrays of a public function's operands, or raise unless each suits its role."""
    arrays: list[Array] = []
    shared = None  # the dtype of the operands that take only floats
    kind: Any = ndarray  # the first operand's type
    gpu = None
    for role in operands.values():
        value = values[len(arrays)]
        array = value.array if isinstance(value, Variable) else value
        if type(array) is not kind and not arrays:
            if type(array) is gpu_array_type():
                kind, gpu = type(array), array.data.device_id
            elif isinstance(array, Foreign):
                kind = type(array)
        # The full checks would be a third of a small call's time.
        if type(array) is not kind:
            plain = array is None and role.optional
        elif gpu is not None and array.data.device_id != gpu:
            plain = False
        elif shared is not None and role.kinds == "f":
            plain = array.dtype is shared
        else:
            plain = array.dtype.char in CHARS[role.kinds]
            if role.kinds == "f":
                shared = array.dtype
        if not plain:
            return _fully_checked(function, operands, values)
        arrays.append(array)
    return arrays


def _fully_checked(function: str, operands: Roles, values: Sequence[object]) -> list[Array]:
    named = zip(operands.items(), values, strict=True)
    given = {name: x for (name, role), x in named if x is not None or not role.optional}
    arrays = dict(zip(given, unwrap(function, **given), strict=True))
    check_dtypes(function, operands, **arrays)
    return [arrays.get(name) for name in operands]


def beside_constants(input: Any, *constants: object) -> Any:
    """Make `input` a Variable if any index or box array is one, so that the result is one too."""
    if not isinstance(input, Variable):
        for constant in constants:
            if isinstance(constant, Variable):
                return Variable(input, requires_grad=False)
    return input


def as_batch(item: Any) -> Any:
    """Give an array or Variable a leading axis of length one. None stays None."""
    return None if item is None else item.reshape((1, *item.shape))


def as_item(batch: Any) -> Any:
    """Undo `as_batch`."""
    return batch.reshape(batch.shape[1:])
