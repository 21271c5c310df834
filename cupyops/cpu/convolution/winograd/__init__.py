"""3×3 convolution by Winograd's F(4×4, 3×3), with a quarter of the multiplications."""

from cupyops.cpu.convolution.winograd.plan import Plan, allows

__all__ = ["Plan", "allows"]
