"""Convolution, its two gradients, and the matrix product."""

from cupyops.cuda.convolution.matmul import matmul
from cupyops.cuda.convolution.methods import conv, conv_input_grad, conv_weight_grad

__all__ = ["conv", "conv_input_grad", "conv_weight_grad", "matmul"]
