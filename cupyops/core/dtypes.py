"""The one table of dtypes, and the checks of operands against it."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cupyops.core.arrays import Array, native_dtype
from cupyops.core.geometry import Shape

DType: TypeAlias = np.dtype[Any]


class Traits(NamedTuple):
    """What the library knows of a dtype.

    Elements are computed and summed in the `working` dtype, and compared as the integers `bits`.
    """

    dtype: DType
    working: DType
    bits: DType
    c_type: str
    fraction_width: int
    lowest: float


_TABLE = [
    Traits(np.dtype(name), np.dtype(working), np.dtype(bits), c_type, fraction_width, lowest)
    for name, working, bits, c_type, fraction_width, lowest in (
        ("f2", "f4", "i2", "__half", 10, -np.inf),
        ("f4", "f4", "i4", "float", 23, -np.inf),
        ("f8", "f8", "i8", "double", 52, -np.inf),
        ("i1", "i1", "i1", "signed char", 0, -(2**7)),
        ("i2", "i2", "i2", "short", 0, -(2**15)),
        ("i4", "i4", "i4", "int", 0, -(2**31)),
        ("i8", "i8", "i8", "long long", 0, -(2**63)),
        ("u1", "u1", "u1", "unsigned char", 0, 0),
        ("u2", "u2", "u2", "unsigned short", 0, 0),
        ("u4", "u4", "u4", "unsigned int", 0, 0),
        ("u8", "u8", "u8", "unsigned long long", 0, 0),
        ("b1", "b1", "u1", "bool", 0, 0),
    )
]

# By `dtype.char`, which ignores byte order. C has two names, and so two chars, for some integers.
TRAITS = {char: row for char in np.typecodes["All"] for row in _TABLE if row.dtype == char}
FLOATS = tuple(row.dtype for row in _TABLE if row.dtype.kind == "f")
FLOAT32, FLOAT64, INT32, INT64, BOOL = map(np.dtype, ("f4", "f8", "i4", "i8", "b1"))

# The chars of the dtypes that are computed in a wider one.
NARROW = frozenset(char for char, row in TRAITS.items() if row.working != row.dtype)

_KINDS = {
    "f": "a float16, float32 or float64",
    "iu": "an integer",
    "fiu": "a float16, float32, float64 or integer",
    "fiub": "a float16, float32, float64, integer or bool",
}

# The chars of the dtypes of each set of NumPy's kinds.
CHARS = {kinds: {c for c, row in TRAITS.items() if row.dtype.kind in kinds} for kinds in _KINDS}
ANY_KIND = "fiubcmMOSUV"
CHARS[ANY_KIND] = set(np.typecodes["All"])


def working_dtype(dtype: DType) -> DType:
    """Return the dtype in which elements are computed and summed."""
    return TRAITS[dtype.char].working


def geometry_dtype(*boxes: DType) -> DType:
    """Return the dtype in which the geometry of boxes with these dtypes is computed."""
    for dtype in boxes:
        if dtype.char == "d":
            return FLOAT64
    return FLOAT32


def index_dtype(plane: Shape) -> DType:
    """Return the narrower of int32 and int64 that can number the elements of a plane."""
    return INT32 if math.prod(plane) < 2**31 else INT64


def check_dtype(function: str, name: str, array: Array, kinds: str) -> None:
    """Raise a TypeError unless the dtype is in the table, and of one of NumPy's `kinds`."""
    if array.dtype.char not in CHARS[kinds]:
        raise TypeError(
            f"{function}: expected {name} to have {_KINDS[kinds]} dtype, got {native_dtype(array)}"
        )


def check_floats(function: str, **arrays: Array) -> None:
    """Raise a TypeError unless the named arrays share one of the three floating-point dtypes."""
    first = None
    for name, array in arrays.items():
        if first is None:
            first_name, first = name, array
            if first.dtype.char not in CHARS["f"]:
                raise TypeError(
                    f"{function}: expected {name} to be float16, float32 or float64, "
                    f"got {native_dtype(first)}"
                )
        elif array.dtype.char != first.dtype.char:
            raise TypeError(
                f"{function}: expected {name} to have the dtype of {first_name}, "
                f"{native_dtype(first)}, got {native_dtype(array)}"
            )
