"""Changes of shape, axis order and dtype."""

import operator
from typing import Any

import numpy as np

from cupyops.autograd import routines
from cupyops.autograd.node import FunctionNode, Gradients, call
from cupyops.autograd.variable import Operand, Variable
from cupyops.core.arrays import Array
from cupyops.core.dtypes import NARROW, working_dtype
from cupyops.core.geometry import Shape

# Infinities and NaN are results like any other. Neither the kernels nor CuPy warn of them.
quietly = np.errstate(all="ignore")


class Reshape(FunctionNode):
    """The same elements in another shape."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Give a view where the layout allows one."""
        (x,) = inputs
        try:
            return (routines.reshaped(x, self.shape),)
        except ValueError:
            raise ValueError(
                f"reshape: expected shape to hold the {x.size} elements of {x.shape}, "
                f"got {self.shape}"
            ) from None

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Restore the shape."""
        return (call(Reshape(self._records[0].shape), gys[0]),)


class Transpose(FunctionNode):
    """A permutation of the axes."""

    def __init__(self, axes: tuple[int, ...]) -> None:
        self.axes = axes

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Give a view."""
        return (inputs[0].transpose(self.axes),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Apply the inverse permutation."""
        return (call(Transpose(tuple(map(self.axes.index, range(len(self.axes))))), gys[0]),)


class Cast(FunctionNode):
    """A dense copy in a given dtype, with its axes in the same order in memory."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype

    @quietly
    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Copy, even if the dtype is the same."""
        return (routines.converted(inputs[0], self.dtype),)

    def backward(self, targets: tuple[int, ...], gys: tuple[Variable, ...]) -> Gradients:
        """Restore the dtype."""
        return (cast(gys[0], self._records[0].dtype),)


def reshape(x: Operand, shape: object) -> Operand:
    """Reshape as NumPy does."""
    y: Operand = call(Reshape(check_integers("reshape", "shape", shape)), x)
    return y


def squeeze(x: Operand, axis: object) -> Operand:
    """Drop axes of length one as NumPy does."""
    ones = [position for position, size in enumerate(x.shape) if size == 1]
    axes = ones if axis is None else check_axes("squeeze", "axis", axis, x.ndim)
    if not set(axes) <= set(ones):
        raise ValueError(f"squeeze: expected axis {axis} to have length 1, got shape {x.shape}")
    return reshape(x, [size for position, size in enumerate(x.shape) if position not in axes])


def transpose(x: Operand, axes: object) -> Operand:
    """Transpose as NumPy does."""
    order = check_axes("transpose", "axes", range(x.ndim)[::-1] if axes is None else axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"transpose: expected axes to name all {x.ndim} axes, got {axes}")
    y: Operand = call(Transpose(order), x)
    return y


def astype(x: Operand, dtype: Any) -> Operand:
    """Copy to a real dtype."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiub":
        raise TypeError(f"astype: expected a floating-point, integer or bool dtype, got {dtype}")
    y: Operand = call(Cast(dtype), x)
    return y


def cast(x: Operand, dtype: np.dtype[Any]) -> Operand:
    """Convert to a dtype, with no copy if `x` has it."""
    return x if x.dtype == dtype else astype(x, dtype)


def is_narrow(x: Variable | Array) -> bool:
    """Tell whether the dtype is computed in a wider one, as float16 is."""
    return x.dtype.char in NARROW


def widened(x: Operand) -> Operand:
    """Convert float16 to float32, for work of several steps that must be rounded only once."""
    return x.astype(working_dtype(x.dtype)) if is_narrow(x) else x


def check_integers(function: str, name: str, value: Any) -> tuple[int, ...]:
    """Return an int or a sequence of ints as a tuple."""
    try:
        return tuple(map(operator.index, value if np.iterable(value) else (value,)))
    except TypeError:
        raise TypeError(
            f"{function}: expected {name} to be an int or a sequence of ints, got {value!r}"
        ) from None


def check_axes(function: str, name: str, value: object, ndim: int) -> tuple[int, ...]:
    """Return one axis or several, counted from the front."""
    given = check_integers(function, name, value)
    if not all(-ndim <= axis < ndim for axis in given):
        raise ValueError(
            f"{function}: expected {name} to lie in [{-ndim}, {ndim}) for an array of {ndim} axes, "
            f"got {value}"
        )
    axes = tuple([axis % ndim for axis in given])
    if len(set(axes)) != len(axes):
        raise ValueError(f"{function}: expected {name} to repeat no axis, got {value}")
    return axes
