"""Convolution of Dask arrays, and its transpose."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da

from cupyops.autograd import call
from cupyops.core.arguments import Int, Padding, Size, choice
from cupyops.core.arrays import Array, check_same_device, native_dtype
from cupyops.core.geometry import Convolution
from cupyops.dask.blocks import Reader
from cupyops.dask.graph import map_chunks, map_segments, rechunked, whole
from cupyops.dask.halo import Segment, joined, local_window, unchanged, windowed
from cupyops.dask.layers import Index, Task, of_objects
from cupyops.dask.operands import Operand, check_input, constant, samples, token_of
from cupyops.dask.padding import padded
from cupyops.functions.convolution.checks import conv_geometry, transposed_geometry
from cupyops.functions.convolution.epilogue import ActivationName, check_residual, parse_activation
from cupyops.functions.convolution.packed import PackedWeight, unpacked
from cupyops.functions.convolution.primitives import Conv, ConvInputGrad
from cupyops.functions.operands import as_batch, as_item, checked_arrays
from cupyops.functions.resizing.padding import EXTENDING, padded_axes


def conv1d(
    input: da.Array,
    weight: Operand | PackedWeight,
    bias: Operand | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
    *,
    activation: ActivationName | None = None,
    residual: Operand | None = None,
    padding_mode: str = "zeros",
) -> da.Array:
    """Apply `cupyops.conv1d` lazily. The result's channels are one chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.from_array(np.array([[1.0, 4.0, 9.0]]), chunks=1)
    >>> cupyops.dask.conv1d(x, np.array([[[-1.0, 1.0]]])).compute()
    array([[3., 5.]])
    """
    operands, sizes = (input, weight, bias, residual), (stride, padding, dilation, groups)
    return _convolve("conv1d", 1, False, operands, activation, sizes, padding_mode)


def conv2d(
    input: da.Array,
    weight: Operand | PackedWeight,
    bias: Operand | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
    *,
    activation: ActivationName | None = None,
    residual: Operand | None = None,
    padding_mode: str = "zeros",
) -> da.Array:
    """Apply `cupyops.conv2d` lazily. The result's channels are one chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.zeros((3, 8, 8), chunks=(1, 4, 8))
    >>> cupyops.dask.conv2d(x, np.ones((5, 3, 3, 3)), padding="same").chunks
    ((5,), (4, 4), (8,))
    """
    operands, sizes = (input, weight, bias, residual), (stride, padding, dilation, groups)
    return _convolve("conv2d", 2, False, operands, activation, sizes, padding_mode)


def conv3d(
    input: da.Array,
    weight: Operand | PackedWeight,
    bias: Operand | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
    *,
    activation: ActivationName | None = None,
    residual: Operand | None = None,
    padding_mode: str = "zeros",
) -> da.Array:
    """Apply `cupyops.conv3d` lazily. The result's channels are one chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.conv3d(da.ones((1, 3, 3, 3), chunks=2), np.ones((1, 1, 3, 3, 3))).compute()
    array([[[[27.]]]])
    """
    operands, sizes = (input, weight, bias, residual), (stride, padding, dilation, groups)
    return _convolve("conv3d", 3, False, operands, activation, sizes, padding_mode)


def conv_transpose1d(
    input: da.Array,
    weight: Operand | PackedWeight,
    bias: Operand | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
    *,
    activation: ActivationName | None = None,
    residual: Operand | None = None,
) -> da.Array:
    """Apply `cupyops.conv_transpose1d` lazily. Chunks grow by the stride; the channels are one.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.from_array(np.array([[1.0, 2.0]]), chunks=1)
    >>> cupyops.dask.conv_transpose1d(x, np.ones((1, 1, 3)), stride=2).compute()
    array([[1., 1., 3., 2., 2.]])
    """
    operands = input, weight, bias, residual
    sizes = stride, padding, output_padding, groups, dilation
    return _convolve("conv_transpose1d", 1, True, operands, activation, sizes)


def conv_transpose2d(
    input: da.Array,
    weight: Operand | PackedWeight,
    bias: Operand | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
    *,
    activation: ActivationName | None = None,
    residual: Operand | None = None,
) -> da.Array:
    """Apply `cupyops.conv_transpose2d` lazily. Chunks grow by the stride; the channels are one.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.zeros((3, 8, 8), chunks=(1, 5, 8))
    >>> cupyops.dask.conv_transpose2d(x, np.ones((3, 5, 4, 4)), stride=2, padding=1).chunks
    ((5,), (10, 6), (16,))
    """
    operands = input, weight, bias, residual
    sizes = stride, padding, output_padding, groups, dilation
    return _convolve("conv_transpose2d", 2, True, operands, activation, sizes)


def conv_transpose3d(
    input: da.Array,
    weight: Operand | PackedWeight,
    bias: Operand | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    output_padding: Size = 0,
    groups: Int = 1,
    dilation: Size = 1,
    *,
    activation: ActivationName | None = None,
    residual: Operand | None = None,
) -> da.Array:
    """Apply `cupyops.conv_transpose3d` lazily. Chunks grow by the stride; the channels are one.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.zeros((1, 4, 3, 3, 3), chunks=2)
    >>> cupyops.dask.conv_transpose3d(x, np.ones((4, 2, 2, 2, 2)), stride=2).shape
    (1, 2, 6, 6, 6)
    """
    operands = input, weight, bias, residual
    sizes = stride, padding, output_padding, groups, dilation
    return _convolve("conv_transpose3d", 3, True, operands, activation, sizes)


def _convolve(
    function: str,
    rank: int,
    transposed: bool,
    operands: tuple[Any, Any, Any, Any],
    activation: object,
    sizes: tuple[object, ...],
    padding_mode: object = "zeros",
) -> da.Array:
    input, weight, bias, residual = operands
    others = samples(function, weight=unpacked(weight), bias=bias, residual=residual)
    checked_arrays(function, Conv.operands, check_input(function, input), *others.values())
    kind, describe = (ConvInputGrad, transposed_geometry) if transposed else (Conv, conv_geometry)
    shapes = input.shape, weight.shape, None if bias is None else bias.shape
    window, groups, _ = describe(function, rank, *shapes, *sizes)
    mode = choice(function, "padding_mode", padding_mode, ("zeros", *EXTENDING))
    if mode != "zeros" and any(window.before + window.after):
        pairs = tuple(zip(window.before, window.after, strict=True))[-rank:]
        input = padded(function, input, padded_axes(function, input.shape, pairs, mode), mode)
        stride, _, dilation, _ = sizes
        shapes = input.shape, *shapes[1:]
        window = conv_geometry(function, rank, *shapes, stride, 0, dilation, groups).window
    convolution = Convolution(window, groups, parse_activation(function, activation))

    item = kind.item_shape(convolution, weight.shape)
    *batch, channels = input.chunks[:-rank]
    axes = [
        *map(unchanged, batch),
        joined(channels, item[0]),
        *windowed(input.chunks, window, transposed),
    ]
    if residual is not None:
        check_residual(function, residual, input.shape[: -rank - 1] + item)
        chunks = [tuple(segment.outputs for segment in axis) for axis in axes]
        residual = rechunked(function, "residual", residual, chunks)
    return map_segments(
        function,
        partial(_correlate, function, transposed, convolution),
        input,
        axes,
        weight=_packed(function, weight),
        bias=whole(function, "bias", bias),
        residual=residual,
    )


def _packed(function: str, weight: Any) -> da.Array:
    """Put one `PackedWeight` in the graph. A worker keeps it, with its forms, for all its tasks."""
    if isinstance(weight, da.Array):
        return map_chunks(function, partial(_pack), whole(function, "weight", weight))
    packed = weight if isinstance(weight, PackedWeight) else PackedWeight(constant(weight))
    return of_objects(f"weight-{token_of(packed.array)}", partial(_holding, packed), (1,), [])


def _pack(segments: Sequence[Segment], weight: Array) -> PackedWeight:
    return PackedWeight(weight)


def _holding(weight: PackedWeight, index: Index) -> Task:
    return _itself, weight


def _itself(weight: PackedWeight) -> PackedWeight:
    return weight


def _correlate(
    function: str,
    transposed: bool,
    convolution: Convolution,
    segments: Sequence[Segment],
    x: Array,
    weight: PackedWeight,
    bias: Array | None,
    residual: Array | None,
) -> Array:
    check_same_device(function, {"input": x, "weight": weight.array})
    if residual is not None:
        shape = tuple(segment.outputs for segment in segments)
        residual = Reader(function, "residual", native_dtype(x)).checked(residual, shape)
    local = convolution._replace(window=local_window(convolution.window, segments, transposed))
    primitive = ConvInputGrad(local) if transposed else Conv(local)
    if x.ndim == weight.ndim:
        return call(primitive, x, weight.array, bias, residual)
    return as_item(call(primitive, as_batch(x), weight.array, bias, as_batch(residual)))
