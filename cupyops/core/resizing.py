"""Frozen descriptions of interpolation and padding: linear maps that treat each axis on its own.

A tap is one input of one output, with its weight. The back ends work out the taps from an `Axis`,
in cpu/resizing/axes.pxd and cuda/resizing/axes.cuh.
"""

import functools
import math
from enum import IntEnum
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from cupyops.core.geometry import Shape
from cupyops.core.symbolic import is_symbolic

# Up to this size the nearest pixel is found in float32, as in PyTorch. Far beyond, that would miss.
MAX_COARSE_SIZE = 2**20
_MAX_DENOMINATOR = 2**16


class Rule(IntEnum):
    """How an axis finds its taps. The back ends repeat this order."""

    LINEAR = 0
    CUBIC = 1
    LANCZOS = 2
    NEAREST = 3
    CONSTANT = 4
    REPLICATE = 5
    CIRCULAR = 6
    REFLECT = 7
    SYMMETRIC = 8


class Axis(NamedTuple):
    """The map from `input` cells to `output` cells.

    Under a rule of interpolation, output `o` lies at ``(o * step + origin) / unit``. The three are
    whole numbers wherever they can be, so that a weight which should vanish is exactly zero. Taps
    lie less than `support` away. With `antialias`, those outside the input are dropped and the rest
    normalised; otherwise they read the edge. A `coarse` position is rounded to float32.

    Under a rule of padding, output `o` lies at ``o + shift``, and the rule extends the `length`
    cells from `start`.
    """

    rule: int
    input: int
    output: int
    shift: int = 0
    start: int = 0
    length: int = 0
    step: float = 1.0
    origin: float = 0.0
    unit: float = 1.0
    support: float = 0.0
    antialias: bool = False
    coarse: bool = False

    @property
    def selects(self) -> bool:
        """Whether each output is a copy of one input, or of the constant."""
        return self.rule >= Rule.NEAREST

    @property
    def pads(self) -> bool:
        """Whether the rule is one of padding."""
        return self.rule >= Rule.CONSTANT

    @property
    def is_copied(self) -> bool:
        """Whether the map is the identity."""
        return self.pads and self.shift == 0 and self.input == self.output

    def sizes(self, transposed: bool) -> tuple[int, int]:
        """Count the cells that are read, and those that are written."""
        return (self.output, self.input) if transposed else (self.input, self.output)

    def usual_taps(self, transposed: bool) -> int:
        """Count the taps of a result. Unless the axis `selects`, only rounding can add one more."""
        if self.pads:
            return max(self.output // max(self.length, 1), 1) if transposed else 1
        width = 1 if self.selects else 2 * self.support
        if transposed:
            width *= self.unit / self.step
        return min(math.ceil(width), self.sizes(transposed)[0])


class Scaling(NamedTuple):
    """What is asked of an axis. While its sizes are symbolic, this stands in for its `Axis`.

    It is `aligned` at the corners or, under the nearest rule, at the centres.
    """

    rule: Rule
    input: int
    output: int
    scale: float | None = None
    aligned: bool = False
    antialias: bool = False

    @property
    def selects(self) -> bool:
        """Whether each output is a copy of one input, whatever the sizes."""
        return self.rule == Rule.NEAREST

    def settled(self) -> Any:
        """Give the `Axis`, if the sizes are known."""
        rule, size, output, scale, aligned, antialias = self
        if is_symbolic(size, output):
            return self
        if self.selects:
            return _nearest(size, output, scale, aligned)
        return _interpolated(rule, size, output, scale, aligned, antialias)


class Resizing(NamedTuple):
    """One map for each of an array's last axes, of which there are up to three, or its transpose.

    `rank` counts the spatial axes, for ``memory_format``. `fill` holds the bytes of the constant,
    or none for zero.
    """

    rank: int
    axes: tuple[Axis, ...]
    transposed: bool = False
    fill: bytes = b""

    @property
    def selects(self) -> bool:
        """Whether it only moves elements."""
        return not self.transposed and all(axis.selects for axis in self.axes)


def resized_shape(shape: Shape, resizing: Resizing) -> Shape:
    """Return the shape that a map gives to a whole array."""
    axes = resizing.axes
    sizes = [axis.input if resizing.transposed else axis.output for axis in axes]
    return (*shape[: len(shape) - len(axes)], *sizes)


def transpose_of(resizing: Resizing) -> Resizing:
    """Give a map's transpose. That of padding with a constant is a crop, which adds nothing up."""
    rank, axes, transposed, _ = resizing
    if any(axis.rule != Rule.CONSTANT for axis in axes):
        return Resizing(rank, axes, not transposed)
    crops = [Axis(Rule.CONSTANT, a.output, a.input, -a.shift, length=a.output) for a in axes]
    return Resizing(rank, tuple(crops))


def copied(size: int) -> Axis:
    """Describe the identity."""
    return Axis(Rule.CONSTANT, size, size, length=size)


def padded(rule: Rule, size: int, before: int, after: int) -> Axis:
    """Describe padding, where a negative amount crops. Only what is left wraps round."""
    output = size + before + after
    if (before <= 0 and after <= 0) or output == 0:
        rule = Rule.CONSTANT
    elif size == 1 and rule != Rule.CONSTANT:
        rule = Rule.REPLICATE
    start, end = (max(-before, 0), size + min(after, 0)) if rule == Rule.CIRCULAR else (0, size)
    return Axis(rule, size, output, -before, start, end - start)


def _nearest(size: int, output: int, scale: float | None, centred: bool) -> Axis:
    """Describe the choice of the pixel under each output's first edge, or under its centre."""
    step, unit = _step_and_unit(size, output, scale)
    if size == 1 or (size == output and step == unit):
        return padded(Rule.REPLICATE, size, 0, output - size)
    coarse = max(size, output) <= MAX_COARSE_SIZE
    if coarse:
        step, unit = float(np.float32(size / output if scale is None else 1 / scale)), 1.0
    origin = step / 2 if centred else 0.0
    return Axis(Rule.NEAREST, size, output, step=step, origin=origin, unit=unit, coarse=coarse)


def _interpolated(
    rule: Rule, size: int, output: int, scale: float | None, align_corners: bool, antialias: bool
) -> Axis:
    """Describe a weighted sum round each output's position."""
    if align_corners:
        step, unit, origin = size - 1.0, output - 1.0, 0.0
    else:
        step, unit = _step_and_unit(size, output, scale)
        origin = (step - unit) / 2
    if size == 1 or unit == 0 or (size == output and step == unit):
        return padded(Rule.REPLICATE, size, 0, output - size)
    radius = {Rule.LINEAR: 1.0, Rule.CUBIC: 2.0, Rule.LANCZOS: 3.0}[rule]
    support = radius * max(step, unit) / unit if antialias else radius
    return Axis(rule, size, output, 0, 0, 0, step, origin, unit, support, antialias)


def _step_and_unit(size: int, output: int, scale: float | None) -> tuple[float, float]:
    """Give the inputs per output as a ratio. A scale of 0.2 or 1 / 3 stands for that fraction."""
    if scale is None:
        return float(size), float(output)
    fraction = Fraction(scale).limit_denominator(_MAX_DENOMINATOR)
    if float(fraction) == scale:
        return float(fraction.denominator), float(fraction.numerator)
    return 1.0, scale


@functools.lru_cache(1024)
def as_three(axes: tuple[Axis, ...]) -> tuple[Axis, Axis, Axis]:
    """Add leading axes of length one, so that each kernel is written once."""
    z, y, x = (copied(1),) * (3 - len(axes)) + axes
    return z, y, x
