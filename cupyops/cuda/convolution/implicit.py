"""Dense convolution and its transpose in one launch, with no column matrix.

Images are C-ordered or channels-last, and not empty.
"""

import enum
import functools
import math
import warnings
from typing import Any, NamedTuple

import cupy
import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import Window, sliding_window
from cupyops.core.layouts import is_channels_last
from cupyops.cuda.convolution.phases import Line, lines
from cupyops.cuda.runtime.boundary import load
from cupyops.cuda.runtime.channels_last import to_channels_last
from cupyops.cuda.runtime.epilogue import EPILOGUE_HEADERS, Epilogue
from cupyops.cuda.runtime.indexing import FULL_CARD, Divisor, divisor
from cupyops.cuda.runtime.launch import Kernel, Variant, blocks_for, index_type, is_aligned
from cupyops.cuda.runtime.planes import HEADERS, channels_moved, stored
from cupyops.cuda.runtime.plans import planned


class Tile(NamedTuple):
    """A block's share of the product, and the number of warps that split its terms."""

    ROWS: int
    COLUMNS: int
    SLICES: int


LARGE, NARROW, SMALL = TILES = Tile(128, 64, 1), Tile(128, 32, 1), Tile(32, 32, 4)
# Longer sums would lose digits, and one block would take them alone.
MOST_TERMS = 2**17
_THREADS = 128
_CHUNK_BYTES = 16
# A tile's warps have so much to do at once that a card is busy with this share of its threads.
_LEAST_LOAD = 1 / 12
_FIRST_WITH_TENSOR_CORES = 8  # the major compute capability
_TRIAL_TERMS = 168  # more than a step of any tile, and not a whole number of them


def _variant(dtype: Any, tile: Tile, tensor_cores: bool) -> Variant:
    types = {"T": np.dtype(dtype), "Bits": np.dtype(f"u{np.dtype(dtype).itemsize}")}
    return {"Index": np.int32, **types, **tile._asdict(), "TENSOR_CORES": tensor_cores}


_PRODUCT = Kernel(
    "implicit_product",
    (
        *HEADERS,
        *EPILOGUE_HEADERS,
        "runtime/tensor_cores.cuh",
        *[f"convolution/{name}.cuh" for name in ("phases", "panels", "tile_sums")],
        "convolution/implicit.cu",
    ),
    [
        _variant(dtype, tile, tensor_cores)
        for dtype, tensor_cores in ((np.float32, False), (np.float16, False), (np.float16, True))
        for tile in TILES
    ],
)


class Reading(enum.IntEnum):
    """The enum of that name in panels.cuh."""

    VECTORS = 0
    ALONG_TERMS = 1
    IN_PAIRS = 2
    ALONG_ROWS = 3


class WeightSteps(NamedTuple):
    """The steps between weights. Filters give results, and channels are those of the source."""

    group: int
    filter: int
    channel: int
    tap: int


class Weights(NamedTuple):
    """Weights as the kernel reads them, and whether its terms have their taps innermost."""

    memory: Array
    steps: WeightSteps
    taps_inner: bool = False


class Product(NamedTuple):
    """The struct of that name in implicit.cu."""

    z: Line
    y: Line
    x: Line
    channels: Divisor
    column_tiles: Divisor
    row_tiles: Divisor
    images: int
    groups: int
    filters: int
    tiles: int
    weights: WeightSteps
    source_reading: int
    weight_reading: int
    taps_inner: bool


def serves(x: Array, y: Array, window: Window, groups: int) -> bool:
    """Say whether sums are short enough, and every number that the kernel forms has 32 bits."""
    terms = max(x.shape[1], y.shape[1]) // groups * math.prod(window.kernel)
    pairs = zip(window.stride, window.dilation, strict=True)
    phases = tuple(stride * max(stride, dilation) for stride, dilation in pairs)
    # Phases are padded to one length, which at most doubles an axis.
    axes = zip(window.input, window.stride, strict=True)
    padded = len(x) * math.prod(min(2 * size, size + stride - 1) for size, stride in axes)
    sizes = (x, y, window, phases, padded * groups, terms * min(x.shape[1], y.shape[1]))
    return terms <= MOST_TERMS and index_type(*sizes) is np.int32


def conv(x: Array, w: Array, epilogue: Epilogue, window: Window, groups: int, y: Array) -> None:
    """Read the weights in the order of the input, so that loads of both are coalesced."""
    filters, channels, taps = w.shape[0] // groups, w.shape[1], math.prod(window.kernel)
    terms = channels * taps
    if taps == 1 and w.T.flags.c_contiguous and not w.flags.c_contiguous:
        weights = Weights(w.T, WeightSteps(filters, 1, w.shape[0], 0))
    elif _has_channels_together(x):
        steps = WeightSteps(filters * terms, terms, 1, channels)
        weights = Weights(_second_axis_last(w), steps)
    else:
        weights = Weights(load(w), WeightSteps(filters * terms, terms, taps, 1), taps_inner=True)
    _multiply(x, weights, epilogue, lines(window, transposed=False), groups, y)


def conv_input_grad(
    gy: Array, w: Array, epilogue: Epilogue, window: Window, groups: int, gx: Array
) -> None:
    """Read channels-last weights in place, and give any others their first axis innermost."""
    (outputs, inputs), taps = w.shape[:2], math.prod(window.kernel)
    if is_channels_last(w):
        steps = WeightSteps(outputs // groups * taps * inputs, 1, taps * inputs, inputs)
        weights = Weights(_second_axis_last(w), steps)
    else:
        steps = WeightSteps(outputs // groups, taps * outputs, 1, outputs)
        weights = Weights(_second_axis_last(w[None]), steps)  # That is the first of `w`.
    _multiply(gy, weights, epilogue, lines(window, transposed=True), groups, gx)


def _second_axis_last(w: Array) -> Array:
    return channels_moved(w) if is_channels_last(w) else to_channels_last(w, w.dtype)


def _multiply(
    x: Array,
    weights: Weights,
    epilogue: Epilogue,
    axes: list[Line],
    groups: int,
    y: Array,
    variant: Variant | None = None,
) -> None:
    channels, filters = x.shape[1] // groups, y.shape[1] // groups
    rows = len(x) * math.prod(axis.points.value for axis in axes)
    products = groups * math.prod(axis.phases.value for axis in axes)
    if variant is None:
        tile = _choose_tile(rows, filters, products)
        fast = x.dtype == np.float16 and has_sound_tensor_cores(x.draft.device, tile)
        variant = _variant(x.dtype, tile, fast)
    down, across = blocks_for(rows, variant["ROWS"]), blocks_for(filters, variant["COLUMNS"])
    run = channels * (math.prod(axis.kernel for axis in axes) if weights.taps_inner else 1)
    product = Product(
        z=axes[0],
        y=axes[1],
        x=axes[2],
        channels=divisor(channels),
        column_tiles=divisor(across),
        row_tiles=divisor(down),
        images=len(x),
        groups=groups,
        filters=filters,
        tiles=products * down * across,
        weights=weights.steps,
        source_reading=int(_source_reading(x, channels, axes[2])),
        weight_reading=int(_weight_reading(weights, run)),
        taps_inner=weights.taps_inner,
    )
    result = stored(y)
    inputs = (*stored(x), weights.memory, *epilogue, product, result.planes)
    _PRODUCT(inputs, (result.array,), grid=product.tiles, block=_THREADS, **variant)


def _choose_tile(rows: int, filters: int, products: int) -> Tile:
    """Take the largest tile that keeps the card busy, and is not mostly padding."""
    for tile in (LARGE, NARROW):
        across = blocks_for(filters, tile.COLUMNS)
        fits = across * tile.COLUMNS <= 1.25 * blocks_for(filters, SMALL.COLUMNS) * SMALL.COLUMNS
        threads = products * blocks_for(rows, tile.ROWS) * across * _THREADS
        if fits and threads >= _LEAST_LOAD * FULL_CARD:
            return tile
    return SMALL


def _has_channels_together(x: Array) -> bool:
    return x.shape[1] > 1 and is_channels_last(x)


def _source_reading(x: Array, channels: int, along_x: Line) -> Reading:
    if _has_channels_together(x):
        return _along_terms(x, channels)
    if along_x.step == 1 or along_x.kernel == 1 or along_x.reach != 1:
        return Reading.ALONG_ROWS
    return Reading.IN_PAIRS if along_x.step == 2 else Reading.ALONG_TERMS


def _weight_reading(weights: Weights, run: int) -> Reading:
    inner = weights.steps.tap if weights.taps_inner else weights.steps.channel
    return _along_terms(weights.memory, run) if inner == 1 else Reading.ALONG_ROWS


def _along_terms(array: Array, run: int) -> Reading:
    """Read whole chunks if they tile each `run` of terms that lie together."""
    whole = run * array.itemsize % _CHUNK_BYTES == 0 and is_aligned(_CHUNK_BYTES, array)
    return Reading.VECTORS if whole else Reading.ALONG_TERMS


@functools.cache
def has_sound_tensor_cores(device: int, tile: Tile) -> bool:
    """Say whether a GPU has tensor cores, and they agree with the plain kernel. This waits for it.

    The tests emulate tensor cores from the same manual that the kernel follows, so a misreading
    would pass them. Sums of small integers are exact, so here any difference is a fault.
    """
    if cupy.cuda.runtime.getDeviceProperties(device)["major"] < _FIRST_WITH_TENSOR_CORES:
        return False
    rng, shape = np.random.default_rng(0), (tile.ROWS, tile.COLUMNS)
    operands = (rng.integers(-3, 4, (n, _TRIAL_TERMS)).astype(np.float16) for n in shape)
    with cupy.cuda.Device(device):
        x, w = map(cupy.asarray, operands)
        results = cupy.empty((2, *shape), np.float16)
        _multiply_both_ways(x, w, tile, results)
        plain, fast = results.get()
    if np.array_equal(plain, fast):
        return True
    warnings.warn(
        f"cupyops: on GPU {device}, the float16 product on tensor cores differs from the plain "
        "one, so the plain one is used. It is right, but slower. Please report this.",
        RuntimeWarning,
        stacklevel=1,
    )
    return False


@planned
def _multiply_both_ways(x: Array, w: Array, tile: Tile, results: Array) -> None:
    weights = Weights(w, WeightSteps(0, w.shape[1], 1, 0))
    axes = lines(row_window(len(x)), transposed=False)
    # One plain kernel serves every tile's trial, since each takes seconds to compile.
    for i, variant in enumerate([_variant(x.dtype, SMALL, False), _variant(x.dtype, tile, True)]):
        _multiply(as_image(x), weights, Epilogue.of(None), axes, 1, as_image(results[i]), variant)


def as_image(matrix: Array | None) -> Array:
    """View (R, C) as one image of R pixels, whose 1×1 convolution is a matrix product."""
    return None if matrix is None else matrix.T[None]


def row_window(rows: int) -> Window:
    """Give the window of that convolution."""
    return sliding_window((rows,), (rows,), (1,), (1,), (1,), ((0, 0),))
