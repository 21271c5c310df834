"""How each method cuts a correlation into cache-sized tiles, and lays out their inputs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cupyops.cpu.convolution.correlation import Axis, Correlation

PATCH_BUDGET = 48 * 1024  # elements, to stay in the second-level cache
_SMALL_PATCH = 6 * 1024  # and in the first
_TERMS = 288  # taps times channels in one product
_FORWARD_RUN, _WEIGHT_GRAD_RUN = 240, 576  # output pixels in one product
_FILTERWISE_PIXELS = 512  # and in one tile, for which the weights are packed anew
_RUN_MULTIPLE = 48  # a run of a multiple of this fills the product's register tiles
_FEW_PAIRS = 16  # of a channel and a filter
_STENCIL_ROWS, _STENCIL_AREA = 8, 4096  # rows in its register tile, and inputs in a slice


class Unfolding(NamedTuple):
    """How a tile's inputs along one axis are copied.

    There are `lines` copies. Tap `t` of output `o` reads cell ``o * spacing + t // lines * hop`` of
    line ``t % lines``. The later taps need `halo` cells more than the first.
    """

    tile: int
    lines: int
    hop: int
    halo: int
    spacing: int = 1

    @property
    def length(self) -> int:
        """The cells in one line."""
        return (self.tile - 1) * self.spacing + 1 + self.halo


def _line_per_tap(axis: Axis, tile: int) -> Unfolding:
    return Unfolding(tile, axis.taps, 0, 0)


def _shared_lines(axis: Axis, tile: int) -> Unfolding:
    """Let taps share a line if that saves space. Each tap still reads consecutive cells."""
    common = math.gcd(axis.stride, axis.dilation)
    lines, hop = axis.stride // common, axis.dilation // common
    return _unless_larger(axis, Unfolding(tile, lines, hop, (axis.taps - 1) // lines * hop))


def _one_line(axis: Axis, tile: int) -> Unfolding:
    return Unfolding(tile, 1, axis.dilation, axis.reach(1) - 1, axis.stride)


def _unless_larger(axis: Axis, unfolding: Unfolding) -> Unfolding:
    fits = unfolding.lines * unfolding.length <= axis.taps * unfolding.tile
    return unfolding if fits else _line_per_tap(axis, unfolding.tile)


class Tiling(NamedTuple):
    """A patch holds, for each channel and each combination of lines, `images` dense grids."""

    images: int
    axes: tuple[Unfolding, ...]
    alignment: int = 1  # of the rows

    @property
    def tile(self) -> tuple[int, ...]:
        """The outputs along each axis."""
        return tuple(axis.tile for axis in self.axes)

    @property
    def pixels(self) -> int:
        """The outputs in a tile."""
        return self.images * math.prod(self.tile)

    @property
    def shape(self) -> tuple[int, ...]:
        """The cells along each axis of a grid."""
        z, y, x = self.axes
        return z.length, y.length, x.length + -x.length % self.alignment

    @property
    def line_cells(self) -> int:
        """The cells in one combination of lines."""
        return self.images * math.prod(self.shape)

    @property
    def cells(self) -> int:
        """The cells in one channel's patch."""
        return self.line_cells * math.prod(axis.lines for axis in self.axes)

    def joins_rows(self, correlation: Correlation) -> bool:
        """Say whether each tap's cells run on from one row of outputs into the next."""
        return self.axes[2].halo == 0 and self.tile[2] == correlation.axes[2].outputs

    def joins_slices(self, correlation: Correlation) -> bool:
        """Say whether they also run on into the next slice, and the next image."""
        z, y, _ = self.axes
        whole = y.tile == correlation.axes[1].outputs
        return self.joins_rows(correlation) and whole and y.halo == z.halo == 0


def for_direct(correlation: Correlation, lanes: int, for_weight_grad: bool) -> Tiling:
    """Choose tiles in which a product can run along many consecutive pixels.

    A halo ends a run. So short axes are copied once per tap, and long ones share their lines.
    """
    z, y, x = correlation.axes
    run = _WEIGHT_GRAD_RUN if for_weight_grad else _FORWARD_RUN
    plane = y.outputs * x.outputs
    short = run // 4 if for_weight_grad else 3 * lanes

    # With few planes, a tile must be longer to repay finding it. A weight gradient's may not be,
    # since each of its runs is one float32 sum.
    pairs = correlation.channels * correlation.filters * correlation.phases
    longest = run if for_weight_grad else run * max(_FEW_PAIRS // pairs, 1)

    width = split(x.outputs, longest, _RUN_MULTIPLE)
    if plane < short or (plane < run // 2 and -plane % lanes > plane // 5):
        depth = split(z.outputs, run // plane)
        images = split(correlation.batch, run // (plane * z.outputs))
        tile, share = (depth, y.outputs, width), (False, False, False)
    else:
        height = split(y.outputs, longest // width, lanes // math.gcd(width, lanes))
        images, tile = 1, (split(z.outputs, 4 if z.taps > 1 else run // plane), height, width)
        share = (True, True, width > run // 2)

    def tiling(images: int, share: Sequence[bool]) -> Tiling:
        axes = zip(correlation.axes, tile, share, strict=True)
        return Tiling(
            images, tuple((_shared_lines if s else _line_per_tap)(a, n) for a, n, s in axes)
        )

    choices = tiling(images, share), tiling(1, (True, True, False))
    return next((t for t in choices if t.cells <= PATCH_BUDGET), tiling(1, (True, True, True)))


def for_stencil(correlation: Correlation, lanes: int) -> Tiling:
    """Choose tall tiles, whose rows are copied as they are."""
    z, y, x = correlation.axes
    width = split(x.outputs, 256, lanes)
    area = _STENCIL_AREA // (y.stride * x.stride * (2 if z.taps > 1 else 1))
    height = split(y.outputs, max(area // width, _STENCIL_ROWS), _STENCIL_ROWS)
    depth = split(z.outputs, 8 if z.taps > 1 else 1)
    axes = _shared_lines(z, depth), _one_line(y, height), _shared_lines(x, width)
    return Tiling(1, axes, lanes)


def for_filterwise(correlation: Correlation) -> Tiling:
    """Choose tiles whose inputs are read one at a time, and so may be any distance apart."""
    z, y, x = correlation.axes
    pixels = 2 * _FILTERWISE_PIXELS // max(correlation.phases, 2)
    width = split(x.outputs, min(pixels, 128) if y.outputs > 1 else pixels)
    height = split(y.outputs, pixels // width)
    depth = split(z.outputs, pixels // (height * width))
    pairs = zip(correlation.axes, (depth, height, width), strict=True)
    axes = tuple(_unless_larger(axis, _one_line(axis, tile)) for axis, tile in pairs)
    images = pixels // (z.outputs * y.outputs * x.outputs)
    return Tiling(
        split(correlation.batch, min(images, PATCH_BUDGET // Tiling(1, axes).cells)), axes
    )


def for_depthwise(correlation: Correlation, lanes: int) -> Tiling:
    """Choose a tile whose inputs and results, at one vector per pixel, stay in cache."""
    z, y, x = correlation.axes
    depth = split(z.outputs, 8 if z.taps > 1 else 1)
    width = split(x.outputs, 128 if y.outputs > 1 else 1024)
    row = max(min(z.reach(depth), z.size) * x.reach(width), correlation.phases * width)
    rows = PATCH_BUDGET // (lanes * row)
    height = split(y.outputs, max((rows - y.reach(1)) // y.stride + 1, y.taps))
    return Tiling(1, tuple(map(_one_line, correlation.axes, (depth, height, width))))


def channel_block(correlation: Correlation, tiling: Tiling) -> int:
    """Say how many channels are copied and multiplied at once."""
    most = min(_TERMS // correlation.most_taps, PATCH_BUDGET // tiling.cells)
    return split(correlation.channels, most)


def group_block(correlation: Correlation, tiling: Tiling) -> int:
    """Say how many whole groups are copied at once, where one is too little for a task."""
    if correlation.filters > 16 or channel_block(correlation, tiling) < correlation.channels:
        return 1
    return split(correlation.groups, _SMALL_PATCH // (correlation.channels * tiling.cells))


def split(count: int, most: int, multiple: int = 1) -> int:
    """Size the fewest equal blocks of about `most` that cover `count`, in multiples if they fit."""
    size = math.ceil(count / math.ceil(count / max(most, 1)))
    return min(count, math.ceil(size / multiple) * multiple) if multiple <= most else size
