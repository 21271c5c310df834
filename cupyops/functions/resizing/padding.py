"""Padding and cropping."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cupyops.autograd import call
from cupyops.core import resizing
from cupyops.core.arguments import (
    Real,
    Size,
    bounded,
    cached,
    check_result_size,
    choice,
    is_int,
    is_sequence,
)
from cupyops.core.arrays import native_dtype
from cupyops.core.dtypes import DType
from cupyops.core.geometry import MAX_SIZE, Pairs, Shape
from cupyops.core.resizing import Axis, Resizing, Rule
from cupyops.core.symbolic import is_symbolic
from cupyops.functions.operands import checked_arrays
from cupyops.functions.operators import operator
from cupyops.functions.resizing.primitives import Pick, check_numbers
from cupyops.functions.signatures import Plain, V

# The modes that extend an axis with its own elements.
EXTENDING = ("reflect", "replicate", "circular", "symmetric")


@operator(Pick.operands)
def pad(
    input: V | Plain,
    pad: Size,
    mode: str = "constant",
    value: Real | complex | np.bool_ | np.complexfloating[Any, Any] | None = None,
) -> V:
    """Extend or crop the last axes.

    Parameters
    ----------
    input : array or Variable, of any shape
        Floats, complex numbers, integers or bool.
    pad : sequence of int
        ``(before, after)`` for the last axis, then for the one before it, and so on, in one flat
        sequence. An amount may exceed its axis, and a negative one crops.
    mode : str
        What lies round ``a b c``: "constant" (``v v | a b c | v v``), "reflect"
        (``c b | a b c | b a``), "symmetric" (``b a | a b c | c b``), "replicate"
        (``a a | a b c | c c``) or "circular" (``b c | a b c | a b``).
    value : number, optional
        The constant, which the input's dtype must be able to hold. None means zero.

    Returns
    -------
    array or Variable
        An axis of size ``n`` becomes ``before + n + after``.

    Examples
    --------
    >>> cupyops.pad(np.array([1, 2, 3]), (2, 1), mode="reflect")
    array([3, 2, 1, 2, 3, 2])
    >>> cupyops.pad(np.array([[1, 2, 3]]), (-1, 0, 0, 1), value=9)
    array([[2, 3],
           [9, 9]])
    """
    (x,) = checked_arrays("pad", Pick.operands, input)
    check_numbers("pad", x)
    rank, axes = describe_padding("pad", x.shape, pad, mode)
    fill = b"" if value is None else _fill("pad", value, mode, native_dtype(x))
    operand: Any = input
    last = axes[-3:]
    if len(axes) > 3 and math.prod(axis.output for axis in last) < math.prod(x.shape[-3:]):
        # Crop first, or the earlier axes would copy all that is to be dropped.
        operand = call(Pick(Resizing(0, last, fill=fill)), operand)
        last = tuple(resizing.copied(axis.output) for axis in last)
    # A kernel maps three axes. So earlier ones go in pairs, with all that follow as the third.
    for first in range(x.ndim - len(axes), x.ndim - 3, 2):
        pair, shape = axes[first - x.ndim : -3][:2], operand.shape
        leading, rest = shape[: first + len(pair)], shape[first + len(pair) :]
        outer = Resizing(0, (*pair, resizing.copied(math.prod(rest))), fill=fill)
        operand = call(Pick(outer), operand.reshape((*leading, math.prod(rest))))
        operand = operand.reshape(operand.shape[:-1] + rest)
    y: V = call(Pick(Resizing(rank, last, fill=fill)), operand)
    return y


def padded_axes(function: str, shape: Shape, pairs: Pairs, mode: str) -> tuple[Axis, ...]:
    """Describe the padding of an array's last axes, from pairs in array order."""
    leading = len(shape) - len(pairs)
    sized = zip(shape[leading:], pairs, strict=True)
    axes = tuple(resizing.padded(Rule[mode.upper()], n, *pair) for n, pair in sized)
    check_result_size(function, (*shape[:leading], *(max(axis.output, 0) for axis in axes)))
    return axes


@cached(trusted=2)
def describe_padding(function: str, shape: Shape, pad: object, mode: object) -> tuple[int, Any]:
    """Give the number of spatial axes, and the maps of all that are spatial or padded."""
    name = choice(function, "mode", mode, ("constant", *EXTENDING))
    if not (is_sequence(pad) and all(map(is_int, pad))):
        raise TypeError(
            f"{function}: expected pad to be a flat sequence of ints that starts at the last axis, "
            f"as in (left, right, top, bottom), got {pad!r}"
        )
    if len(pad) % 2 or len(pad) > 2 * len(shape):
        raise ValueError(
            f"{function}: expected pad to hold two amounts for each of the last axes of input, "
            f"got {pad!r} for shape {shape}"
        )
    amounts = bounded(function, "pad", pad, pad, -MAX_SIZE) if len(pad) else ()
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    while pairs and pairs[-1] == (0, 0):
        pairs.pop()
    rank = len(shape) - 2 if 3 <= len(shape) <= 5 else 0
    pairs += [(0, 0)] * (rank - len(pairs))
    axes = padded_axes(function, shape, tuple(reversed(pairs)), name)
    for number, axis in enumerate(axes, len(shape) - len(axes)):
        if axis.output < 0:
            raise ValueError(
                f"{function}: expected pad to leave axis {number} of shape {shape} a size of at "
                f"least 0, got {pad!r}"
            )
        if axis.rule != Rule.CONSTANT and axis.length < 1:
            raise ValueError(
                f"{function}: expected axis {number} of input to have elements for mode {name!r} "
                f"to repeat, got shape {shape} and pad {pad!r}"
            )
    return rank, axes


def _fill(function: str, value: Any, mode: str, dtype: DType) -> bytes:
    """Give the constant's bytes. A float may be rounded, but nothing may overflow or be cut off."""
    value = int(value) if is_symbolic(value) else value
    if isinstance(value, np.timedelta64) or not isinstance(
        value, (int, float, complex, np.number, np.bool_)
    ):
        raise TypeError(f"{function}: expected value to be a number, got {value!r}")
    if mode != "constant" and value != 0:
        raise ValueError(f"{function}: expected no value for mode {mode!r}, got {value!r}")
    number = value.item() if isinstance(value, np.generic) else value
    try:
        with np.errstate(all="ignore"):
            element = np.array(number if dtype.kind == "c" else number.real, dtype)
    except (OverflowError, ValueError):
        fits = False
    else:
        if dtype.kind in "fc":
            parts = (element.real, number.real), (element.imag, number.imag)
            fits = all(abs(given) == math.inf for held, given in parts if np.isinf(held))
        else:
            fits = element.item() == number
    if not fits or (number.imag and dtype.kind != "c"):
        raise ValueError(f"{function}: expected a value that {dtype} can hold, got {value!r}")
    return element.tobytes()
