"""Products of NumPy matrices that take every liberty that CuPy and cuBLAS may take."""

import numpy as np

from tests.cuda.standin.streams import refuse_capture

VECTOR_BYTES = 16


def matmul(a, b):
    """Multiply as `cupy.matmul` does, which widens float16 only in a batch."""
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"expected (..., M, K) and (..., K, N), got {a.shape} and {b.shape}")
    dtype = np.result_type(a, b)
    if max(a.ndim, b.ndim) > 2:
        wide = np.float32 if dtype == np.float16 else dtype
        return _cublas(*(x.astype(wide, order="C", copy=False) for x in (a, b))).astype(dtype)
    if a.shape[0] == b.shape[1] == 1:
        return (a * b.T).sum(keepdims=True, dtype=dtype)  # CuPy does this one without cuBLAS.
    return _cublas(a, b)


def _cublas(a, b):
    return in_some_order(a, b, [*_traits(a), *_traits(b)])


def in_some_order(a, b, traits):
    """Add two partial sums in the result's dtype, in an order that shapes and layouts decide."""
    refuse_capture("cuBLAS")
    kernel = np.random.default_rng(traits)
    halves = np.array_split(kernel.permutation(a.shape[-1]), 2)
    first, second = (a.take(terms, -1) @ b.take(terms, -2) for terms in halves)
    return first + second


def _traits(operand):
    """Give what cuBLAS may choose its kernel by."""
    transposed = operand.flags.f_contiguous and not operand.flags.c_contiguous
    return *operand.shape, transposed, operand.ctypes.data % VECTOR_BYTES
