"""Matrix products, through the back end: a BLAS's threads would fight those of the kernels."""

import functools
import math
from typing import Any, NamedTuple

from cupyops.autograd import routines
from cupyops.autograd.arithmetic import Binary, check_broadcast, retain_factors
from cupyops.autograd.node import call
from cupyops.autograd.primitive import Primitive, Results, Shaped
from cupyops.autograd.shapes import reshape, transpose, widened
from cupyops.autograd.variable import Variable, unwrap
from cupyops.core.arrays import Array
from cupyops.core.dtypes import check_floats
from cupyops.core.geometry import Shape
from cupyops.core.roles import DATA, roles

# Matrices of so many columns are multiplied at full speed one by one.
WIDE = 32
SHORT_ROW = 16
# A product this many times smaller than its factors is cheaper to keep than they are to copy.
MUCH_SMALLER = 8


class Product(Primitive[None]):
    """(B, M, K), or (1, M, K), times (B, K, N). `MatMul` adds broadcasting, and the derivatives."""

    kernel = "matmul"
    operands = roles(a=DATA, b=DATA)

    def results(self, a: Shaped, b: Shaped) -> Results:
        """Give (B, M, N)."""
        return [((b.shape[0], a.shape[1], b.shape[2]), a.dtype)]


class MatMul(Binary):
    """(..., M, K) times (..., K, N), where the leading axes broadcast.

    A given `batch` is the result's leading shape. The products are summed over each axis that it
    lacks, which both factors must have. Those axes join K, and go last in it if `interleaves`.
    """

    def __init__(self, batch: Shape | None = None, interleaves: bool = False) -> None:
        self.batch, self.interleaves = batch, interleaves

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Make one batch of products, in which no matrix is repeated."""
        retain_factors(self)
        a, b = inputs
        left, right, result = _foldings(a.shape, b.shape, self.batch, self.interleaves)
        (products,) = Product(None).forward((left.fold(a), right.fold(b)))
        return (result.unfold(products),)

    def partial(self, index: int, gy: Variable) -> Variable:
        """Multiply by the other factor's transpose."""
        other = self.retained_input(1 - index)
        other = transpose(other, (*range(other.ndim - 2), -1, -2))
        shape = self._records[index].shape
        batch: Shape | None = shape[:-2]
        rows, columns, depth = shape[-2], shape[-1], gy.shape[-1 - index]
        is_summed = math.prod(shape[:-2]) < math.prod(gy.shape[:-2])
        if is_summed and MUCH_SMALLER * rows * columns <= depth * (rows + columns):
            gy, other, batch = widened(gy), widened(other), None  # `backward` will sum them.
        # The left factor's terms lie along rows, and a transpose moves short rows fastest.
        node = MatMul(batch, interleaves=index == 0 and depth < SHORT_ROW)
        return node.apply((other, gy) if index else (gy, other))[0]


class Folding(NamedTuple):
    """A way to see an array of some `shape` as one batch of matrices."""

    shape: Shape
    order: tuple[int, ...]
    folded: Shape

    def fold(self, x: Array) -> Array:
        """Give a view if the layout allows one."""
        return routines.reshaped(x.transpose(self.order), self.folded)

    def unfold(self, matrices: Array) -> Array:
        """Undo `fold`, in C order."""
        if self.order == tuple(range(len(self.order))):
            return matrices.reshape(self.shape)
        moved = matrices.reshape([self.shape[axis] for axis in self.order])
        return routines.c_ordered(moved.transpose([*map(self.order.index, range(moved.ndim))]))


@functools.lru_cache(1024)
def _foldings(a: Shape, b: Shape, batch: Shape | None, interleaves: bool) -> tuple[Folding, ...]:
    """Let each leading axis that one of the three arrays lacks join the other two's matrices."""
    if batch is None:
        batch = check_broadcast("a @ b (leading axes)", a[:-2], b[:-2])
    c = (*batch, a[-2], b[-1])
    # Axes are counted from the end, where those of the three arrays line up.
    leading = range(-max(len(a), len(b), len(c)), -2)
    in_a, in_b, in_c = ({i for i in leading if -i <= len(x) and x[i] != 1} for x in (a, b, c))
    items, rows, terms, columns = map(
        sorted, (in_a & in_b & in_c, in_a - in_b, in_a - in_c, in_b - in_a)
    )
    if b[-1] >= WIDE and not (items or rows):
        items, columns = columns, []
    columns = [-1, *columns] if b[-1] < SHORT_ROW else [*columns, -1]
    a_terms, b_terms = ([own, *terms] if interleaves else [*terms, own] for own in (-1, -2))
    return (
        _folding(a, [axis for axis in items if axis in in_a], [*rows, -2], a_terms),
        _folding(b, items, b_terms, columns),
        _folding(c, items, [*rows, -2], columns),
    )


def _folding(shape: Shape, *groups: list[int]) -> Folding:
    named = [axis + len(shape) for group in groups for axis in group]
    order = (*[axis for axis in range(len(shape)) if axis not in named], *named)
    return Folding(shape, order, tuple([math.prod([shape[i] for i in group]) for group in groups]))


def matmul(a: Any, b: Any) -> Variable:
    """Give ``a @ b``, by NumPy's rules."""
    left, right = unwrap("a @ b", a=a, b=b)
    check_floats("a @ b", a=left, b=right)
    if not left.ndim or not right.ndim or left.shape[-1] != right.shape[-min(2, right.ndim)]:
        raise ValueError(
            "a @ b: expected shapes (..., K) and (K,) or (..., K, N), "
            f"got {left.shape} and {right.shape}"
        )
    # A vector is a matrix of one row on the left, or of one column on the right.
    rows = a if left.ndim > 1 else reshape(a, (1, left.size))
    columns = b if right.ndim > 1 else reshape(b, (right.size, 1))
    y: Variable = call(MatMul(), rows, columns)
    shape = y.shape[:-2] + left.shape[-2:-1] + right.shape[1:][-1:]
    return y if y.shape == shape else reshape(y, shape)
