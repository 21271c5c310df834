"""What the direct and filterwise methods cost, in vector multiply-adds per output and channel.

The constants come from timing both methods' plans on 3,000 random cases, with AVX2 and AVX-512 on
one thread. There, the choice that they give costs 1% more than the faster plan, on average.
"""

import math

from cupyops.cpu.convolution.correlation import Correlation
from cupyops.cpu.convolution.tiling import Tiling

_COPY = 10  # a vector into a patch, or out to a row of results
_REDUCE = 6  # a vector's lanes, at the end of each run of the weight gradient
_PACK = 8  # a vector of weights
_TRANSPOSE = 14  # a vector of results, beyond what storing it costs either method
_FETCH = 1  # a weight where it lies, for each tile
_LONE_VECTOR = 1.25  # of filters, which has a load for each multiply-add


def of_direct(correlation: Correlation, tiles: Tiling, lanes: int, for_weight_grad: bool) -> float:
    """Count the idle lanes at the end of each run, the copy for each tap, and the phases' rows."""
    depth, height, width = tiles.tile
    run = width
    if tiles.joins_rows(correlation):
        run *= height * (depth * tiles.images if tiles.joins_slices(correlation) else 1)
    per_run = math.ceil(run / lanes) + _REDUCE * for_weight_grad
    products = correlation.kernel_size * (per_run / run + _FETCH / tiles.pixels)
    results = _COPY * (correlation.phases - 1) / width / correlation.channels
    return correlation.filters * (products + results) + _copying(tiles, lanes)


def of_filterwise(correlation: Correlation, tiles: Tiling, lanes: int) -> float:
    """Count the idle lanes after the last filter, and the transposes."""
    vectors = max(math.ceil(correlation.filters / lanes), _LONE_VECTOR)
    products = correlation.kernel_size * (1 + _PACK / tiles.pixels)
    results = _TRANSPOSE * correlation.phases / correlation.channels
    return vectors * (products + results) + _copying(tiles, lanes)


def _copying(tiles: Tiling, lanes: int) -> float:
    row = tiles.shape[2]
    return _COPY * tiles.cells / row * math.ceil(row / lanes) / tiles.pixels
