"""The Python side of samples.cuh: one description of a call, for either form of sampling."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cupyops.core import sampling
from cupyops.core.arrays import Array
from cupyops.core.layouts import is_channels_last
from cupyops.cuda.runtime.indexing import Divisor, divisor
from cupyops.cuda.runtime.planes import channels_moved, channels_restored

# Levels travel among a launch's arguments. More than this many take several launches.
MOST_LEVELS = 8


class Ruler(NamedTuple):
    """The struct of that name in edges.cuh."""

    wide_scale: float
    wide_shift: float
    narrow_scale: np.float32
    narrow_shift: np.float32
    size: np.int32
    step: np.int32


class Level(NamedTuple):
    """One image's axes, x first, and where it starts among the pixels of all."""

    rulers: tuple[Ruler, Ruler, Ruler]
    first_pixel: np.int32


class Steps(NamedTuple):
    """An array's strides, in elements."""

    image: int
    pixel: int
    channel: int


class Sampling(NamedTuple):
    """The struct of that name in samples.cuh."""

    levels: tuple[Level, Level, Level, Level, Level, Level, Level, Level]
    image_queries: Divisor
    heads: Divisor
    points: Divisor
    input: Steps
    result: Steps
    queries: int
    channels: int
    samples: int
    first_sample: int
    end_sample: int
    orders: np.int32
    edge: np.int32
    is_nearest: bool
    has_wide_positions: bool
    has_wide_weights: bool
    has_planar_positions: bool


class Map(NamedTuple):
    """An input, a result or a gradient of either, with its axes in the order of a kernel's."""

    array: Array
    steps: Steps


class Queries:
    """One call's positions and weights, and how they meet its input and its result."""

    def __init__(
        self, x: Array, positions: Array, weights: Array | None, how: sampling.Sampling
    ) -> None:
        self.how, self.weights = how, weights
        # Nearest sampling is linear sampling with one tap left out.
        self.taps = max(how.taps, sampling.LINEAR)
        self.heads: int = x.shape[2] if how.attention else 1
        self.channels: int = x.shape[3 if how.attention else 1]
        self.points = positions.shape[-2] if how.attention else 1
        self.samples = len(how.levels) * self.points
        self.per_image = math.prod(positions.shape[1 : 3 if how.attention else -1])
        self.count = len(x) * self.per_image
        # A flow field is usually (N, rank, ...), and a grid a view of that.
        planes = channels_restored(positions)
        is_view = not how.attention and not positions.flags.c_contiguous
        self._is_planar = is_view and planes.flags.c_contiguous
        self.positions = planes if self._is_planar else positions

    def input_map(self, x: Array) -> Map:
        """Describe the input or its gradient. Nothing is copied."""
        if not self.how.attention:
            return _image_map(x)
        return Map(x, Steps(math.prod(x.shape[1:]), self.heads * self.channels, 1))

    def result_map(self, y: Array) -> Map:
        """Describe the result or its gradient. Nothing is copied."""
        if not self.how.attention:
            return _image_map(y)
        return Map(y, Steps(self.per_image * self.channels, self.channels, 1))

    def samplings(self, input: Steps, result: Steps) -> list[Sampling]:
        """Give the struct of each launch that the levels need."""
        how, levels = self.how, _levels(self.how.levels)
        return [
            Sampling(
                _padded(levels[first : first + MOST_LEVELS], MOST_LEVELS),
                divisor(self.per_image),
                divisor(self.heads),
                divisor(self.points),
                input,
                result,
                self.count,
                self.channels,
                self.samples,
                first * self.points,
                min(first + MOST_LEVELS, len(levels)) * self.points,
                np.int32(sum(order * self.taps**axis for axis, order in enumerate(how.orders))),
                np.int32(how.edge),
                how.taps == sampling.NEAREST,
                _is_wide(self.positions),
                _is_wide(self.weights),
                self._is_planar,
            )
            for first in range(0, len(levels), MOST_LEVELS)
        ]


def _image_map(x: Array) -> Map:
    channels, pixels = x.shape[1], math.prod(x.shape[2:])
    if is_channels_last(x):
        return Map(channels_moved(x), Steps(channels * pixels, channels, 1))
    return Map(x, Steps(channels * pixels, 1, pixels))


def _is_wide(array: Array | None) -> bool:
    return array is not None and array.dtype != np.float16


def _levels(levels: Sequence[Sequence[sampling.Ruler]]) -> list[Level]:
    found, first_pixel = [], 0
    for rulers in levels:
        *steps, pixels = itertools.accumulate((r.size for r in rulers), operator.mul, initial=1)
        axes = [
            Ruler(
                scale, shift, np.float32(scale), np.float32(shift), np.int32(size), np.int32(step)
            )
            for (size, scale, shift), step in zip(rulers, steps, strict=True)
        ]
        found.append(Level(_padded(axes, 3), np.int32(first_pixel)))
        first_pixel += pixels
    return found


def _padded(items: Sequence[Any], length: int) -> Any:
    """Fill a struct's array with items that are never read."""
    return (*items, *[items[-1]] * (length - len(items)))
