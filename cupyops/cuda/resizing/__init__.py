"""Interpolation and padding. Each result gathers its own taps, so there are no atomics."""

from cupyops.cuda.resizing.picking import pick
from cupyops.cuda.resizing.resampling import resample

__all__ = ["pick", "resample"]
