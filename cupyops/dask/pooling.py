"""Max and average pooling of Dask arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from cupyops.autograd import call, call_all
from cupyops.core import geometry
from cupyops.core.arguments import Int, Padding, Size, flag
from cupyops.core.arrays import Array, namespace
from cupyops.core.geometry import Average, Window
from cupyops.core.roles import check_dtypes
from cupyops.dask.graph import item_of, map_segments
from cupyops.dask.halo import Segment, local_window, unchanged, windowed
from cupyops.dask.operands import check_input
from cupyops.functions.pooling.checks import parse_average, pooling_window
from cupyops.functions.pooling.primitives import AvgPool, MaxPool, MaxPoolArgmax


def max_pool1d(
    input: da.Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Apply `cupyops.max_pool1d` lazily. Indices count within the whole array, not the chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.from_array(np.array([1, 9, 2, 3]), chunks=1)
    >>> da.compute(*cupyops.dask.max_pool1d(x, 2, 1, return_indices=True))
    (array([9, 9, 3]), array([1, 1, 3]))
    """
    sizes = kernel_size, stride, padding, dilation, ceil_mode
    return _max_pool("max_pool1d", 1, input, return_indices, *sizes)


def max_pool2d(
    input: da.Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Apply `cupyops.max_pool2d` lazily. Indices count within the whole array, not the chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.max_pool2d(da.zeros((8, 8), chunks=4), 3, 2, 1).chunks
    ((2, 2), (2, 2))
    """
    sizes = kernel_size, stride, padding, dilation, ceil_mode
    return _max_pool("max_pool2d", 2, input, return_indices, *sizes)


def max_pool3d(
    input: da.Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Apply `cupyops.max_pool3d` lazily. Indices count within the whole array, not the chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.max_pool3d(da.zeros((8, 8, 8), chunks=3), 2).shape
    (4, 4, 4)
    """
    sizes = kernel_size, stride, padding, dilation, ceil_mode
    return _max_pool("max_pool3d", 3, input, return_indices, *sizes)


def avg_pool1d(
    input: da.Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> da.Array:
    """Apply `cupyops.avg_pool1d` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.avg_pool1d(da.arange(6.0, chunks=3), 2).compute()
    array([0.5, 2.5, 4.5])
    """
    sizes = kernel_size, stride, padding, 1, ceil_mode
    return _avg_pool("avg_pool1d", 1, input, count_include_pad, divisor_override, *sizes)


def avg_pool2d(
    input: da.Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> da.Array:
    """Apply `cupyops.avg_pool2d` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.avg_pool2d(da.zeros((8, 8), chunks=4), 3, 1, "same").chunks
    ((4, 4), (4, 4))
    """
    sizes = kernel_size, stride, padding, 1, ceil_mode
    return _avg_pool("avg_pool2d", 2, input, count_include_pad, divisor_override, *sizes)


def avg_pool3d(
    input: da.Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Int | None = None,
) -> da.Array:
    """Apply `cupyops.avg_pool3d` lazily.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.avg_pool3d(da.ones((4, 4, 4), chunks=3), 4).compute()
    array([[[1.]]])
    """
    sizes = kernel_size, stride, padding, 1, ceil_mode
    return _avg_pool("avg_pool3d", 3, input, count_include_pad, divisor_override, *sizes)


def _max_pool(
    function: str, rank: int, input: da.Array, return_indices: object, *sizes: object
) -> da.Array | tuple[da.Array, da.Array]:
    check_input(function, input)
    check_dtypes(function, MaxPool.operands, input=input)
    window = pooling_window(function, rank, input.shape, *sizes)
    axes = _axes(input, window)
    if not flag(function, "return_indices", return_indices):
        return map_segments(function, partial(_maxima, window), input, axes)
    both = map_segments(function, partial(_maxima_and_indices, window), input, axes)
    return item_of(both, 0, both.dtype), item_of(both, 1, np.int64)


def _avg_pool(
    function: str, rank: int, input: da.Array, count_pad: object, divisor: object, *sizes: object
) -> da.Array:
    check_input(function, input)
    check_dtypes(function, AvgPool.operands, input=input)
    window = pooling_window(function, rank, input.shape, *sizes)
    average = parse_average(function, window, count_pad, divisor)
    return averaged(function, input, window, average)


def averaged(function: str, input: da.Array, window: Window, average: Average) -> da.Array:
    """Average a checked input over `window`, which is that of `average`."""
    return map_segments(function, partial(_averages, window, average), input, _axes(input, window))


def _axes(input: da.Array, window: Window) -> list[list[Segment]]:
    return [*map(unchanged, input.chunks[: -window.rank]), *windowed(input.chunks, window)]


def _maxima(window: Window, segments: Sequence[Segment], x: Array) -> Array:
    return call(MaxPool(local_window(window, segments)), x)


def _maxima_and_indices(
    window: Window, segments: Sequence[Segment], x: Array
) -> tuple[Array, Array]:
    y, argmax = call_all(MaxPoolArgmax(local_window(window, segments)), x)
    local, indices, pitch = argmax.astype(np.int64), 0, 1
    for segment, length in zip(segments[::-1], geometry.input_shape(window)[::-1], strict=False):
        indices = indices + (local % segment.size + segment.start) * pitch
        local, pitch = local // segment.size, pitch * length
    return y, namespace(x).where(argmax < 0, -1, indices)


def _averages(window: Window, average: Average, segments: Sequence[Segment], x: Array) -> Array:
    return call(AvgPool(average._replace(window=local_window(window, segments))), x)
