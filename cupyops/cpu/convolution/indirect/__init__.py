"""Convolution that reads and writes channels-last arrays in place, through tables of pointers."""

from cupyops.cpu.convolution.indirect.plans import NarrowPlan, PanelPlan

__all__ = ["NarrowPlan", "PanelPlan"]
