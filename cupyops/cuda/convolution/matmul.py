"""The matrix product behind `linear` and ``@``."""

from cupyops.core.arrays import Array
from cupyops.cuda.runtime import cublas
from cupyops.cuda.runtime.boundary import fills


@fills(1)
def matmul(a: Array, b: Array, options: None, c: Array) -> None:
    """Multiply (B, M, K) by (B, K, N)."""
    cublas.matmul(a, b, out=c)
