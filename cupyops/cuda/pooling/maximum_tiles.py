"""Max pooling and its gradient through the common windows, which are compile-time constants."""

from typing import Any

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import AdaptiveWindow, Window
from cupyops.cuda.pooling.strips import cut_strips, has_cells
from cupyops.cuda.runtime.launch import Kernel, Variant, blocks_for
from cupyops.cuda.runtime.ordering import element_types
from cupyops.cuda.runtime.planes import Stored
from cupyops.cuda.runtime.window_axes import (
    HEADERS,
    index_for,
    input_tiles,
    output_tiles,
    prepare,
    square_window,
)

# Depth, side and stride. A window of depth one has a stride of one in depth.
WINDOWS = ((1, 2, 2), (1, 3, 2), (1, 3, 1), (1, 5, 1), (2, 2, 2), (3, 3, 2), (3, 3, 1))
ROWS = 4
_DTYPES = (np.dtype(np.float16), np.dtype(np.float32))


def _variant(dtype: Any, depth: int, side: int, stride: int) -> Variant:
    return {"Index": np.int32, "KZ": depth, "K": side, "S": stride, **element_types(dtype)}


_FILES = (
    *HEADERS,
    "runtime/ordering.cuh",
    "runtime/runs.cuh",
    "pooling/maximum_tiles.cuh",
    "pooling/maximum_tiles.cu",
    "pooling/maximum_strips.cu",
)
_VARIANTS = [_variant(dtype, *window) for dtype in _DTYPES for window in WINDOWS]
_POOL_TILES = Kernel("max_pool_tiles", _FILES, _VARIANTS)
_POOL_STRIPS = Kernel("max_pool_strips", _FILES, _VARIANTS)
_SCATTER_TILES = Kernel("scatter_tiles", _FILES, _VARIANTS)
_SCATTER_STRIPS = Kernel("scatter_strips", _FILES, _VARIANTS)


def try_pool(
    x: Stored, window: Window | AdaptiveWindow, planes: int, y: Stored, argmax: Array | None
) -> bool:
    """Fill `y` and any `argmax` if a kernel here serves the window, and say whether one did."""
    if not isinstance(window, Window) or not (variant := _match(x.array.dtype, window)):
        return False
    layers = 2 if window.kernel[0] > window.stride[0] else 1
    tiles = output_tiles(window, planes, (layers, ROWS, 1), x.planes.abreast)
    strips = cut_strips(window, tiles, transposed=False) if has_cells(window, x) else None
    kernel, threads = (_POOL_STRIPS, strips.threads) if strips else (_POOL_TILES, tiles.total)
    if index_for(window, threads, x.planes, y.planes) is not np.int32:
        return False
    inputs = (*x, prepare(window), strips or tiles, y.planes)
    kernel(inputs, (y.array, argmax), grid=blocks_for(threads), **variant)
    return True


def try_scatter(
    gy: Stored, argmax: Stored, window: Window | AdaptiveWindow, planes: int, gx: Stored
) -> bool:
    """Fill `gx` if a kernel here serves the window, and say whether one did."""
    if not isinstance(window, Window) or not (variant := _match(gy.array.dtype, window)):
        return False
    z, y, x = window.stride
    tiles = input_tiles(window, planes, (z, ROWS * y, x), window.stride, gx.planes.abreast)
    strips = cut_strips(window, tiles, transposed=True) if has_cells(window, gx) else None
    kernel, threads = (_SCATTER_STRIPS, strips.threads) if strips else (_SCATTER_TILES, tiles.total)
    # These kernels number the places of a tile even where they lie outside the input.
    depth, height, width = window.input
    numbered = ((depth + z) * height + ROWS * y) * width + x
    index = index_for(window, threads, numbered, gy.planes, argmax.planes, gx.planes)
    if argmax.array.dtype != np.int32 or index is not np.int32:
        return False
    inputs = (*gy, *argmax, prepare(window), strips or tiles, gx.planes)
    kernel(inputs, (gx.array,), grid=blocks_for(threads), **variant)
    return True


def _match(dtype: Any, window: Window) -> Variant | None:
    square, depth = square_window(window), window.kernel[0]
    if dtype not in _DTYPES or square is None or (depth, *square) not in WINDOWS:
        return None
    if window.dilation[0] != 1 or window.stride[0] != (square[1] if depth > 1 else 1):
        return None
    axes = zip(
        window.input, window.output, window.kernel, window.stride, window.before, strict=True
    )
    all_touch = all(
        n > 0 and before < k and (m - 1) * s - before < n for n, m, k, s, before in axes
    )
    return _variant(dtype, depth, *square) if all_touch else None
