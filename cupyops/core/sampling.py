"""The frozen description of sampling at positions that are data, which both back ends follow.

Along each axis, a coordinate ``g`` lies at ``p = g * scale + shift`` pixels, rounded once to the
working dtype. Its cell is ``floor(p)``. The fraction within the cell is zero if `p` is whole, and
otherwise ``g * scale + (shift - cell)``, again rounded once, so that it keeps its digits far from
the origin. The taps are the pixels round the cell, each moved inside by the `Edge`. Under one that
repeats, a position beyond 2**20 is found again from its coordinate, in float64.

A tap outside the image reads zero, and so does one whose weight is zero, except in the gradients
of the positions and the weights. A NaN coordinate has no taps, and its sample and those two
gradients are NaN. An infinite one does the same under an `Edge` that repeats, and otherwise lies
far away, whatever the scale.
"""

from enum import IntEnum
from typing import NamedTuple

from cupyops.core.geometry import Shape

# Pixels are numbered in 32 bits, and a cell is found in them before it is mirrored or wrapped.
MAX_PIXELS = 2**31 - 1
MAX_SIDE = 2**29
MAX_FLOAT32_SIDE = 2**24  # beyond which float32 cannot name every pixel

NEAREST, LINEAR, CUBIC = 1, 2, 4  # the taps along one axis


class Edge(IntEnum):
    """What lies beyond the image, numbered as both back ends' headers number it."""

    ZEROS = 0
    # Beyond the reach of the inner pixels, the edge's alone is read, with no slope. Linear sampling
    # has none at exactly pixel 0 either.
    BORDER = 1
    MIRROR_AT_CENTRES = 2  # c b | a b c
    MIRROR_AT_SIDES = 3  # b a | a b c
    WRAP = 4


class Ruler(NamedTuple):
    """One axis of an image, and the map from a coordinate to its pixels."""

    size: int
    scale: float
    shift: float


class Sampling(NamedTuple):
    """Interpolation in one image or several, differentiated in the coordinates.

    `levels` has a `Ruler` for each coordinate of each image, x first. `orders` counts the
    derivatives in each coordinate, of which there are fewer than `taps`. `NEAREST` takes the next
    pixel if the rounded position's fraction is over a half, or is a half and the cell's own pixel,
    once moved inside, is odd. `CUBIC` is Keys's, with a = -0.75.

    `attention` chooses between the two forms of `Sample`, and `wanted` is for `SampleGrads`.
    """

    levels: tuple[tuple[Ruler, ...], ...]
    orders: tuple[int, ...]
    taps: int = LINEAR
    edge: Edge = Edge.ZEROS
    attention: bool = False
    wanted: frozenset[int] = frozenset()

    @property
    def rank(self) -> int:
        """The number of spatial axes, which is 2 or 3."""
        return len(self.orders)

    @property
    def sloped(self) -> list[int]:
        """The coordinates in which one more derivative is not zero everywhere."""
        return [axis for axis, order in enumerate(self.orders) if order + 1 < self.taps]

    def differentiated(self, axis: int) -> "Sampling":
        """Take one more derivative in a coordinate."""
        return self._replace(orders=tuple(n + (i == axis) for i, n in enumerate(self.orders)))

    def result_shape(self, input: Shape, positions: Shape) -> Shape:
        """Give the shape of the samples, from those of the first two operands."""
        if self.attention:
            return (*positions[:2], input[2] * input[3])
        return (*input[:2], *positions[1:-1])


class Lattice(NamedTuple):
    """The centres of an image's pixels, in coordinates from -1 to 1.

    Those are at the outermost centres if `aligned`, and otherwise at the image's sides. Either way,
    an axis of one pixel has it at 0. `size` is in array order.
    """

    size: Shape
    aligned: bool
