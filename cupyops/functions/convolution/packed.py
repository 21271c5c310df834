"""Constant weights, which are packed once."""

from typing import Any, TypeVar

import numpy as np

from cupyops.autograd import Variable, unwrap
from cupyops.core.arrays import Array, native_dtype, on_device
from cupyops.core.dtypes import DType, check_floats
from cupyops.core.geometry import Shape
from cupyops.core.packing import declare_constant
from cupyops.cpu.convolution.repeats import Repeat

_Operand = TypeVar("_Operand")


class PackedWeight:
    """A constant weight, which keeps the forms in which the kernels read it.

    It stands for the weight in every convolution and in `linear`, for inputs of any shape and from
    any thread. It has no gradient; the other operands still get theirs.

    Parameters
    ----------
    weight : array or Variable, shape (M, C, *kernel)
        Floating-point, with up to three kernel axes. It is copied.

    Examples
    --------
    >>> weight = cupyops.PackedWeight(np.ones((1, 1, 2)))
    >>> cupyops.conv1d(np.array([[1.0, 2.0, 3.0]]), weight)
    array([[3., 5.]])
    """

    __slots__ = ("__weakref__", "_array", "_last_call")

    def __init__(self, weight: "Array | Variable | PackedWeight") -> None:
        (array,) = unwrap("PackedWeight", weight=unpacked(weight))
        check_floats("PackedWeight", weight=array)
        if not 2 <= array.ndim <= 5:
            raise ValueError(
                "PackedWeight: expected weight of shape (M, C) and up to three kernel axes, "
                f"got shape {array.shape}"
            )
        with on_device(array):
            array = array.astype(native_dtype(array), order="C")
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
            array = array.view()  # which, unlike an owner, cannot be made writeable again
        self._array = array
        self._last_call: Repeat | None = None
        declare_constant(array, self)

    @property
    def array(self) -> Array:
        """The weights, as they were given. They must not be changed, and NumPy's cannot be."""
        return self._array

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return tuple(self._array.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> DType:
        """The type of an element."""
        return native_dtype(self._array)

    def __repr__(self) -> str:
        return f"PackedWeight(shape={self.shape}, dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the packed forms, which suit only this processor."""
        return type(self), (self._array,)


def unpacked(weight: _Operand | PackedWeight) -> _Operand | Array:
    """Give the operand that a weight stands for."""
    return weight._array if isinstance(weight, PackedWeight) else weight
