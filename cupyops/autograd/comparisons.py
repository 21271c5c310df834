"""Comparisons, which give plain bool arrays and record nothing."""

import operator
from numbers import Number
from typing import Any

import numpy as np

from cupyops.autograd.arithmetic import SCALARS, check_broadcast
from cupyops.autograd.shapes import quietly
from cupyops.autograd.variable import Mask, Variable, unwrap
from cupyops.core.arrays import Array, on_device

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


@quietly
def compare(a: Variable, sign: str, b: Any) -> Mask:
    """Compare a Variable's values with a Variable, an array or a scalar, by NumPy's rules."""
    function = f"a {sign} b"
    if isinstance(b, SCALARS):
        left, right = a.array, _without_overflow(b, a.dtype)
    else:
        left, right = unwrap(function, a=a, b=b)
        check_broadcast(function, left.shape, right.shape)
    with on_device(left):
        mask: Array = _OPERATORS[sign](left, right)
    # NumPy gives a scalar for operands with no axes.
    return np.asarray(mask) if isinstance(mask, np.generic) else mask


def is_numeric(value: object) -> bool:
    """Tell whether ``==`` asks about values, so that a bare False would pass for a mask.

    It does not with another Variable, which lets lists and dicts find theirs.
    """
    if isinstance(value, list | tuple | range):
        return any(map(is_numeric, value))
    if isinstance(value, Variable):
        return False
    return isinstance(value, Number) or hasattr(type(value), "__array__")


def _without_overflow(scalar: Any, dtype: np.dtype[Any]) -> Any:
    """Keep a number that is too large for `dtype` from comparing as an infinity."""
    if dtype.kind == "f" and abs(float(scalar)) > float(np.finfo(dtype).max):
        return np.float64(scalar)
    return scalar
