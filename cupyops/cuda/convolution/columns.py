"""Dense convolution: column matrices, a chunk at a time, multiplied by cuBLAS.

Images are C-ordered or channels-last, not empty, and on the current device. A matrix has a column
for each pixel, and is stored either way round. *By pixel*, a column is contiguous and lists the
channels within each tap, as channels-last images do. Otherwise a row is contiguous, and a column
lists the taps within each channel, as C-ordered weights do.
"""

import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, NARROW, working_dtype
from cupyops.core.geometry import Window
from cupyops.core.layouts import is_channels_last
from cupyops.cuda.runtime.boundary import clear, empty, load, store, zeros
from cupyops.cuda.runtime.channels_last import store_channels_last, to_channels_last
from cupyops.cuda.runtime.cublas import LONGEST_SUM, matmul
from cupyops.cuda.runtime.epilogue import EPILOGUE_HEADERS, Epilogue, finish, stage_sums
from cupyops.cuda.runtime.indexing import WORKSPACE_BYTES, Divisor, divisor
from cupyops.cuda.runtime.launch import Kernel, blocks_for, index_type, variants
from cupyops.cuda.runtime.planes import bundles, channels_moved, is_interleaved, stored
from cupyops.cuda.runtime.plans import queue
from cupyops.cuda.runtime.sums import sum_over
from cupyops.cuda.runtime.window_axes import HEADERS, index_for, prepare

# The weight gradient is a small matrix of long sums, which fills the card only if they are cut up.
SHORTEST_SEGMENT = 512
# Smaller images make products too thin to take one by one.
_SMALLEST_IMAGE_AS_MATRIX = 64
# With fewer channels, a tap of a column stored by pixel would fill too little of a cache line.
FEWEST_CHANNELS_BY_PIXEL = 16

_FILES = (*HEADERS, *EPILOGUE_HEADERS, "convolution/columns.cu")
_UNFOLD = Kernel("unfold", _FILES, variants(T=FLOATS))
_FOLD = Kernel("fold", _FILES, variants(T=FLOATS))
_STORE_PRODUCT = Kernel("store_product", _FILES, variants(T=FLOATS))


class Chunk(NamedTuple):
    """A run of positions, numbered through all images of a batch."""

    first: int
    size: Divisor


class Matrices(NamedTuple):
    """The steps between the elements of column matrices."""

    channels: Divisor
    segment: int
    group: int
    channel: int
    tap: int
    column: int


def conv(x: Array, w: Array, epilogue: Epilogue, window: Window, groups: int, y: Array) -> None:
    """Multiply the weights by the columns of `x`."""
    by_pixel = _suits_pixels(x)
    weights = _weight_matrices(w, groups, by_pixel)
    if _try_mixing_channels(weights, x, epilogue, window, y):
        return
    in_place = is_interleaved(y) and _is_one_matrix(y, groups)
    # CuPy takes a transposed operand as it is only in a single product.
    product_by_pixel = is_interleaved(y) if groups == 1 else by_pixel
    for chunk in _chunks(x, window, rows=groups * weights.shape[2] + y.shape[1]):
        columns = _unfold(x, window, groups, chunk, by_pixel)[0]
        if in_place:
            matmul(columns[0].T, weights[0].T, out=_pixels(y, chunk))
        else:
            product = _multiply(weights, columns, product_by_pixel)
            _store_product(product, product_by_pixel, epilogue, chunk, y)
    if in_place:
        finish(stage_sums(y), epilogue, y)


def conv_input_grad(
    gy: Array, w: Array, epilogue: Epilogue, window: Window, groups: int, gx: Array
) -> None:
    """Multiply `gy` by the transposed weights, and fold the resulting columns into images."""
    by_pixel = _suits_pixels(gx)
    weights = _weight_matrices(w, groups, by_pixel).swapaxes(1, 2)
    if _try_mixing_channels(weights, gy, epilogue, window, gx):
        return
    chunks = list(_chunks(gy, window, rows=groups * weights.shape[1] + gy.shape[1]))
    running = None
    if chunks[0].size.value < math.prod(window.output):
        running = stage_sums(gx)
        clear(running)
    gy_by_pixel = _suits_pixels(gy) if groups == 1 else by_pixel
    for chunk in chunks:
        gy_columns = _unfold(gy, _pointwise(window), groups, chunk, gy_by_pixel)[0]
        columns = _multiply(weights, gy_columns, by_pixel)
        _fold(columns, by_pixel, epilogue, window, chunk, running, gx)
    if running is not None:
        finish(running, epilogue, gx)


def conv_weight_grad(x: Array, gy: Array, window: Window, groups: int, gw: Array) -> None:
    """Multiply the columns of `x` by `gy` in segments, and add up the segments' products."""
    if _is_pointwise(x, window) and _is_one_matrix(x, groups) and _is_one_matrix(gy, groups):
        matmul(_pixels(gy).T, _pixels(x), out=gw.reshape(gw.shape[:2]))
        return
    filters, rows = gy.shape[1], x.shape[1] * math.prod(window.kernel)
    # Long enough that the products take at most half the room of the columns.
    longest = min(max(SHORTEST_SEGMENT, 2 * filters // groups), LONGEST_SUM)
    # The right factor is the one that is stored by pixel, or CuPy would transpose it.
    by_pixel = _suits_pixels(x)
    gy_by_pixel = is_interleaved(gy) and not by_pixel
    sides = (filters // groups, rows // groups)
    total = zeros(x, (groups, *(sides if by_pixel else sides[::-1])), working_dtype(x.dtype))
    for chunk in _chunks(x, window, rows=2 * (rows + filters)):
        segments = blocks_for(chunk.size.value, longest)
        left = _unfold(x, window, groups, chunk, by_pixel, segments)
        right = _unfold(gy, _pointwise(window), groups, chunk, gy_by_pixel, segments)
        if by_pixel:
            left, right = right, left
        queue(operator.iadd, total, sum_over(matmul(left, right.swapaxes(2, 3)), 0))
    if by_pixel:
        store_channels_last(total.reshape(filters, -1, gw.shape[1]), gw)
    else:
        store(total.swapaxes(1, 2), gw.reshape(groups, *sides))


def _suits_pixels(images: Array) -> bool:
    """Say whether the columns of these images are best stored by pixel."""
    return is_interleaved(images) and images.shape[1] >= FEWEST_CHANNELS_BY_PIXEL


def _steps(groups: int, channels: int, taps: int, length: int, by_pixel: bool) -> Matrices:
    """Describe matrices of `length` columns, whose `channels` are shared among the groups."""
    width = channels // groups
    within = (1, width, width * taps) if by_pixel else (taps * length, length, 1)
    return Matrices(divisor(width), channels * taps * length, width * taps * length, *within)


def _multiply(weights: Array, columns: Array, by_pixel: bool) -> Array:
    """Give each group's product as it is stored, which by pixel is transposed."""
    if by_pixel:
        return matmul(columns.swapaxes(1, 2), weights.swapaxes(1, 2))
    return matmul(weights, columns)


def _chunks(images: Array, window: Window, rows: int) -> Iterator[Chunk]:
    """Cut the outputs so that `rows` numbers for each fit the workspace: in images, if one fits."""
    outputs = math.prod(window.output)
    total = images.shape[0] * outputs
    size = max(WORKSPACE_BYTES // (rows * working_dtype(images.dtype).itemsize), 1)
    if size > outputs:
        size -= size % outputs
    for first in range(0, total, size):
        yield Chunk(first, divisor(min(size, total - first)))


def _unfold(
    x: Array, window: Window, groups: int, chunk: Chunk, by_pixel: bool, segments: int = 1
) -> Array:
    """View a chunk's columns as (segment, group, row, column). They may be `x` itself."""
    if segments == 1 and _is_pointwise(x, window) and _is_one_matrix(x, groups):
        return _pixels(x, chunk).T[None, None]
    (batch, channels), taps = x.shape[:2], math.prod(window.kernel)
    rows, length = channels // groups * taps, blocks_for(chunk.size.value, segments)
    sides = (length, rows) if by_pixel else (rows, length)
    columns = empty(x, (segments, groups, *sides), working_dtype(x.dtype))
    windows, padded, source = prepare(window), segments * length, stored(x)
    steps = _steps(groups, channels, taps, length, by_pixel)
    shares = bundles(channels, channels if by_pixel else 1)
    count = shares.threads * window.kernel[0] * window.kernel[1] * padded
    counts = (columns.size, batch * channels, batch * windows.outputs, source.planes)
    inputs = (*source, windows, chunk, divisor(padded), divisor(length), steps, shares, count)
    _UNFOLD(inputs, (columns,), grid=blocks_for(count), T=x.dtype, Index=index_for(window, *counts))
    return columns.swapaxes(2, 3) if by_pixel else columns


def _fold(
    columns: Array,
    by_pixel: bool,
    epilogue: Epilogue,
    window: Window,
    chunk: Chunk,
    running: Array | None,
    gx: Array,
) -> None:
    """Add a chunk's share to the `running` sums, or if there are none, finish its whole images."""
    windows, (batch, channels), (array, planes) = prepare(window), gx.shape[:2], stored(gx)
    if running is None:
        first, size = (
            n // windows.outputs * windows.inputs for n in (chunk.first, chunk.size.value)
        )
        reached, outputs = Chunk(first, divisor(size)), (None, array)
    else:
        reached, outputs = _inputs_reached(window, chunk), (running, None)
    steps = _steps(len(columns), channels, math.prod(window.kernel), chunk.size.value, by_pixel)
    shares = bundles(channels, channels if by_pixel else 1)
    count = shares.threads * reached.size.value
    positions = batch * max(windows.inputs, windows.outputs)
    counts = (columns.size, count, batch * channels, positions, planes, epilogue.ending)
    inputs = (columns, *epilogue, windows, chunk, reached, steps, shares, count, planes)
    _FOLD(inputs, outputs, grid=blocks_for(count), T=gx.dtype, Index=index_for(window, *counts))


def _store_product(
    product: Array, by_pixel: bool, epilogue: Epilogue, chunk: Chunk, y: Array
) -> None:
    (batch, filters), (array, planes) = y.shape[:2], stored(y)
    steps = _steps(len(product), filters, 1, chunk.size.value, by_pixel)
    shares = bundles(filters, planes.abreast)
    count = shares.threads * chunk.size.value
    positions = batch * planes.pixels.value
    index = index_type(product, batch * filters, positions, planes, epilogue.ending)
    inputs = (product, *epilogue, chunk, steps, shares, count, planes)
    _STORE_PRODUCT(inputs, (array,), grid=blocks_for(count), T=y.dtype, Index=index)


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


def _is_pointwise(images: Array, window: Window) -> bool:
    """Say whether the images hold their own columns. CuPy would widen all of a float16."""
    return (
        window.kernel == window.stride == (1, 1, 1)
        and window.input == window.output
        and not any(window.before)
        and images.dtype.char not in NARROW
    )


def _is_one_matrix(images: Array, groups: int) -> bool:
    """Say whether cuBLAS can take the pixels of all the images as one matrix, in place."""
    return (
        groups == 1
        and is_channels_last(images)
        and images.dtype.char not in NARROW
        and index_type(images.size // images.shape[1]) is np.int32
    )


def _is_matrix_per_image(images: Array) -> bool:
    size = math.prod(images.shape[2:])
    return (
        images.flags.c_contiguous
        and (images.shape[0] == 1 or size >= _SMALLEST_IMAGE_AS_MATRIX)
        and index_type(size) is np.int32
    )


def _pixels(images: Array, chunk: Chunk | None = None) -> Array:
    """View channels-last images, or a chunk of them, as (pixel, channel)."""
    pixels = channels_moved(images).reshape(-1, images.shape[1])
    return pixels if chunk is None else pixels[chunk.first : chunk.first + chunk.size.value]


def _try_mixing_channels(
    weights: Array, images: Array, epilogue: Epilogue, window: Window, mixed: Array
) -> bool:
    """Fill `mixed` if cuBLAS can read and write both arrays in place, and say whether it could."""
    if not _is_pointwise(images, window):
        return False
    (groups, targets, sources), batch = weights.shape, len(images)
    if _is_one_matrix(images, groups) and _is_one_matrix(mixed, groups):
        matmul(_pixels(images), weights[0].T, out=_pixels(mixed))
    elif _is_matrix_per_image(images) and _is_matrix_per_image(mixed):
        columns = images.reshape(batch, groups, sources, -1)
        matmul(weights, columns, out=mixed.reshape(batch, groups, targets, -1))
    else:
        return False
    finish(stage_sums(mixed), epilogue, mixed)
    return True


def _weight_matrices(w: Array, groups: int, by_pixel: bool) -> Array:
    """Give (group, filter, row), with the rows in the order of the columns'."""
    dtype = working_dtype(w.dtype)
    weights = to_channels_last(w, dtype) if by_pixel else load(w, dtype)
    return weights.reshape(groups, w.shape[0] // groups, -1)
