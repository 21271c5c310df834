"""The checks that `grid_sample` and deformable attention share."""

import math
from typing import Any

from cupyops.autograd import unwrap
from cupyops.core.arrays import Array, native_dtype
from cupyops.core.dtypes import check_dtype, check_floats, working_dtype
from cupyops.core.geometry import Shape
from cupyops.core.roles import Roles
from cupyops.core.sampling import MAX_FLOAT32_SIDE, MAX_PIXELS, MAX_SIDE
from cupyops.core.symbolic import exceeds


def checked_operands(function: str, operands: Roles, *values: Any) -> list[Array]:
    """Give the arrays of an input and of its positions and weights, if their dtypes go together."""
    x, *others = unwrap(function, **dict(zip(operands, values, strict=True)))
    (first, role), *rest = operands.items()
    check_dtype(function, first, x, role.kinds)
    for (name, _), array in zip(rest, others, strict=True):
        if x.dtype.kind != "f":
            check_floats(function, **{name: array})
        elif array.dtype.char not in (x.dtype.char, working_dtype(x.dtype).char):
            wider = ", or float32" if x.dtype.char == "e" else ""
            raise TypeError(
                f"{function}: expected {name} to have the dtype of {first}, "
                f"{native_dtype(x)}{wider}, got {native_dtype(array)}"
            )
    return [x, *others]


def check_image_size(function: str, name: str, size: Shape, in_float64: bool) -> None:
    """Raise unless an image has pixels, and its positions can name each of them."""
    if any(n < 1 for n in size):
        raise ValueError(f"{function}: expected {name} to have no empty spatial axis, got {size}")
    if exceeds(MAX_PIXELS, math.prod(size)) or exceeds(MAX_SIDE, *size):
        raise ValueError(
            f"{function}: expected {name} to have at most {MAX_PIXELS} pixels in one channel and "
            f"{MAX_SIDE} along one axis, got spatial shape {size}"
        )
    if exceeds(MAX_FLOAT32_SIDE, *size) and not in_float64:
        raise ValueError(
            f"{function}: expected {name} to have at most {MAX_FLOAT32_SIDE} pixels along one "
            f"axis, or float64 positions that can tell them apart, got spatial shape {size}"
        )
