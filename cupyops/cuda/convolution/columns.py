"""Dense convolution: column matrices, a chunk at a time, multiplied by cuBLAS.

Images are C-ordered or channels-last, not empty, and on the current device. A matrix has a column
for each pixel, and is stored either way round. *By pixel*, a column is contiguous and lists the
channels within each tap, as channels-last images do. Otherwise a row is contiguous, and a column
lists the taps within each channel, as C-ordered weights do.
"""

import math
from typing import NamedTuple

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, working_dtype
from cupyops.core.geometry import Window
from cupyops.cuda.runtime.boundary import clear, load
from cupyops.cuda.runtime.channels_last import to_channels_last
from cupyops.cuda.runtime.epilogue import EPILOGUE_HEADERS, Epilogue, finish, stage_sums
from cupyops.cuda.runtime.indexing import WARP, WORKSPACE_BYTES, Divisor, divisor
from cupyops.cuda.runtime.launch import Kernel, blocks_for, index_type, is_aligned, variants
from cupyops.cuda.runtime.pixel_products import (
    SHORTEST_SEGMENT,
    SMALLEST_IMAGE,
    holds_matrices,
    matrices,
    mix_rows,
    new_matrices,
    pixel_runs,
    weight_grad,
)
from cupyops.cuda.runtime.planes import PLANES, bundles, is_interleaved, stored
from cupyops.cuda.runtime.window_axes import HEADERS, index_for, prepare

# With fewer channels, `fold` would use too little of each cache line of columns stored by pixel.
FEWEST_CHANNELS_BY_PIXEL = 16
_SECTOR_BYTES = 32
_VECTOR_BYTES = 16  # as in columns.cu

_FILES = (*HEADERS, *EPILOGUE_HEADERS, "runtime/runs.cuh", "convolution/columns.cu")
_UNFOLD = Kernel("unfold", _FILES, variants(T=FLOATS))
_UNFOLD_PIXELS = Kernel("unfold_pixels", _FILES, variants(T=FLOATS))
_FOLD = Kernel("fold", _FILES, variants(T=FLOATS))
_STORE_PRODUCT = Kernel("store_product", _FILES, variants(T=FLOATS))


class Chunk(NamedTuple):
    """A run of positions, numbered through all images of a batch."""

    first: int
    size: Divisor

    @classmethod
    def of(cls, run: range) -> "Chunk":
        """Describe a run to the kernels."""
        return cls(run.start, divisor(len(run)))


class Matrices(NamedTuple):
    """The steps between the elements of column matrices."""

    channels: Divisor
    group: int
    channel: int
    tap: int
    column: int


def conv(x: Array, w: Array, epilogue: Epilogue, window: Window, groups: int, y: Array) -> None:
    """Multiply the weights by the columns of `x`."""
    _multiply(_weight_matrices(w, groups, is_interleaved(x)), x, epilogue, window, y)


def conv_input_grad(
    gy: Array, w: Array, epilogue: Epilogue, window: Window, groups: int, gx: Array
) -> None:
    """Multiply `gy` by the transposed weights, and fold the resulting columns into images."""
    by_pixel = is_interleaved(gx) and gx.shape[1] >= FEWEST_CHANNELS_BY_PIXEL
    weights = _weight_matrices(w, groups, by_pixel).swapaxes(1, 2)
    if _is_pointwise(window):
        _multiply(weights, gy, epilogue, window, gx)
        return
    runs = _runs(gy, window, rows=groups * weights.shape[1] + gy.shape[1])
    running = None
    if len(runs[0]) < math.prod(window.output):
        running = stage_sums(gx)
        clear(running)
    for run in runs:
        columns = _product(weights, _columns(gy, _pointwise(window), groups, run), run, by_pixel)
        _fold(columns, by_pixel, epilogue, window, Chunk.of(run), running, gx)
    if running is not None:
        finish(running, epilogue, gx)


def conv_weight_grad(x: Array, gy: Array, window: Window, groups: int, gw: Array) -> None:
    """Multiply `gy` by the columns of `x`, summing over the pixels."""
    pairs = (
        (
            _columns(gy, _pointwise(window), groups, run, SHORTEST_SEGMENT),
            _columns(x, window, groups, run, SHORTEST_SEGMENT),
        )
        for run in _runs(x, window, rows=x.shape[1] * math.prod(window.kernel) + gy.shape[1])
    )
    weight_grad(pairs, is_interleaved(x), gw)


def _multiply(weights: Array, x: Array, epilogue: Epilogue, window: Window, y: Array) -> None:
    """Fill `y` with the product of (group, filter, row) and the columns of `x`."""
    (groups, _, rows), by_pixel = weights.shape, is_interleaved(y)
    in_place = y.dtype == working_dtype(y.dtype) and holds_matrices(y)
    for run in _runs(x, window, rows=groups * rows + y.shape[1]):
        columns = _columns(x, window, groups, run)
        if in_place:
            mix_rows(weights, columns, matrices(y, groups, run))
        else:
            product = _product(weights, columns, run, by_pixel)
            _store_product(product, by_pixel, epilogue, Chunk.of(run), y)
    if in_place:
        finish(stage_sums(y), epilogue, y)


def _product(weights: Array, columns: Array, run: range, by_pixel: bool) -> Array:
    """Multiply into new memory, and give the sums as they are stored."""
    (groups, filters, _), dtype = weights.shape, working_dtype(weights.dtype)
    product = new_matrices(weights, groups, filters, len(run), by_pixel, dtype)
    mix_rows(weights, columns, product)
    return product.base()


def _runs(images: Array, window: Window, rows: int) -> list[range]:
    """Cut the outputs so that `rows` sums for each fit the workspace."""
    most = WORKSPACE_BYTES // (rows * working_dtype(images.dtype).itemsize)
    return pixel_runs(len(images), math.prod(window.output), most)


def _columns(
    x: Array, window: Window, groups: int, run: range, smallest_image: int = SMALLEST_IMAGE
) -> Array:
    """Give the columns of a run of outputs, by pixel if `x` is so. They may be `x` itself."""
    if _is_pointwise(window) and holds_matrices(x, smallest_image):
        return matrices(x, groups, run)
    rows, by_pixel = x.shape[1] // groups * math.prod(window.kernel), is_interleaved(x)
    columns = new_matrices(x, groups, rows, len(run), by_pixel)
    (_unfold_pixels if by_pixel else _unfold)(x, window, Chunk.of(run), columns.base())
    return columns


def _unfold(x: Array, window: Window, chunk: Chunk, columns: Array) -> None:
    (batch, channels), (depth, height, width) = x.shape[:2], window.kernel
    # As many taps as close the gaps between neighbouring windows, while each still writes sectors.
    abreast = min(window.stride[2], width, WARP * x.itemsize // _SECTOR_BYTES)
    abreast = abreast if window.dilation[2] == 1 else 1
    windows, shares = prepare(window), bundles(channels, 1)
    count = shares.threads * depth * height * chunk.size.value * abreast
    index = index_for(window, columns.size, count, batch * channels, batch * windows.outputs)
    inputs = (x, windows, chunk, divisor(abreast), shares, count)
    _UNFOLD(inputs, (columns,), grid=blocks_for(count), T=x.dtype, Index=index)


def _unfold_pixels(x: Array, window: Window, chunk: Chunk, columns: Array) -> None:
    (batch, channels), windows, source = x.shape[:2], prepare(window), stored(x)
    width, vector = channels // len(columns), _VECTOR_BYTES // x.itemsize
    in_vectors = width % vector == 0 and is_aligned(_VECTOR_BYTES, x)
    units, spacing = width // (vector if in_vectors else 1), blocks_for(chunk.size.value, PLANES)
    count = len(columns) * spacing * math.prod(window.kernel) * units
    index = index_for(window, columns.size, batch * windows.outputs, source.planes)
    inputs = (source.array, channels, windows, chunk, in_vectors, *map(divisor, (units, spacing)))
    _UNFOLD_PIXELS((*inputs, count), (columns,), grid=blocks_for(count), T=x.dtype, Index=index)


def _steps(groups: int, channels: int, taps: int, length: int, by_pixel: bool) -> Matrices:
    """Describe matrices of `length` columns, whose `channels` are shared among the groups."""
    width = channels // groups
    within = (1, width, width * taps) if by_pixel else (taps * length, length, 1)
    return Matrices(divisor(width), width * taps * length, *within)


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
    """Give a run of inputs that holds all that is read by a chunk of one image's windows."""
    windows = prepare(window)
    image, first = divmod(chunk.first, windows.outputs)
    last, wraps, step = first + chunk.size.value - 1, False, windows.outputs
    low = high = image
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


def _is_pointwise(window: Window) -> bool:
    """Say whether images hold their own columns."""
    return (
        window.kernel == window.stride == (1, 1, 1)
        and window.input == window.output
        and not any(window.before)
    )


def _weight_matrices(w: Array, groups: int, by_pixel: bool) -> Array:
    """Give (group, filter, row), with the rows in the order of the columns'."""
    weights = to_channels_last(w, w.dtype) if by_pixel else load(w)
    return weights.reshape(groups, w.shape[0] // groups, -1)
