"""The dtypes that operands may have."""

from cupyops.core.arrays import Array, native_dtype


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


def check_floats(function: str, **arrays: Array) -> None:
    """Raise a TypeError unless the named arrays share one of the three floating-point dtypes."""
    first = None
    for name, array in arrays.items():
        if first is None:
            first_name, first = name, array
            if first.dtype.char not in "efd":
                raise TypeError(
                    f"{function}: expected {name} to be float16, float32 or float64, "
                    f"got {first.dtype}"
                )
        elif array.dtype.char != first.dtype.char:
            raise TypeError(
                f"{function}: expected {name} to have the dtype of {first_name}, "
                f"{native_dtype(first)}, got {native_dtype(array)}"
            )
