"""The matrix products behind `linear` and ``@``."""

from cupyops.core.activations import Activation
from cupyops.core.arrays import Array
from cupyops.cuda.convolution import implicit, methods
from cupyops.cuda.convolution.implicit import as_image
from cupyops.cuda.runtime import cublas
from cupyops.cuda.runtime.boundary import fills
from cupyops.cuda.runtime.epilogue import Epilogue, finish, stage_sums
from cupyops.cuda.runtime.pixel_products import weight_grad
from cupyops.cuda.runtime.planes import dense


@fills(1)
def matmul(a: Array, b: Array, options: None, c: Array) -> None:
    """Multiply (B, M, K), or (1, M, K), by (B, K, N). Long sums are cut up to fill the card."""
    if len(a) == len(b) and a.shape[2] > cublas.LONGEST_SUM:
        factors = a[:, None], b.swapaxes(1, 2)[:, None]
        weight_grad([factors], False, c.reshape(len(c) * c.shape[1], c.shape[2]))
    else:
        cublas.matmul(a, b, out=c)


@fills(1)
def linear(
    x: Array, w: Array, bias: Array | None, residual: Array | None, activation: Activation, y: Array
) -> None:
    """Multiply (R, C) by the transpose of (M, C), and apply the epilogue."""
    source, result, window = as_image(x), as_image(y), implicit.row_window(len(x))
    if x.size and methods.is_implicit(source, result, window, groups=1):
        epilogue = Epilogue.of(bias, as_image(residual), activation)
        implicit.conv(dense(source), w[..., None], epilogue, window, 1, result)
    else:
        sums = cublas.matmul(x, w.T, out=stage_sums(y))
        finish(sums, Epilogue.of(bias, residual, activation), y)


@fills(1)
def linear_weight_grad(gy: Array, x: Array, activation: Activation, gw: Array) -> None:
    """Multiply (M, R) by the transpose of (C, R), in segments of R that fill the card."""
    weight_grad([(gy[None, None], x[None, None])], False, gw)
