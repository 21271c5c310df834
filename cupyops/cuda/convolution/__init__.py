"""Convolution, its two gradients, and matrix products."""

from cupyops.cuda.convolution.matmul import linear, linear_weight_grad, matmul
from cupyops.cuda.convolution.methods import conv, conv_input_grad, conv_weight_grad

__all__ = ["conv", "conv_input_grad", "conv_weight_grad", "linear", "linear_weight_grad", "matmul"]
