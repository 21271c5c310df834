"""Batch, instance, group and layer normalisation."""

from cupyops.cuda.normalization.kernels import (
    cell_moments,
    combine_cells,
    normalize,
    normalize_grads,
)

__all__ = ["cell_moments", "combine_cells", "normalize", "normalize_grads"]
