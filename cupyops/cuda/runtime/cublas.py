"""Matrix products, through cuBLAS."""

import math
import operator

import cupy
import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import working_dtype
from cupyops.cuda.runtime.boundary import empty, stage, store, zeros
from cupyops.cuda.runtime.plans import queue

# The most terms to add one after another in float32. Their error is then about 2e-6.
LONGEST_SUM = 2**14


def matmul(a: Array, b: Array, out: Array | None = None) -> Array:
    """Multiply (..., M, K) by (..., K, N), in at least float32. The leading axes broadcast.

    The product goes to a C-ordered `out`, or else to a new array like `a`.
    """
    terms, leading = a.shape[-1], np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if out is None:
        out = empty(a, (*leading, a.shape[-2], b.shape[-1]))
    if terms <= LONGEST_SUM or a.dtype == np.float64:
        total = _product(a, b, stage(out, working_dtype(a.dtype)))
    else:
        total, part = zeros(out, out.shape, np.float64), empty(out, out.shape, np.float32)
        for first in range(0, terms, LONGEST_SUM):
            some = slice(first, first + LONGEST_SUM)
            queue(operator.iadd, total, _product(a[..., some], b[..., some, :], part))
    store(total, out)
    return out


def _product(a: Array, b: Array, out: Array) -> Array:
    queue(_multiply, a, b, out)
    return out


def _multiply(a: Array, b: Array, out: Array) -> None:
    # Given float16, CuPy forms a 1×1 result in float16, and cuBLAS may add its split sums in it.
    a, b = (operand.astype(out.dtype, copy=False) for operand in (a, b))
    if math.prod(out.shape[:-2]) == 1:
        # Unlike the batched call, this one copies no transposed operand.
        a, b, out = (array[(0,) * (array.ndim - 2)] for array in (a, b, out))
    cupy.matmul(a, b, out=out)
