"""What a graph keeps of its variables."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from cupyops.core.arrays import Array, native_dtype
from cupyops.core.geometry import Shape

if TYPE_CHECKING:
    from cupyops.autograd.node import FunctionNode
    from cupyops.autograd.variable import Variable


class Record:
    """What a graph knows of a variable. It keeps neither the variable nor its array alive."""

    __slots__ = (
        "__weakref__",
        "creator",
        "dtype",
        "is_unrecorded_gradient",
        "requires_grad",
        "shape",
        "variable",
    )

    def __init__(self, variable: Variable, requires_grad: bool) -> None:
        array = variable._array
        self.variable = weakref.ref(variable)
        self.shape: Shape = array.shape
        self.dtype = native_dtype(array)
        self.requires_grad = requires_grad and self.dtype.kind == "f"
        self.creator: FunctionNode | None = None
        self.is_unrecorded_gradient = False  # It would have a graph after `enable_double_backprop`.

    def check_matches(self, function: str, name: str, array: Array) -> None:
        """Raise unless an array has this shape and dtype."""
        if array.shape != self.shape:
            raise ValueError(
                f"{function}: expected {name} to have shape {self.shape}, got {array.shape}"
            )
        if array.dtype is not self.dtype and native_dtype(array) != self.dtype:
            raise TypeError(
                f"{function}: expected {name} to have dtype {self.dtype}, got {array.dtype}"
            )
