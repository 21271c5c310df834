"""A CuPy that does no work, and is as cheap as Python allows, so that our own time stands out.

Arrays have no data, and read as zero. NumPy works out each view or result once, on an array that
has none either. To add a routine, name it in one of the lists at the end.
"""

import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided


def _nothing(*arguments: Any, **options: Any) -> int:
    return 0


class Device:
    """The only GPU."""

    id = 0
    __enter__ = _nothing

    def __init__(self, device: int = 0) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


class Stream:
    """The only stream."""

    is_capturing = synchronize = _nothing


class RawKernel:
    """Neither compiles nor launches."""

    def __init__(self, code: str, name: str, options: tuple[str, ...] = ()) -> None:
        pass

    def __call__(self, grid: Any, block: Any, args: Any) -> None:
        """Do nothing."""


class _Layout:
    """The attributes that arrays of one shape, dtype and strides share."""

    def __init__(self, shape: Any, dtype: Any, strides: Any = None) -> None:
        if strides is None:
            dense = np.empty(shape, dtype)
            shape, strides = dense.shape, dense.strides
        self.phantom = like = as_strided(np.empty(1, dtype), shape, strides)
        flags = SimpleNamespace(
            c_contiguous=like.flags.c_contiguous, f_contiguous=like.flags.f_contiguous
        )
        self.attributes = (like.shape, like.strides, like.dtype, like.ndim, like.size, flags)
        self.views: dict[Any, _Layout] = {}


_layout = functools.cache(_Layout)


def _layout_of(view: np.ndarray) -> _Layout:
    return _layout(view.shape, view.dtype, view.strides)


class ndarray:
    """An array's description. Its views are taken to start where it does."""

    __slots__ = ("__weakref__", "dtype", "flags", "layout", "ndim", "shape", "size", "strides")
    base, device, data = None, Device(), SimpleNamespace(ptr=0, device_id=0)
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(lambda self: self.transpose())
    __setitem__ = fill = item = __int__ = _nothing

    def __init__(self, layout: _Layout) -> None:
        self.layout = layout
        self.shape, self.strides, self.dtype, self.ndim, self.size, self.flags = layout.attributes

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "ndarray":
        if isinstance(key, ndarray):
            return empty((*key.shape, *self.shape[1:]), self.dtype)
        try:
            return _indexed(self, key)
        except TypeError:  # Slices cannot be hashed before Python 3.12.
            return ndarray(_layout_of(self.layout.phantom[key]))

    def get(self) -> np.ndarray:
        """Download."""
        return np.zeros(self.shape, self.dtype)

    def astype(self, dtype: Any, order: str = "K", *, copy: bool = True) -> "ndarray":
        """Convert."""
        return empty(self.shape, dtype) if copy or dtype != self.dtype else self


def empty(shape: Any, dtype: Any = float) -> ndarray:
    """Allocate."""
    return ndarray(_layout(shape, dtype))


def asarray(values: Any, dtype: Any = None) -> ndarray:
    """Upload."""
    if isinstance(values, ndarray):
        return values
    values = np.asarray(values, dtype)
    return empty(values.shape, values.dtype)


def _viewer(function: Callable[..., Any]) -> Callable[..., ndarray]:
    def view(array: ndarray, *arguments: Any) -> ndarray:
        views, key = array.layout.views, (function, arguments)
        if (layout := views.get(key)) is None:
            layout = views[key] = _layout_of(function(array.layout.phantom, *arguments))
        return ndarray(layout)

    return view


def _like_first(array: ndarray, *others: Any, **options: Any) -> ndarray:
    return ndarray(array.layout)


def _positions(array: ndarray, *others: Any, **options: Any) -> ndarray:
    return empty(array.shape, np.int64)


def install() -> Any:
    """Make this what ``import cupy`` gives, and return it."""
    sys.modules["cupy"] = sys.modules[__name__]
    return sys.modules["cupy"]


__version__ = "14.2.0"
_stream = Stream()
_CUBLAS_CONSTANTS = ("OP_N", "OP_T", "COMPUTE_32F", "COMPUTE_64F", "GEMM_DEFAULT")
cuda = SimpleNamespace(
    Device=Device,
    get_current_stream=lambda: _stream,
    get_cublas_handle=_nothing,
    runtime=SimpleNamespace(
        getDevice=_nothing,
        getDeviceProperties=lambda device: {"major": 9},
        CUDA_R_16F=0,
        CUDA_R_32F=0,
        CUDA_R_64F=0,
    ),
    cublas=SimpleNamespace(
        gemmEx=_nothing,
        gemmStridedBatchedEx=_nothing,
        **{f"CUBLAS_{name}": 0 for name in _CUBLAS_CONSTANTS},
    ),
)
zeros, moveaxis, _indexed = empty, _viewer(np.moveaxis), _viewer(np.ndarray.__getitem__)
ndarray.argsort = ndarray.searchsorted = _positions
for _name in ("transpose", "swapaxes", "view"):
    setattr(ndarray, _name, _viewer(getattr(np.ndarray, _name)))
ndarray.reshape = _viewer(lambda like, *shape: np.empty(like.shape, like.dtype).reshape(*shape))
for _name in ("copy", "__add__", "__iadd__", "__rsub__", "__mul__"):
    setattr(ndarray, _name, _like_first)
