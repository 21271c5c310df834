"""The matrix products behind `linear` and ``@``."""

from cupyops.core.activations import Activation
from cupyops.core.arrays import Array
from cupyops.cuda.runtime import cublas
from cupyops.cuda.runtime.boundary import fills
from cupyops.cuda.runtime.epilogue import Epilogue, finish, stage_sums


@fills(1)
def matmul(a: Array, b: Array, options: None, c: Array) -> None:
    """Multiply (B, M, K) by (B, K, N)."""
    cublas.matmul(a, b, out=c)


@fills(1)
def linear(
    x: Array, w: Array, bias: Array | None, residual: Array | None, activation: Activation, y: Array
) -> None:
    """Multiply (R, C) by the transpose of (M, C), and apply the epilogue."""
    sums = cublas.matmul(x, w.T, out=stage_sums(y))
    finish(sums, Epilogue.of(bias, residual, activation), y)
