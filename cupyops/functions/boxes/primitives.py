"""The kernels of the box operators.

Boxes set the precision of their own geometry, which is their `geometry_dtype`. Those of a region
are (K, 1 + 2 * rank). One whose image is -1, or to which `find_bad_box` would object, gives zeros
and no gradient.
"""

import math
from collections.abc import Sequence
from typing import Any

from cupyops.autograd.primitive import Primitive, Pullback, Pushforward, Results, Shaped
from cupyops.autograd.selection import Gather, ScatterAdd
from cupyops.core.arrays import Array
from cupyops.core.dtypes import BOOL, geometry_dtype, index_dtype
from cupyops.core.geometry import BoxGrid, Selection, Shape, input_shape, output_shape
from cupyops.core.layouts import Order, formatted
from cupyops.core.roles import BOXES, DATA, Role, roles


class BinPooling(Primitive[BoxGrid]):
    """A value for each bin of each box: (N, C, *input) gives (K, C, *output)."""

    operands = roles(input=DATA, boxes=BOXES)

    def results(self, x: Shaped, boxes: Shaped) -> Results:
        return [(self.bins_shape(x, boxes), x.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)

    def bins_shape(self, x: Shaped, boxes: Shaped) -> Shape:
        """Give the shape of every result."""
        grid = self.options
        return (boxes.shape[0], x.shape[1] // _planes(grid), *output_shape(grid))


class RoiPool(BinPooling):
    """Each bin's maximum. For a gradient, `RoiPoolArgmax` serves in its place."""

    kernel = "roi_pool"

    def substitutes(self) -> Sequence[Primitive[Any]]:
        return [RoiPoolArgmax(self.options).checked(self.check)]


class RoiPoolArgmax(BinPooling):
    """Each bin's maximum, and its flat index in the plane, or -1 for none."""

    kernel = "roi_pool_argmax"
    result_count = 2
    kept_results = (1,)

    def results(self, x: Shaped, boxes: Shaped) -> Results:
        shape = self.bins_shape(x, boxes)
        return [(shape, x.dtype), (shape, index_dtype(self.options.input))]

    def derivative(self, at: Pullback) -> Sequence[Any]:
        x, boxes = at.operands
        scatter = ScatterAdd(Selection(tuple(x.shape), self.options.rank))
        return at.apply(scatter, at.upstream[0], at.kept_results[0], boxes)

    def tangent(self, at: Pushforward) -> Sequence[Any]:
        x, boxes = at.operands
        gather = Gather(Selection(tuple(x.shape), self.options.rank))
        return *at.apply(gather, at.tangents[0], at.results[1], boxes), None


class RoiAverage(BinPooling):
    """Each bin's average: `roi_align`, `ps_roi_align` or `ps_roi_pool`, as the grid says."""

    kernel = "roi_average"
    is_linear = True

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(RoiAverageTranspose(self.options), at.upstream[0], at.operands[1])


class RoiAverageTranspose(Primitive[BoxGrid]):
    """The transpose of `RoiAverage`, which spreads each bin over its pixels."""

    kernel = "roi_average_transpose"
    operands = BinPooling.operands
    is_linear = True

    def results(self, gy: Shaped, boxes: Shaped) -> Results:
        grid = self.options
        return [((grid.batch, gy.shape[1] * _planes(grid), *input_shape(grid)), gy.dtype)]

    def order(self, index: int, shape: Shape, operands: Sequence[Array]) -> Order:
        return formatted(shape, self.options.rank)

    def derivative(self, at: Pullback) -> Sequence[Any]:
        return at.apply(RoiAverage(self.options), at.upstream[0], at.operands[1])


class BoxIou(Primitive[None]):
    """The (K, L) IoU of (K, 2 * rank) and (L, 2 * rank) boxes."""

    kernel = "box_iou"
    operands = roles(boxes1=Role("refused", "fiu"), boxes2=Role("refused", "fiu"))

    def results(self, boxes1: Shaped, boxes2: Shaped) -> Results:
        return [((boxes1.shape[0], boxes2.shape[0]), geometry_dtype(boxes1.dtype, boxes2.dtype))]


class Suppress(Primitive[float]):
    """A mark on each box that no earlier kept box of its class overlaps by more than a threshold.

    Boxes come best first within each class, and each class is one unbroken run. The IoU, in the
    boxes' precision, is compared with the threshold exactly.
    """

    kernel = "nms"
    operands = roles(boxes=BOXES, classes=Role("ignored", "iu", optional=True))

    def results(self, boxes: Shaped, classes: Shaped | None) -> Results:
        return [(boxes.shape[:1], BOOL)]


def _planes(grid: BoxGrid) -> int:
    """Count the input's channels for each of the output's."""
    return math.prod(grid.output) if grid.position_sensitive else 1
