"""Matrix products, through cuBLAS."""

import math

import cupy
import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import working_dtype

# The most terms to add one after another in float32. Their error is then about 2e-6.
LONGEST_SUM = 2**14


def matmul(a: Array, b: Array) -> Array:
    """Multiply (..., M, K) by (..., K, N), in at least float32. The leading axes broadcast."""
    terms = a.shape[-1]
    with a.device:
        if terms <= LONGEST_SUM or a.dtype == np.float64:
            return _product(a, b).astype(a.dtype, copy=False)
        leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        total = cupy.zeros((*leading, a.shape[-2], b.shape[-1]), np.float64)
        for first in range(0, terms, LONGEST_SUM):
            part = slice(first, first + LONGEST_SUM)
            total += _product(a[..., part], b[..., part, :])
        return total.astype(a.dtype)


def _product(a: Array, b: Array) -> Array:
    # Given float16, CuPy forms a 1×1 result in float16, and cuBLAS may add its split sums in it.
    a, b = (operand.astype(working_dtype(operand.dtype), copy=False) for operand in (a, b))
    if any(math.prod(operand.shape[:-2]) != 1 for operand in (a, b)):
        return cupy.matmul(a, b)
    # Unlike the batched call, this one copies no transposed operand.
    left, right = (operand[(0,) * (operand.ndim - 2)] for operand in (a, b))
    product = cupy.matmul(left, right)
    return product.reshape((1,) * (max(a.ndim, b.ndim) - 2) + product.shape)
