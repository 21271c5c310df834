"""The one table of dtypes, and the checks of operands against it."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cupyops.core.arrays import Array, native_dtype
from cupyops.core.geometry import Shape

DType: TypeAlias = np.dtype[Any]


class Traits(NamedTuple):
    """What the library knows of a dtype. Floats are computed in the `working` dtype."""

    dtype: DType
    working: DType
    c_type: str
    lowest: float


_TABLE = [
    Traits(np.dtype(name), np.dtype(working), c_type, lowest)
    for name, working, c_type, lowest in (
        ("float16", "float32", "__half", -np.inf),
        ("float32", "float32", "float", -np.inf),
        ("float64", "float64", "double", -np.inf),
        ("int8", "int8", "signed char", -(2**7)),
        ("int16", "int16", "short", -(2**15)),
        ("int32", "int32", "int", -(2**31)),
        ("int64", "int64", "long long", -(2**63)),
        ("uint8", "uint8", "unsigned char", 0),
        ("uint16", "uint16", "unsigned short", 0),
        ("uint32", "uint32", "unsigned int", 0),
        ("uint64", "uint64", "unsigned long long", 0),
        ("bool", "bool", "bool", 0),
    )
]

# By `dtype.char`, which ignores byte order. C has two names, and so two chars, for some integers.
TRAITS = {char: row for char in np.typecodes["All"] for row in _TABLE if row.dtype == char}
FLOATS = tuple(row.dtype for row in _TABLE if row.dtype.kind == "f")
INTEGERS = tuple(row.dtype for row in _TABLE if row.dtype.kind in "iu")
FLOAT_CHARS = "".join(dtype.char for dtype in FLOATS)
FLOAT32, INT32, INT64, BOOL = map(np.dtype, ("float32", "int32", "int64", "bool"))

_KINDS = {
    "iu": "an integer",
    "fiu": "a float16, float32, float64 or integer",
    "fiub": "a float16, float32, float64, integer or bool",
}


def working_dtype(dtype: DType) -> DType:
    """Return the dtype in which elements are computed and summed."""
    return TRAITS[dtype.char].working


def index_dtype(plane: Shape) -> DType:
    """Return the narrower of int32 and int64 that can number the elements of a plane."""
    return INT32 if math.prod(plane) < 2**31 else INT64


def check_dtype(function: str, name: str, array: Array, kinds: str) -> None:
    """Raise a TypeError unless the dtype is in the table, and of one of NumPy's `kinds`."""
    if array.dtype.kind not in kinds or array.dtype.char not in TRAITS:
        raise TypeError(
            f"{function}: expected {name} to have {_KINDS[kinds]} dtype, got {array.dtype}"
        )


def check_floats(function: str, **arrays: Array) -> None:
    """Raise a TypeError unless the named arrays share one of the three floating-point dtypes."""
    first = None
    for name, array in arrays.items():
        if first is None:
            first_name, first = name, array
            if first.dtype.char not in FLOAT_CHARS:
                raise TypeError(
                    f"{function}: expected {name} to be float16, float32 or float64, "
                    f"got {first.dtype}"
                )
        elif array.dtype.char != first.dtype.char:
            raise TypeError(
                f"{function}: expected {name} to have the dtype of {first_name}, "
                f"{native_dtype(first)}, got {native_dtype(array)}"
            )
