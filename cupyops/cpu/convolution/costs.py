"""What the methods cost. `python -m benchmarks.costs` fits the constants."""

import math
from typing import NamedTuple

from cupyops.cpu.convolution.correlation import Correlation
from cupyops.cpu.convolution.tiling import Tiling


class WinogradBlocks(NamedTuple):
    """The most that Winograd's method takes at once."""

    tiles: int  # in a task; the filters' transform is repeated for each
    slices: int  # in a task, where they share inputs
    strip: int  # tiles along a row that are copied
    channels: int  # of the filters, that are transformed
    transposed: int  # and that are transposed


WINOGRAD_BLOCKS = WinogradBlocks(tiles=64, slices=8, strip=16, channels=64, transposed=8)

# Winograd's transforms, in multiply-adds. Its products take one for each point of a tile.
INPUT_TRANSFORM = 400  # of one channel of a tile
OUTPUT_TRANSFORM = 400  # of one filter of a tile
FILTER_TRANSFORM = 250  # of one channel of a filter
WINOGRAD_MARGIN = 0.9  # the share of the direct multiply-adds below which it pays
_POINTS = 36
_CACHED_TRANSFORMS = 40_000  # weights whose transformed form, four times as large, stays in cache
_FEWEST_TURNED_FILTERS = 16
_TURNING = 64  # multiply-adds for each element that repay transposing it
_FEWEST_TASKS = 8  # that repay transforming the filters ahead of one call
_FEWEST_WINOGRAD_CHANNELS = 16

# The direct and filterwise methods, in vector multiply-adds. On 3,000 random cases, with AVX2 and
# AVX-512 on one thread, the choice that these give costs 1% more than the faster plan, on average.
COPY = 10  # a vector into a patch, or out to a row of results
REDUCE = 6  # a vector's lanes, at the end of each run of the weight gradient
PACK = 8  # a vector of weights
TRANSPOSE = 14  # a vector of results, beyond what storing it costs either method
FETCH = 1  # a weight where it lies, for each tile
LONE_VECTOR = 1.25  # of filters, which has a load for each multiply-add


def winograd_pays(correlation: Correlation) -> bool:
    """Say whether the channels and the tiles pay for the transforms."""
    if correlation.channels < _FEWEST_WINOGRAD_CHANNELS:
        return False
    tiles = _winograd_tiles(correlation)
    per_tile = _POINTS + INPUT_TRANSFORM / correlation.filters
    per_tile += OUTPUT_TRANSFORM / correlation.channels
    cost = tiles * per_tile + FILTER_TRANSFORM * math.ceil(tiles / WINOGRAD_BLOCKS.tiles)
    return cost < WINOGRAD_MARGIN * 9 * correlation.outputs


def transforms_ahead(correlation: Correlation, kept: bool) -> bool:
    """Say whether Winograd's filters are better transformed once than in each task."""
    repaid = kept or _winograd_tiles(correlation) >= _FEWEST_TASKS * WINOGRAD_BLOCKS.tiles
    return repaid and correlation.weights <= _CACHED_TRANSFORMS


def _winograd_tiles(correlation: Correlation) -> int:
    z, y, x = correlation.axes
    return correlation.batch * z.outputs * math.ceil(y.outputs / 4) * math.ceil(x.outputs / 4)


def transposing_pays(correlation: Correlation) -> bool:
    """Say whether to turn C-ordered arrays channels-last, where phases need no weaving."""
    uses_of_input = correlation.filters * correlation.kernel_size
    terms_of_result = correlation.channels * correlation.kernel_size // correlation.phases
    wide = correlation.filters >= _FEWEST_TURNED_FILTERS
    return correlation.phases > 1 and wide and min(uses_of_input, terms_of_result) >= _TURNING


def of_direct(correlation: Correlation, tiles: Tiling, lanes: int, for_weight_grad: bool) -> float:
    """Cost one channel of an output: each run's idle lanes, the patch, and the phases' rows."""
    depth, height, width = tiles.tile
    run = width
    if tiles.joins_rows(correlation):
        run *= height * (depth * tiles.images if tiles.joins_slices(correlation) else 1)
    per_run = math.ceil(run / lanes) + REDUCE * for_weight_grad
    products = correlation.kernel_size * (per_run / run + FETCH / tiles.pixels)
    results = COPY * (correlation.phases - 1) / width / correlation.channels
    return correlation.filters * (products + results) + _copying(tiles, lanes)


def of_filterwise(correlation: Correlation, tiles: Tiling, lanes: int) -> float:
    """Cost the same: the idle lanes after the last filter, the patch, and the transposes."""
    vectors = max(math.ceil(correlation.filters / lanes), LONE_VECTOR)
    products = correlation.kernel_size * (1 + PACK / tiles.pixels)
    results = TRANSPOSE * correlation.phases / correlation.channels
    return vectors * (products + results) + _copying(tiles, lanes)


def _copying(tiles: Tiling, lanes: int) -> float:
    row = tiles.shape[2]
    return COPY * tiles.cells / row * math.ceil(row / lanes) / tiles.pixels
