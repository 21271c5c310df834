"""Matrix products, through the back end: a BLAS's threads would fight those of the kernels."""

import math
from typing import Any

from cupyops.autograd.arithmetic import Binary, check_broadcast, retain_factors
from cupyops.autograd.node import call
from cupyops.autograd.primitive import Primitive, Results, Shaped
from cupyops.autograd.shapes import Reshape, reshape, transpose, widened
from cupyops.autograd.variable import Variable, unwrap
from cupyops.core.arrays import Array, namespace
from cupyops.core.dtypes import check_floats
from cupyops.core.roles import DATA, roles


class Product(Primitive[None]):
    """(B, M, K) times (B, K, N). `MatMul` adds broadcasting, and the derivatives."""

    kernel = "matmul"
    operands = roles(a=DATA, b=DATA)

    def results(self, a: Shaped, b: Shaped) -> Results:
        """Give (B, M, N)."""
        return [((*a.shape[:2], b.shape[2]), a.dtype)]


class MatMul(Binary):
    """(..., M, K) times (..., K, N), where the leading axes broadcast."""

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Join the leading axes into one."""
        retain_factors(self)
        a, b = inputs
        batch = a.shape[:-2]
        if b.shape[:-2] != batch:
            batch = check_broadcast("a @ b (leading axes)", batch, b.shape[:-2])
            a, b = (namespace(x).broadcast_to(x, batch + x.shape[-2:]) for x in inputs)
        count = math.prod(batch)
        a, b = a.reshape((count, *a.shape[-2:])), b.reshape((count, *b.shape[-2:]))
        (products,) = Product(None).forward((a, b))
        return (products.reshape(batch + products.shape[1:]),)

    def partial(self, index: int, gy: Variable) -> Variable:
        """Multiply by the other factor's transpose."""
        other = self.retained_input(1 - index)
        other = transpose(other, (*range(other.ndim - 2), -1, -2))
        if self.inputs[index].shape[:-2] != gy.shape[:-2]:  # The products are still to be summed.
            gy, other = widened(gy), widened(other)
        return MatMul().apply((other, gy) if index else (gy, other))[0]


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
    y: Variable = (
        _multiply_rows(rows, columns) if right.ndim <= 2 else call(MatMul(), rows, columns)
    )
    shape = y.shape[:-2] + left.shape[-2:-1] + right.shape[1:][-1:]
    return y if y.shape == shape else reshape(y, shape)


def _multiply_rows(rows: Any, matrix: Any) -> Any:
    """Multiply (..., K) by (K, N) as one product, so that the matrix's gradient is one too."""
    if rows.ndim == 2:
        return call(MatMul(), rows, matrix)
    *leading, depth = rows.shape
    y = _multiply_rows(call(Reshape((math.prod(leading), depth)), rows), matrix)
    return call(Reshape((*leading, matrix.shape[1])), y)
