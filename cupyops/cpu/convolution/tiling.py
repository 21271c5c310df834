"""How a correlation is cut into cache-sized tiles, and where each tap lies within one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cupyops.cpu.convolution.correlation import Axis, Correlation

_PATCH_BUDGET = 48 * 1024  # elements, to stay in the second-level cache
_TERMS = 288  # taps times channels in one product
_FORWARD_RUN, _WEIGHT_GRAD_RUN = 240, 576  # output pixels in one product
_WHOLE_PANELS = 48  # a run of a multiple of this fills the product's register tiles


class Unfolding(NamedTuple):
    """How a tile's inputs along one axis are copied, so that each tap reads consecutive cells.

    There are `lines` copies, each of the tile's length plus `halo`. Tap `t` starts at cell
    ``t // lines * hop`` of line ``t % lines``.
    """

    tile: int
    lines: int
    hop: int
    halo: int

    @property
    def length(self) -> int:
        """The cells in one line."""
        return self.tile + self.halo


def unfold(axis: Axis, tile: int, share: bool) -> Unfolding:
    """Give each tap a line, or if asked, and if it saves space, let taps share one."""
    common = math.gcd(axis.stride, axis.dilation)
    lines, hop = axis.stride // common, axis.dilation // common
    halo = (axis.taps - 1) // lines * hop
    if share and lines * (tile + halo) < axis.taps * tile:
        return Unfolding(tile, lines, hop, halo)
    return Unfolding(tile, axis.taps, 0, 0)


class DirectTiling(NamedTuple):
    """A patch holds, for each channel and each combination of lines, `images` dense blocks."""

    images: int
    axes: tuple[Unfolding, ...]

    @property
    def block(self) -> int:
        """The cells in one combination of lines."""
        return self.images * math.prod(axis.length for axis in self.axes)

    @property
    def cells(self) -> int:
        """The cells in one channel's patch."""
        return self.block * math.prod(axis.lines for axis in self.axes)


def direct_tiling(correlation: Correlation, lanes: int, for_weight_grad: bool) -> DirectTiling:
    """Choose tiles in which a product can run along many consecutive pixels.

    A run goes on into the next row only if the x axis has no halo, and likewise for slices and
    images. So short axes are copied once per tap, and long ones share their lines.
    """
    z, y, x = correlation.axes
    run = _WEIGHT_GRAD_RUN if for_weight_grad else _FORWARD_RUN
    plane = y.outputs * x.outputs
    short = run // 4 if for_weight_grad else 3 * lanes

    width = _split(x.outputs, run, _WHOLE_PANELS)
    # With many filters, even a few idle lanes cost more than the extra copies.
    tolerated = plane // (10 if correlation.filters >= 64 and correlation.batch > 1 else 5)
    if plane < short or (plane < run // 2 and -plane % lanes > tolerated):
        depth = _split(z.outputs, run // plane)
        images = _split(correlation.batch, run // (plane * z.outputs))
        tile, share = (depth, y.outputs, width), (False, False, False)
    else:
        height = _split(y.outputs, run // width, lanes // math.gcd(width, lanes))
        images, tile = 1, (_split(z.outputs, 4 if z.taps > 1 else run // plane), height, width)
        share = (True, True, width > run // 2)

    def tiling(images: int, share: Sequence[bool]) -> DirectTiling:
        return DirectTiling(images, tuple(map(unfold, correlation.axes, tile, share)))

    chosen = tiling(images, share)
    return chosen if chosen.cells <= _PATCH_BUDGET else tiling(1, (True, True, True))


def channel_block(correlation: Correlation, tiling: DirectTiling) -> int:
    """Say how many channels are copied and multiplied at once."""
    taps = math.prod(axis.taps for axis in correlation.axes)
    return _split(correlation.channels, min(_TERMS // taps, _PATCH_BUDGET // tiling.cells))


def patch_offsets(correlation: Correlation, tiling: DirectTiling) -> list[NDArray[np.intp]]:
    """Give, for each axis, where each of its taps starts in a channel's patch."""
    offsets = []
    for i, (axis, unfolding) in enumerate(zip(correlation.axes, tiling.axes, strict=True)):
        hops, line = np.divmod(np.arange(axis.taps), unfolding.lines)
        line_pitch = tiling.block * math.prod(inner.lines for inner in tiling.axes[i + 1 :])
        cell_pitch = math.prod(inner.length for inner in tiling.axes[i + 1 :])
        offsets.append(line * line_pitch + hops * unfolding.hop * cell_pitch)
    return offsets


def weight_offsets(correlation: Correlation) -> list[NDArray[np.intp]]:
    """Give, for each axis, where each of its taps lies in a filter."""
    return [
        axis.weight_first + axis.weight_step * np.arange(axis.taps) for axis in correlation.axes
    ]


def step_table(
    weights: Sequence[NDArray[np.intp]], inputs: Sequence[NDArray[np.intp]]
) -> NDArray[np.intp]:
    """Make a product's steps from the offsets along several axes, the first axis slowest."""
    return np.stack([np.ravel(sum(np.ix_(*offsets))) for offsets in (weights, inputs)], axis=1)


def depthwise_tile(correlation: Correlation, lanes: int) -> tuple[int, int, int]:
    """Choose a tile whose inputs, at one vector per pixel, stay in cache."""
    z, y, x = correlation.axes
    depth = _split(z.outputs, 8 if z.taps > 1 else 1)
    width = _split(x.outputs, 128 if y.outputs > 1 else 1024)
    rows = _PATCH_BUDGET // (lanes * min(z.reach(depth), z.size) * x.reach(width))
    return depth, _split(y.outputs, max((rows - y.reach(1)) // y.stride + 1, y.taps)), width


def _split(count: int, most: int, multiple: int = 1) -> int:
    """Size the fewest equal blocks of about `most` that cover `count`, in multiples if they fit."""
    size = math.ceil(count / math.ceil(count / max(most, 1)))
    return min(count, math.ceil(size / multiple) * multiple) if multiple <= most else size
