"""Batch, instance, group and layer normalisation."""

from cupyops.cpu.normalization.kernels import (
    cell_moments,
    combine_cells,
    normalize,
    normalize_grads,
)

__all__ = ["cell_moments", "combine_cells", "normalize", "normalize_grads"]
