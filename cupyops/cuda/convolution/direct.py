"""Direct convolution, for depthwise and narrow groups, whose columns would be mostly traffic.

Images are C-ordered or channels-last, and on the current device.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, working_dtype
from cupyops.core.geometry import Shape, Window
from cupyops.core.layouts import empty_in, is_channels_last
from cupyops.cuda.runtime.boundary import copied, empty, load
from cupyops.cuda.runtime.channels_last import to_channels_last
from cupyops.cuda.runtime.cublas import LONGEST_SUM
from cupyops.cuda.runtime.epilogue import EPILOGUE_HEADERS, Epilogue
from cupyops.cuda.runtime.indexing import FULL_CARD, WARP, WORKSPACE_BYTES, Divisor, divisor
from cupyops.cuda.runtime.launch import Kernel, Variant, blocks_for, is_aligned, variants
from cupyops.cuda.runtime.planes import bundles, channels_restored, is_interleaved, stored
from cupyops.cuda.runtime.sums import sum_into
from cupyops.cuda.runtime.window_axes import (
    HEADERS,
    index_for,
    input_tiles,
    output_tiles,
    prepare,
    square_window,
)

# The side and stride of the tiled kernels' windows, by the channels that a thread takes.
TILED_WINDOWS = {4: ((3, 1), (3, 2)), 1: ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1))}
TILE_ROWS = {4: 4, 1: 8}
TAPS_PER_TASK = 9
# Wider groups go to cuBLAS. The kernels for any window reuse no loads, so they give way sooner.
WIDEST_GROUP = 16
MOST_FILTERS_UNTILED = 4
# The fewest steps that pay for storing a task's sums, and the most that keep them accurate.
FEWEST_STEPS, MOST_STEPS = 4, 512
_TILE_BLOCK = 128
_CHANNELS_ABREAST = 2  # in a warp of teams that take short rows
_TILED_DTYPES = (np.dtype(np.float16), np.dtype(np.float32))

_HEADERS = (*HEADERS, *EPILOGUE_HEADERS, "convolution/direct.cuh")
_FILES = (*_HEADERS, "convolution/direct.cu")
_CONV = Kernel("direct_conv", _FILES, variants(T=FLOATS))
_INPUT_GRAD = Kernel("direct_input_grad", _FILES, variants(T=FLOATS))
_WEIGHT_GRAD = Kernel("direct_weight_grad", _FILES, variants(T=FLOATS))

_TILE_FILES = (
    *_HEADERS,
    "runtime/runs.cuh",
    "convolution/direct_patches.cuh",
    "convolution/direct_tiles.cu",
)
_TILE_VARIANTS = [
    {"T": dtype, "Index": np.int32, "CHANNELS": channels, "K": side, "S": stride}
    for dtype in _TILED_DTYPES
    for channels, windows in TILED_WINDOWS.items()
    for side, stride in windows
]
_CONV_TILES = Kernel("conv_tiles", _TILE_FILES, _TILE_VARIANTS)
_INPUT_GRAD_TILES = Kernel("input_grad_tiles", _TILE_FILES, _TILE_VARIANTS)
_WEIGHT_GRAD_TILES = Kernel("weight_grad_tiles", _TILE_FILES, _TILE_VARIANTS)


class Groups(NamedTuple):
    """How many groups there are, and how many planes each writes and reads."""

    number: Divisor
    targets: Divisor
    sources: int


class Packing(NamedTuple):
    """The steps between packed weights."""

    group: int
    target: int
    source: int
    tap: int


class Steps(NamedTuple):
    """The steps between the weights of a partial gradient."""

    block: int
    filter: int
    channel: int
    tap: int


class Tasks(NamedTuple):
    """How a weight gradient is shared among teams of threads."""

    team: Divisor
    abreast: Divisor
    filters: Divisor
    rounds: Divisor
    pieces: Divisor
    steps: Steps
    splits: int
    weights: int
    threads: int


def pays(dtype: Any, channels: int, filters: int, window: Window) -> bool:
    """Say whether groups of this many channels and filters do better here than in cuBLAS."""
    width = max(channels, filters)
    if width > WIDEST_GROUP or width * math.prod(window.kernel) > LONGEST_SUM:
        return False
    return filters <= MOST_FILTERS_UNTILED or _tile_variant(dtype, window, filters) is not None


def targets_at_once(dtype: Any, window: Window, targets: int) -> int:
    """Count the planes of a group's `targets` whose weights a thread loads together."""
    variant = _tile_variant(dtype, window, targets)
    return 1 if variant is None else int(variant["CHANNELS"])


def conv(x: Array, w: Array, epilogue: Epilogue, window: Window, groups: int, y: Array) -> None:
    """Correlate `x` with `w`."""
    _convolve(x, w, epilogue, window, groups, y, transposed=False)


def conv_input_grad(
    gy: Array, w: Array, epilogue: Epilogue, window: Window, groups: int, gx: Array
) -> None:
    """Gather, for each input, from the windows that hold it."""
    _convolve(gy, w, epilogue, window, groups, gx, transposed=True)


def conv_weight_grad(x: Array, gy: Array, window: Window, groups: int, gw: Array) -> None:
    """Sum a partial gradient over each split of the outputs, and then add those up."""
    batch, channels, filters = x.shape[0], x.shape[1] // groups, gy.shape[1] // groups
    windows, weights = prepare(window), gw.size
    source, upstream = stored(x), stored(gy)
    team = 1 if _runs_across_channels(x, gy) else WARP
    counts = (batch * max(x.shape[1], gy.shape[1]), weights, source.planes, upstream.planes)

    if variant := _tile_variant(x.dtype, window, filters):
        width = variant["CHANNELS"]
        covered, row_team = (window, team) if team == 1 else _by_rows(window, gw, width)
        tiles = output_tiles(covered, batch, (1, TILE_ROWS[width], 1))
        tasks, parts = _tasks(gw, width, window.kernel[0], tiles.total, row_team)
        if index_for(window, tiles.total, tasks.threads, *counts) is np.int32:
            blocks = _groups(groups, filters // width, channels)
            inputs = (*source, *upstream, windows, blocks, tasks, tiles)
            _sum_tasks(_WEIGHT_GRAD_TILES, inputs, tasks, variant, parts, gw)
            return

    count, pieces = batch * windows.outputs, blocks_for(math.prod(window.kernel), TAPS_PER_TASK)
    tasks, parts = _tasks(gw, 1, pieces, count, team)
    variant = {"T": x.dtype, "Index": index_for(window, count, tasks.threads, *counts)}
    operands = (*source, *upstream, windows, _groups(groups, filters, channels), tasks, count)
    _sum_tasks(_WEIGHT_GRAD, operands, tasks, variant, parts, gw)


def _convolve(
    source: Array,
    w: Array,
    epilogue: Epilogue,
    window: Window,
    groups: int,
    target: Array,
    *,
    transposed: bool,
) -> None:
    sources, targets = source.shape[1] // groups, target.shape[1] // groups
    windows, planes = prepare(window), math.prod(target.shape[:2])
    across = _runs_across_channels(source, target)
    if is_interleaved(source) and targets_at_once(source.dtype, window, targets) > 1:
        # A misaligned view could not be read in runs, and so would be summed in another order.
        source = channels_restored(to_channels_last(source, source.dtype))
    read, written = stored(source), stored(target)
    layouts = (read.planes, written.planes, epilogue.ending)
    counts = (planes, math.prod(source.shape[:2]), w.size, *layouts)

    if variant := _tile_variant(source.dtype, window, targets):
        width, stride = variant["CHANNELS"], variant["S"]
        abreast = target.shape[1] // width if across else 1
        if transposed:
            tile = (1, TILE_ROWS[width], stride)
            kernel = _INPUT_GRAD_TILES
            tiles = input_tiles(window, planes // width, tile, (1, stride, 1), abreast)
        else:
            kernel = _CONV_TILES
            tiles = output_tiles(window, planes // width, (1, TILE_ROWS[width], 1), abreast)
        if index_for(window, tiles.total, *counts) is np.int32:
            packed = _pack(w, groups, width, transposed=transposed, across=across)
            blocks = _groups(groups, targets // width, sources)
            inputs = (*read, *packed, *epilogue, windows, blocks, tiles, written.planes)
            grid = blocks_for(tiles.total, _TILE_BLOCK)
            kernel(inputs, (written.array,), grid=grid, block=_TILE_BLOCK, **variant)
            return

    shares = bundles(planes, target.shape[1] if across else 1)
    count = shares.threads * math.prod(target.shape[2:])
    packed = _pack(w, groups, 1, transposed=transposed, across=across)
    work = (windows, _groups(groups, targets, sources), shares, count)
    kernel = _INPUT_GRAD if transposed else _CONV
    kernel(
        (*read, *packed, *epilogue, *work, written.planes),
        (written.array,),
        grid=blocks_for(count),
        T=source.dtype,
        Index=index_for(window, count, *counts),
    )


def _runs_across_channels(source: Array, other: Array) -> bool:
    """Say whether neighbouring threads take neighbouring channels.

    They follow `source`, which they read many times, unless it is in both layouts at once.
    """
    return is_interleaved(source) or (is_interleaved(other) and is_channels_last(source))


def _tile_variant(dtype: Any, window: Window, targets: int) -> Variant | None:
    square = square_window(window)
    if dtype in _TILED_DTYPES and square is not None:
        for width, windows in TILED_WINDOWS.items():
            if targets % width == 0 and square in windows:
                side, stride = square
                return {"T": dtype, "Index": np.int32, "CHANNELS": width, "K": side, "S": stride}
    return None


def _pack(
    w: Array, groups: int, width: int, *, transposed: bool, across: bool
) -> tuple[Array, Packing]:
    """Lay the weights out so that one load fetches a tap for `width` targets.

    Threads that run `across` channels find theirs side by side. The result is a view, which the
    launch copies unless it is in order. It is so for one target of C-ordered images and weights,
    and for weights whose filters are innermost, unless they are transposed and not depthwise.
    """
    taps = math.prod(w.shape[2:])
    filters, channels = w.shape[0] // groups, w.shape[1]
    if transposed:
        blocks, sources = channels // width, filters
        split = _split(w, (groups, sources), (blocks, width, taps)).transpose(0, 2, 3, 1, 4)
    else:
        blocks, sources = filters // width, channels
        split = _split(w, (groups, blocks, width), (sources, taps))
    if across or _has_filters_innermost(w):
        row, packed = groups * blocks, split.transpose(3, 4, 0, 1, 2)
        aligned = packed if is_aligned(width * w.itemsize, packed) else copied(packed)
        return aligned, Packing(blocks, 1, taps * row, row)
    group = blocks * sources * taps
    if transposed and width == 1:
        return split.transpose(0, 3, 1, 4, 2), Packing(group, taps, blocks * taps, 1)
    return split.transpose(0, 1, 3, 4, 2), Packing(group, sources * taps, taps, 1)


def _split(w: Array, filters: Shape, others: Shape) -> Array:
    """Reshape the first axis and the others, with no copy if that is outermost or innermost."""
    if not _has_filters_innermost(w):
        return load(w).reshape(*filters, *others)
    moved = _filters_moved(w).reshape(*others, *filters)
    return moved.transpose(*range(len(others), moved.ndim), *range(len(others)))


def _has_filters_innermost(w: Array) -> bool:
    return not w.flags.c_contiguous and _filters_moved(w).flags.c_contiguous


def _filters_moved(w: Array) -> Array:
    return w.transpose(*range(1, w.ndim), 0)


def _groups(number: int, targets: int, sources: int) -> Groups:
    return Groups(divisor(number), divisor(targets), sources)


def _by_rows(window: Window, gw: Array, width: int) -> tuple[Window, int]:
    """Give a short row a team that it nearly fills, and widen the output to that. Else give a warp.

    A warp's teams take one row of two channels and of neighbouring blocks of filters. So they
    share their loads, and skip the same padding.
    """
    depth, height, columns = window.output
    team, blocks = 1 << max(columns - 1, 1).bit_length(), gw.shape[0] // width
    fills_warps = not (gw.shape[1] % _CHANNELS_ABREAST or blocks * _CHANNELS_ABREAST * team % WARP)
    if team < WARP and 4 * columns >= 3 * team and fills_warps:
        return window._replace(output=(depth, height, team)), team
    return window, WARP


def _tasks(gw: Array, width: int, pieces: int, items: int, team: int) -> tuple[Tasks, Array]:
    """Split each task's `items` until the card is full, and allocate the partial gradients.

    Those are (splits, blocks of filters, `width`, channels, taps), in the order in memory that has
    neighbouring threads store side by side.
    """
    blocks, channels, dtype = gw.shape[0] // width, gw.shape[1], working_dtype(gw.dtype)
    # Small teams need more splits, which for a huge kernel take too much room.
    if blocks_for(items, team * MOST_STEPS) * gw.size * dtype.itemsize > WORKSPACE_BYTES:
        team = WARP
    threads, steps = blocks * channels * pieces * team, blocks_for(items, team)
    # Registers let a card hold under half its threads, and each split is stored and read again.
    filling = min(FULL_CARD // max(2 * threads, 1), blocks_for(steps, FEWEST_STEPS))
    splits = max(filling, blocks_for(steps, MOST_STEPS), 1)

    shape = (splits, blocks, width, channels, math.prod(gw.shape[2:]))
    parts = empty_in((0, 4, 2, 1, 3) if team == 1 else None, partial(empty, gw), shape, dtype)
    between = Steps(*(stride // dtype.itemsize for stride in parts.strides[1:]))
    abreast = _CHANNELS_ABREAST if 1 < team < WARP else max(channels, 1)
    sizes = divisor(abreast), divisor(blocks), divisor(channels // abreast), divisor(pieces)
    return Tasks(divisor(team), *sizes, between, splits, gw.size, threads * splits), parts


def _sum_tasks(
    kernel: Kernel, inputs: tuple[Any, ...], tasks: Tasks, variant: Variant, parts: Array, gw: Array
) -> None:
    grid = blocks_for(tasks.threads, _TILE_BLOCK)
    kernel(inputs, (parts.whole(),), grid=grid, block=_TILE_BLOCK, **variant)
    sum_into(parts, (0,), gw.reshape(parts.shape[1:]))
