"""Deformable convolution. Tiles of samples go straight into products, unless they are very few."""

from cupyops.cpu.deformable.joining import deform_conv, deform_conv_grads

__all__ = ["deform_conv", "deform_conv_grads"]
