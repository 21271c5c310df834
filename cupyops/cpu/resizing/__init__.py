"""Interpolation and padding: one axis at a time, a tile at a time."""

from cupyops.cpu.resizing.pieces import pick, resample

__all__ = ["pick", "resample"]
