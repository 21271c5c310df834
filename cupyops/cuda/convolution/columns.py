"""Dense convolution: column matrices, a chunk at a time, multiplied by cuBLAS.

Operands are C-contiguous, not empty, and on the current device.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, NARROW, working_dtype
from cupyops.core.geometry import Window
from cupyops.cuda.runtime.boundary import empty, load, stage, store, zeros
from cupyops.cuda.runtime.cublas import LONGEST_SUM, matmul
from cupyops.cuda.runtime.indexing import WORKSPACE_BYTES, Divisor, divisor
from cupyops.cuda.runtime.launch import Kernel, blocks_for, index_type, variants
from cupyops.cuda.runtime.window_axes import HEADERS, bundles, index_for, prepare

# The weight gradient is a small matrix of long sums, which fills the card only if they are cut up.
SHORTEST_SEGMENT = 512
# Smaller images make products too thin to take one by one.
_SMALLEST_IMAGE_AS_MATRIX = 64

_FILES = (*HEADERS, "convolution/columns.cu")
_UNFOLD = Kernel("unfold", _FILES, variants(T=FLOATS))
_FOLD = Kernel("fold", _FILES, variants(T=FLOATS))
_STORE_PRODUCT = Kernel("store_product", _FILES, variants(T=FLOATS))


class Chunk(NamedTuple):
    """A run of positions, numbered through all images of a batch."""

    first: int
    size: Divisor


def conv(x: Array, w: Array, bias: Array | None, window: Window, groups: int, y: Array) -> None:
    """Multiply the weights by the columns of `x`."""
    batch, filters, outputs = x.shape[0], w.shape[0], math.prod(window.output)
    weights = _weight_matrices(w, groups)
    if _is_own_columns(x, window):
        _mix_channels(weights, x, bias, y)
        return
    for chunk in _chunks(x, window, rows=groups * weights.shape[2] + filters):
        product = matmul(weights, _unfold(x, window, groups, chunk)[0])
        count = bundles(filters) * chunk.size.value
        index = index_type(product, batch * filters, batch * outputs)
        inputs = (product, bias, chunk, divisor(outputs), filters, count)
        _STORE_PRODUCT(inputs, (y,), grid=blocks_for(count), T=x.dtype, Index=index)
        del product, inputs  # before the next chunk is allocated


def conv_input_grad(
    gy: Array, w: Array, bias: Array | None, window: Window, groups: int, gx: Array
) -> None:
    """Multiply `gy` by the transposed weights, and fold the resulting columns into images."""
    weights = _weight_matrices(w, groups).swapaxes(1, 2)
    if _is_own_columns(gy, window):
        _mix_channels(weights, gy, bias, gx)
        return
    chunks = list(_chunks(gy, window, rows=groups * weights.shape[1] + gy.shape[1]))
    whole_images = chunks[0].size.value >= math.prod(window.output)
    sums = gx if whole_images else stage(gx, weights.dtype)
    if not whole_images:
        sums.fill(0)
    for chunk in chunks:
        gy_columns = _unfold(gy, _pointwise(window), groups, chunk)[0]
        _fold(matmul(weights, gy_columns), bias, window, chunk, sums, whole_images=whole_images)
        del gy_columns
    if not whole_images:
        _add_bias(sums, bias)
        store(sums, gx)


def conv_weight_grad(x: Array, gy: Array, window: Window, groups: int, gw: Array) -> None:
    """Multiply the columns of `x` by `gy` in segments, and add up the segments' products."""
    filters, rows = gy.shape[1], x.shape[1] * math.prod(window.kernel)
    # Long enough that the products take at most half the room of the columns.
    longest = min(max(SHORTEST_SEGMENT, 2 * filters // groups), LONGEST_SUM)
    total = zeros(x, (groups, rows // groups, filters // groups), working_dtype(x.dtype))
    for chunk in _chunks(x, window, rows=2 * (rows + filters)):
        segments = blocks_for(chunk.size.value, longest)
        total += matmul(
            _unfold(x, window, groups, chunk, segments),
            _unfold(gy, _pointwise(window), groups, chunk, segments).swapaxes(2, 3),
        ).sum(axis=0)
    store(total.swapaxes(1, 2), gw.reshape(groups, filters // groups, rows // groups))


def _chunks(images: Array, window: Window, rows: int) -> Iterator[Chunk]:
    """Cut the outputs so that `rows` numbers for each fit the workspace: in images, if one fits."""
    outputs = math.prod(window.output)
    total = images.shape[0] * outputs
    size = max(WORKSPACE_BYTES // (rows * working_dtype(images.dtype).itemsize), 1)
    if size > outputs:
        size -= size % outputs
    for first in range(0, total, size):
        yield Chunk(first, divisor(min(size, total - first)))


def _unfold(x: Array, window: Window, groups: int, chunk: Chunk, segments: int = 1) -> Array:
    """Give a chunk's columns as (segment, group, channel and tap, column)."""
    batch, channels = x.shape[:2]
    length = blocks_for(chunk.size.value, segments)
    rows = channels // groups * math.prod(window.kernel)
    columns = empty(x, (segments, groups, rows, length), working_dtype(x.dtype))
    windows, padded = prepare(window), segments * length
    count = bundles(channels) * window.kernel[0] * window.kernel[1] * padded
    index = index_for(window, columns.size, batch * channels, batch * windows.outputs)
    inputs = (x, windows, chunk, divisor(padded), divisor(length), channels, count)
    _UNFOLD(inputs, (columns,), grid=blocks_for(count), T=x.dtype, Index=index)
    return columns


def _fold(
    columns: Array,
    bias: Array | None,
    window: Window,
    chunk: Chunk,
    gx: Array,
    *,
    whole_images: bool,
) -> None:
    """Write a chunk's images with their bias, or else add its share to the sums in `gx`."""
    windows, (batch, channels) = prepare(window), gx.shape[:2]
    if whole_images:
        first, size = (
            n // windows.outputs * windows.inputs for n in (chunk.first, chunk.size.value)
        )
        reached, outputs = Chunk(first, divisor(size)), (None, gx)
    else:
        reached, outputs, bias = _inputs_reached(window, chunk), (gx, None), None
    count = bundles(channels) * reached.size.value
    positions = batch * max(windows.inputs, windows.outputs)
    index = index_for(window, columns.size, count, batch * channels, positions)
    inputs = (columns, bias, windows, chunk, reached, channels, count)
    _FOLD(inputs, outputs, grid=blocks_for(count), T=gx.dtype, Index=index)


def _inputs_reached(window: Window, chunk: Chunk) -> Chunk:
    """Give a run of inputs that holds all that a chunk's windows read."""
    windows = prepare(window)
    low, first = divmod(chunk.first, windows.outputs)
    high, last = divmod(chunk.first + chunk.size.value - 1, windows.outputs)
    wraps, step = low != high, windows.outputs
    for axis in windows[:3]:
        n, stride = axis.input.value, axis.stride.value
        step //= axis.output.value
        (start, first), (stop, last) = divmod(first, step), divmod(last, step)
        reach = (axis.kernel.value - 1) * axis.dilation.value
        ends = (
            (0, n) if wraps else (start * stride - axis.before, stop * stride + reach - axis.before)
        )
        lowest, highest = (min(max(end, 0), n - 1) for end in ends)
        low, high = low * n + lowest, high * n + highest
        wraps = wraps or start != stop
    return Chunk(low, divisor(high - low + 1))


def _pointwise(window: Window) -> Window:
    """Give the window whose columns are the outputs of `window`, channel by channel."""
    ones, none = (1, 1, 1), (0, 0, 0)
    return Window(window.rank, window.output, window.output, ones, ones, ones, none, none)


def _is_own_columns(images: Array, window: Window) -> bool:
    """Say whether cuBLAS can take the images as they are. CuPy would widen all of a float16."""
    size = math.prod(window.input)
    return (
        window.kernel == window.stride == (1, 1, 1)
        and window.input == window.output
        and not any(window.before)
        and images.dtype.char not in NARROW
        and (images.shape[0] == 1 or size >= _SMALLEST_IMAGE_AS_MATRIX)
        and index_type(size) is np.int32
    )


def _mix_channels(weights: Array, images: Array, bias: Array | None, mixed: Array) -> None:
    (groups, targets, sources), batch = weights.shape, len(images)
    columns = images.reshape(batch, groups, sources, -1)
    matmul(weights, columns, out=mixed.reshape(batch, groups, targets, -1))
    _add_bias(mixed, bias)


def _add_bias(images: Array, bias: Array | None) -> None:
    if bias is not None:
        images += bias.reshape(-1, *(1,) * (images.ndim - 2))


def _weight_matrices(w: Array, groups: int) -> Array:
    return load(w, working_dtype(w.dtype)).reshape(groups, w.shape[0] // groups, -1)
