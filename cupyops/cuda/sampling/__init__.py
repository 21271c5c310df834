"""Sampling at positions that are data, and affine grids of such positions."""

from cupyops.cuda.sampling.affine import affine_grid, affine_grid_transpose
from cupyops.cuda.sampling.kernels import sample, sample_grads

__all__ = ["affine_grid", "affine_grid_transpose", "sample", "sample_grads"]
