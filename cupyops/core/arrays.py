"""Recognising NumPy and CuPy arrays, without importing CuPy."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from cupyops.core.foreign import Foreign

Array: TypeAlias = Any  # numpy.ndarray or cupy.ndarray; CuPy is optional and has no type stubs

_ONE_CPU = nullcontext()
_WITHOUT_GPU: Any = (np.ndarray, Foreign)  # An adapter sees to its own tensors' devices.


def is_array(value: object) -> bool:
    """Tell whether a value is a NumPy or CuPy array."""
    return isinstance(value, (np.ndarray, gpu_array_type()))


def gpu_array_type() -> Any:
    """Give CuPy's array type. Until CuPy is imported nobody holds one, so give no types."""
    return getattr(sys.modules.get("cupy"), "ndarray", ())


def check_array(function: str, name: str, value: object) -> Array:
    """Return an argument as a plain array, without a copy, or raise a TypeError that names it."""
    if type(value) is np.ndarray:
        return value
    # Touching `np.ma` would import it, which is slow.
    if isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        came = "a masked array, whose mask would be ignored; pass its .filled(value)"
    elif isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    elif is_array(value) or isinstance(value, Foreign):
        return value
    elif isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        came = "a torch.Tensor; the operators in cupyops.torch take tensors"
    elif isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ())):
        came = "a Dask array; the operators in cupyops.dask take those"
    else:
        came = type_name(value)
    raise TypeError(f"{function}: expected {name} to be a NumPy or CuPy array, got {came}")


def check_same_device(function: str, arrays: Mapping[str, Array | None]) -> None:
    """Raise a TypeError unless the named arrays, None aside, are all on one device."""
    first_name = first_device = None
    for name, array in arrays.items():
        if array is None or isinstance(array, Foreign):
            continue
        device = device_name(array)
        if first_device is None:
            first_name, first_device = name, device
        elif device != first_device:
            raise TypeError(
                f"{function}: expected {name} to be on the same device as {first_name}, "
                f"{first_device}, got {device}"
            )


def device_name(array: Array) -> str:
    """Say where an array lives."""
    return "the CPU (NumPy)" if isinstance(array, np.ndarray) else f"GPU {array.device.id} (CuPy)"


def type_name(value: object) -> str:
    """Name a value's type for an error message."""
    kind = type(value)
    if kind.__module__ == "builtins":
        return "None" if value is None else kind.__name__
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def namespace(array: Array) -> ModuleType:
    """Return NumPy or CuPy, whichever made the array."""
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def on_device(array: Array) -> AbstractContextManager[object]:
    """Make the array's device current, for the length of a ``with`` block."""
    return _ONE_CPU if isinstance(array, _WITHOUT_GPU) else array.device


def converted(array: Array, dtype: Any, copy: bool = False) -> Array:
    """Give an array in `dtype`, on its own device. It is copied only if need be, or if asked."""
    if isinstance(array, _WITHOUT_GPU):
        return array.astype(dtype, copy=copy)
    if not copy and array.dtype == dtype:
        return array
    with array.device:
        return array.astype(dtype, copy=copy)


def to_host(array: Array) -> np.ndarray[Any, Any]:
    """Give a NumPy array as it is, and copy a CuPy array to one."""
    return array if isinstance(array, np.ndarray) else array.get()


def native_dtype(array: Array) -> np.dtype[Any]:
    """Return the array's dtype in this machine's byte order."""
    dtype: np.dtype[Any] = array.dtype
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def unstrided(array: Array) -> Array:
    """Copy a strided array, on which NumPy may round a transcendental function differently."""
    return array if array.flags.c_contiguous or array.flags.f_contiguous else array.copy()
