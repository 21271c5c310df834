"""Deformable convolution."""

from cupyops.cuda.deformable.sampler import deform_conv, deform_conv_grads

__all__ = ["deform_conv", "deform_conv_grads"]
