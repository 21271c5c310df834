"""Max pooling and its gradient through the common windows, which are compile-time constants."""

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cuda.pooling.strips import cut_strips, has_cells
from cupyops.cuda.pooling.views import HEADERS, Viewed, viewed
from cupyops.cuda.runtime.indexing import by_width
from cupyops.cuda.runtime.launch import Kernel, Variant, blocks_for
from cupyops.cuda.runtime.ordering import bits_type, encoding_of
from cupyops.cuda.runtime.planes import Stored, stored
from cupyops.cuda.runtime.window_axes import (
    index_for,
    input_tiles,
    output_tiles,
    prepare,
    square_window,
)

# Depth, side and stride. A window of depth one has a stride of one in depth.
WINDOWS = ((1, 2, 2), (1, 3, 2), (1, 3, 1), (1, 5, 1), (2, 2, 2), (3, 3, 2), (3, 3, 1))
ROWS = 4
# The `T` of the gradient's kernels, by the width of the elements that the same source searches.
_TYPES = {1: np.int8, 2: np.float16, 4: np.float32}


def _variant(width: int, depth: int, side: int, stride: int) -> Variant:
    types = {"Index": np.int32, "T": _TYPES[width], "Bits": bits_type(_TYPES[width])}
    return {"KZ": depth, "K": side, "S": stride, **types}


_FILES = (
    *HEADERS,
    "runtime/ordering.cuh",
    "runtime/runs.cuh",
    "pooling/maxima.cuh",
    "pooling/maximum_tiles.cuh",
    "pooling/maximum_tiles.cu",
    "pooling/maximum_strips.cu",
)
_VARIANTS = [_variant(width, *window) for width in _TYPES for window in WINDOWS]
_FLOAT_VARIANTS = [variant for variant in _VARIANTS if np.dtype(variant["T"]).kind == "f"]
_POOL_TILES = Kernel("max_pool_tiles", _FILES, _VARIANTS)
_POOL_STRIPS = Kernel("max_pool_strips", _FILES, _VARIANTS)
_SCATTER_TILES = Kernel("scatter_tiles", _FILES, _FLOAT_VARIANTS)
_SCATTER_STRIPS = Kernel("scatter_strips", _FILES, _FLOAT_VARIANTS)


def is_common(window: Window | AdaptiveWindow) -> bool:
    """Say whether a window is one of `WINDOWS`, which are short however much they overlap."""
    return isinstance(window, Window) and _match(4, window) is not None


def try_pool(
    x: Viewed, window: Window | AdaptiveWindow, planes: int, y: Stored, argmax: Array | None
) -> bool:
    """Fill `y` and any `argmax` if a kernel here serves the window, and say whether one did."""
    if not isinstance(window, Window) or not (variant := _match(x.memory.itemsize, window)):
        return False
    layers = 2 if window.kernel[0] > window.stride[0] else 1
    tiles = output_tiles(window, planes, (layers, ROWS, 1), x.view.abreast)
    strips = cut_strips(window, tiles, transposed=False) if has_cells(window, x.view) else None
    kernel, threads = (_POOL_STRIPS, strips.threads) if strips else (_POOL_TILES, tiles.total)
    if index_for(window, threads, x.view, y.planes) is not np.int32:
        return False
    inputs = (*x, encoding_of(x.memory.dtype), prepare(window), strips or tiles, y.planes)
    kernel(inputs, (y.array, *by_width(argmax)), grid=blocks_for(threads), **variant)
    return True


def try_scatter(
    gy: Viewed, argmax: Stored, window: Window | AdaptiveWindow, planes: int, gx: Array
) -> bool:
    """Fill `gx` if a kernel here serves the window, and say whether one did."""
    if not isinstance(window, Window) or not (variant := _match(gx.itemsize, window)):
        return False
    (z, y, x), target = window.stride, stored(gx, window.rank)
    tiles = input_tiles(window, planes, (z, ROWS * y, x), window.stride, target.planes.abreast)
    in_cells = has_cells(window, viewed(gx, window.rank).view)
    strips = cut_strips(window, tiles, transposed=True) if in_cells else None
    kernel, threads = (_SCATTER_STRIPS, strips.threads) if strips else (_SCATTER_TILES, tiles.total)
    # These kernels number the places of a tile even where they lie outside the input.
    depth, height, width = window.input
    numbered = ((depth + z) * height + ROWS * y) * width + x
    index = index_for(window, threads, numbered, gy.view, argmax.planes, target.planes)
    if argmax.array.dtype != np.int32 or index is not np.int32:
        return False
    inputs = (*gy, *argmax, prepare(window), strips or tiles, target.planes)
    kernel(inputs, (target.array,), grid=blocks_for(threads), **variant)
    return True


def _match(width: int, window: Window) -> Variant | None:
    square, depth = square_window(window), window.kernel[0]
    if width not in _TYPES or square is None or (depth, *square) not in WINDOWS:
        return None
    if window.dilation[0] != 1 or window.stride[0] != (square[1] if depth > 1 else 1):
        return None
    axes = zip(
        window.input, window.output, window.kernel, window.stride, window.before, strict=True
    )
    all_touch = all(
        n > 0 and before < k and (m - 1) * s - before < n for n, m, k, s, before in axes
    )
    return _variant(width, depth, *square) if all_touch else None
