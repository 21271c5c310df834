"""Interpolation to another size, and padding."""
