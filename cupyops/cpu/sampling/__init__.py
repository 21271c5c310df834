"""Sampling at positions that are data, and affine grids of such positions."""

from cupyops.cpu.sampling.affine import affine_grid, affine_grid_transpose

__all__ = ["affine_grid", "affine_grid_transpose"]
