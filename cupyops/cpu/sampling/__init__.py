"""Sampling at grids of positions, and deformable attention, a tile of queries at a time."""

from cupyops.cpu.sampling.affine import affine_grid, affine_grid_transpose
from cupyops.cpu.sampling.kernels import sample, sample_grads

__all__ = ["affine_grid", "affine_grid_transpose", "sample", "sample_grads"]
