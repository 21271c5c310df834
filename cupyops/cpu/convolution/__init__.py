"""Convolution, its two gradients, and the matrix products."""

from cupyops.cpu.convolution.kernels import (
    conv,
    conv_input_grad,
    conv_weight_grad,
    linear,
    linear_weight_grad,
)
from cupyops.cpu.runtime.matmul import matmul

__all__ = ["conv", "conv_input_grad", "conv_weight_grad", "linear", "linear_weight_grad", "matmul"]
