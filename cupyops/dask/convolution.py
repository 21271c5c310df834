"""Convolution of Dask arrays."""

from collections.abc import Sequence
from functools import partial

import dask.array as da

from cupyops.autograd import call
from cupyops.core.arguments import Int, Padding, Size
from cupyops.core.arrays import Array, check_same_device
from cupyops.core.geometry import Convolution
from cupyops.core.roles import check_dtypes
from cupyops.dask.graph import check_input, map_segments, result_dtypes, sample
from cupyops.dask.halo import Segment, joined, local_window, unchanged, windowed
from cupyops.functions.convolution.checks import conv_geometry
from cupyops.functions.convolution.packed import PackedWeight, unpacked
from cupyops.functions.convolution.primitives import Conv
from cupyops.functions.operands import as_batch, as_item
from cupyops.functions.signatures import Plain


def conv1d(
    input: da.Array,
    weight: Plain | PackedWeight | da.Array,
    bias: Plain | da.Array | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
) -> da.Array:
    """Apply `cupyops.conv1d` lazily. The result's channels are one chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.from_array(np.array([[1.0, 4.0, 9.0]]), chunks=1)
    >>> cupyops.dask.conv1d(x, np.array([[[-1.0, 1.0]]])).compute()
    array([[3., 5.]])
    """
    return _conv("conv1d", 1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: da.Array,
    weight: Plain | PackedWeight | da.Array,
    bias: Plain | da.Array | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
) -> da.Array:
    """Apply `cupyops.conv2d` lazily. The result's channels are one chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> x = da.zeros((3, 8, 8), chunks=(1, 4, 8))
    >>> cupyops.dask.conv2d(x, np.ones((5, 3, 3, 3)), padding="same").chunks
    ((5,), (4, 4), (8,))
    """
    return _conv("conv2d", 2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: da.Array,
    weight: Plain | PackedWeight | da.Array,
    bias: Plain | da.Array | None = None,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: Int = 1,
) -> da.Array:
    """Apply `cupyops.conv3d` lazily. The result's channels are one chunk.

    Examples
    --------
    >>> import dask.array as da
    >>> cupyops.dask.conv3d(da.ones((1, 3, 3, 3), chunks=2), np.ones((1, 1, 3, 3, 3))).compute()
    array([[[[27.]]]])
    """
    return _conv("conv3d", 3, input, weight, bias, stride, padding, dilation, groups)


def _conv(
    function: str, rank: int, input: da.Array, weight: Array, bias: Array, *sizes: object
) -> da.Array:
    check_input(function, input)
    weight = unpacked(weight)
    operands = {"weight": weight} if bias is None else {"weight": weight, "bias": bias}
    samples = {
        name: sample(function, name, operand)
        for name, operand in {"input": input, **operands}.items()
    }
    check_same_device(function, samples)
    check_dtypes(function, Conv.operands, **samples)
    shapes = input.shape, weight.shape, None if bias is None else bias.shape
    convolution = conv_geometry(function, rank, *shapes, *sizes)
    *batch, channels = input.chunks[:-rank]
    axes = [
        *map(unchanged, batch),
        joined(channels, weight.shape[0]),
        *windowed(input.chunks, convolution.window),
    ]
    dtypes = result_dtypes(Conv(convolution), input, weight, bias)
    kernel = partial(_correlate, convolution)
    return map_segments(function, kernel, input, axes, dtypes, **operands)[0]


def _correlate(
    whole: Convolution, segments: Sequence[Segment], x: Array, w: Array, bias: Array = None
) -> tuple[Array]:
    batch = x if x.ndim == w.ndim else as_batch(x)
    y = call(
        Conv(whole._replace(window=local_window(whole.window, segments))), batch, w, bias, None
    )
    return (y if batch is x else as_item(y),)
