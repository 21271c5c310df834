"""Sampling at positions that are data: grids and deformable attention."""
