"""The taps of each phase, and the sizes of the blocks."""

import itertools
import math
from typing import NamedTuple, TypeAlias

from cupyops.core.geometry import Triple
from cupyops.cpu.convolution.correlation import Axis, Correlation
from cupyops.cpu.convolution.tiling import split

# Where a tap's pixel lies from the output's place times the stride, and its place in a filter.
Tap: TypeAlias = tuple[Triple, int]

CACHED_WEIGHTS = 64 * 1024  # elements that stay in the second-level cache from block to block
_TERMS = 576  # taps times channels that are summed in registers
_FEWEST_CHANNELS, _MOST_CHANNELS = 32, 256
_TILE_ROWS = 6  # of the usual register tile
_FEWEST_OUTPUTS, _MOST_OUTPUTS = 48, 216  # in a block
_WEIGHTS_PER_OUTPUT = 512  # in a block, between those bounds
_SUMMED_OUTPUTS = 96  # in a block of the weight gradient
_SUMS = 32 * 1024  # elements of the weight gradient in a task
_LINE = 16  # channels in a cache line
_SUMMED_CHANNELS = 48  # whole lines and whole register tiles
_ENOUGH_BLOCKS = 16


class Blocks(NamedTuple):
    """How much is taken at once."""

    outputs: int
    channels: int
    filters: int = 0
    groups: int = 0


def phase_taps(correlation: Correlation) -> list[tuple[tuple[int, ...], list[Tap]]]:
    """Give each phase's place, and its taps."""
    axes = correlation.axes
    phases = []
    for place in itertools.product(*(range(len(axis.phases)) for axis in axes)):
        along = map(_taps_along, axes, place)
        taps = [((z[0], y[0], x[0]), z[1] + y[1] + x[1]) for z, y, x in itertools.product(*along)]
        phases.append((place, taps))
    return phases


def _taps_along(axis: Axis, phase: int) -> list[tuple[int, int]]:
    pairs = zip(*axis.phases[phase], strict=True)
    return [(tap * axis.dilation + axis.shift, weight) for tap, weight in pairs]


def for_panels(correlation: Correlation) -> Blocks:
    """Take more outputs the more weights there are, since each block reads all the weights."""
    most = min(max(correlation.weights // _WEIGHTS_PER_OUTPUT, _FEWEST_OUTPUTS), _MOST_OUTPUTS)
    channels = min(max(_TERMS // correlation.most_taps, _FEWEST_CHANNELS), _MOST_CHANNELS)
    return Blocks(_paired(correlation.outputs, most), split(correlation.channels, channels, _LINE))


def _paired(outputs: int, most: int) -> int:
    """Size one block, or an even number of them.

    Threads then share out the outputs rather than the filters, and find their own pixels in cache.
    """
    if outputs <= most:
        return outputs
    blocks = 2 * math.ceil(outputs / most / 2)
    return math.ceil(outputs / blocks / _TILE_ROWS) * _TILE_ROWS


def for_panel_sums(correlation: Correlation, panel: int) -> Blocks:
    """Give a task as many weights as stay in cache while the outputs pass."""
    taps = correlation.kernel_size
    most = min(max(_TERMS // taps, _SUMMED_CHANNELS), 4 * _SUMMED_CHANNELS)
    channels = split(correlation.channels, most, _SUMMED_CHANNELS)
    panels = split(math.ceil(correlation.filters / panel), _SUMS // (channels * taps * panel))
    whole = channels == correlation.channels and panels * panel >= correlation.filters
    groups = split(correlation.groups, _SUMS // (channels * taps * panels * panel)) if whole else 1
    return Blocks(split(correlation.outputs, _SUMMED_OUTPUTS), channels, panels * panel, groups)


def can_slide(correlation: Correlation) -> bool:
    """Say whether the layer is depthwise, and sliding.hpp has its rows' windows."""
    x = correlation.axes[2]
    usual = x.taps in (3, 5, 7) and x.stride <= 2 and x.dilation == 1 and x.outputs >= 4
    return usual and correlation.filters == correlation.phases == 1


def narrow_outputs(correlation: Correlation, for_weight_grad: bool) -> int:
    """Take few enough outputs that every thread has some."""
    most = _FEWEST_OUTPUTS if for_weight_grad else _MOST_OUTPUTS
    even_share = max(correlation.outputs // _ENOUGH_BLOCKS, 2 * _TILE_ROWS)
    return split(correlation.outputs, min(even_share, most), _TILE_ROWS)
