"""Matrix products, through cuBLAS."""

import math

import cupy
import numpy as np

from cupyops.backends import Array
from cupyops.cuda.common import sum_type

# The most terms to add one after another in float32. Their error is then about 2e-6.
LONGEST_SUM = 2**14


def matmul(a: Array, b: Array) -> Array:
    """Multiply (..., M, K) by (..., K, N). The leading axes broadcast."""
    terms = a.shape[-1]
    with a.device:
        if terms <= LONGEST_SUM or a.dtype == np.float64:
            return _product(a, b)
        dtype = sum_type(a.dtype)
        leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        total = cupy.zeros((*leading, a.shape[-2], b.shape[-1]), np.float64)
        for first in range(0, terms, LONGEST_SUM):
            part = slice(first, first + LONGEST_SUM)
            left, right = a[..., part], b[..., part, :]
            total += _product(left.astype(dtype, copy=False), right.astype(dtype, copy=False))
        return total.astype(a.dtype)


def _product(a: Array, b: Array) -> Array:
    if any(math.prod(operand.shape[:-2]) != 1 for operand in (a, b)):
        return cupy.matmul(a, b)
    # Unlike the batched call, this one copies no transposed operand and widens no float16.
    left, right = (operand[(0,) * (operand.ndim - 2)] for operand in (a, b))
    product = cupy.matmul(left, right)
    return product.reshape((1,) * (max(a.ndim, b.ndim) - 2) + product.shape)
