"""The boundary between the caller's arrays and the kernels; elements.cuh is its other half.

Arrays come in any layout, and kernels take C-ordered ones. Where an array is so already, nothing
here copies it. A channels-last array is one too, once planes.py has moved its axes.

All of this happens while a call is planned, so the arrays are outlines; see plans.py.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import cupy

from cupyops.core.arrays import Array
from cupyops.core.dtypes import INT32, INT64, geometry_dtype
from cupyops.core.geometry import Shape
from cupyops.core.layouts import is_channels_last
from cupyops.cuda.runtime.outlines import Outline
from cupyops.cuda.runtime.plans import planned, queue

_Function = TypeVar("_Function", bound=Callable[..., None])


def fills(results: int, *, channels_last: bool = False) -> Callable[[_Function], _Function]:
    """Make a kernel `planned`, and stage its last `results` arguments.

    A kernel that can write `channels_last` gets such results as they are.
    """

    def staged_for_kernel(result: Array | None) -> Array:
        if result is None or result.flags.c_contiguous:
            return result
        return result if channels_last and is_channels_last(result) else stage(result)

    def decorate(kernel: _Function) -> _Function:
        @functools.wraps(kernel)
        def run(*arguments: Any) -> None:
            staged = [staged_for_kernel(result) for result in arguments[-results:]]
            kernel(*arguments[:-results], *staged)
            for values, result in zip(staged, arguments[-results:], strict=True):
                store(values, result)

        return cast(_Function, planned(run))

    return decorate


def load(operand: Array | None, dtype: Any = None) -> Array:
    """Give an operand's values in C order, and in `dtype` if there is one."""
    if operand is None or _is_plain(operand, dtype):
        return operand
    return copied(operand, dtype)


def copied(operand: Array, dtype: Any = None) -> Array:
    """Copy an operand to new memory in C order, in `dtype` if there is one."""
    copy = empty(operand, operand.shape, dtype)
    store(operand, copy)
    return copy


def load_boxes(boxes: Array) -> Array:
    """Load boxes in their `geometry_dtype`."""
    return load(boxes, geometry_dtype(boxes.dtype))


def load_indices(indices: Array) -> Array:
    """Load indices as int64, unless they are int32."""
    return load(indices, INT32 if indices.dtype == INT32 else INT64)


def stage(result: Array | None, dtype: Any = None) -> Array:
    """Give a C-ordered array in which to build a result, in `dtype` if there is one."""
    if result is None or _is_plain(result, dtype):
        return result
    return empty(result, result.shape, dtype)


def store(values: Array | None, result: Array | None) -> None:
    """Round finished values into a result, unless they were built there."""
    if result is not None and values is not result:
        queue(operator.setitem, result, ..., values)


def clear(array: Array | None) -> None:
    """Set every element to zero."""
    if array is not None:
        queue(cupy.ndarray.fill, array, 0)


def _is_plain(array: Array, dtype: Any) -> bool:
    return bool(array.flags.c_contiguous and (dtype is None or array.dtype == dtype))


def empty(like: Array, shape: Shape, dtype: Any = None) -> Array:
    """Allocate in the plan of `like`, by default with its dtype."""
    return _temporary(cupy.empty, like, shape, dtype)


def zeros(like: Array, shape: Shape, dtype: Any = None) -> Array:
    """Allocate zeros in the plan of `like`, by default with its dtype."""
    return _temporary(cupy.zeros, like, shape, dtype)


def _temporary(allocate: Callable[..., Array], like: Array, shape: Shape, dtype: Any) -> Array:
    dtype = like.dtype if dtype is None else dtype
    derive = functools.partial(allocate, shape)
    return Outline(like.draft, shape, dtype, source=dtype, derive=derive)
