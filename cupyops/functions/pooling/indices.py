"""What unpooling demands of its indices' values."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cupyops.backends import backend_for
from cupyops.core.arrays import Array, namespace
from cupyops.core.geometry import Selection


class IndexCheck(NamedTuple):
    """Each index lies in the result's plane, or is -1."""

    function: str

    def guard(self, how: Selection, operands: Sequence[Array], work: Callable[[], None]) -> None:
        """Do the work, or raise for the first index that is out of range."""
        (_, indices), spatial = operands, how.source[-how.rank :]
        plane = math.prod(spatial)
        bad = backend_for(indices).find_bad_index(_signed(indices), plane)
        if bad is not None:
            where = tuple(map(int, np.unravel_index(bad, indices.shape)))
            raise ValueError(
                f"{self.function}: expected indices from -1 to {plane - 1} for an output of "
                f"spatial shape {spatial}, got {indices[where].item()} at {where}; if the pooled "
                "input was larger, pass its shape as output_size"
            )
        work()


def _signed(indices: Array) -> Array:
    """Give the indices as int32 or int64, with a bad one still bad."""
    if indices.dtype.kind == "i" and indices.dtype.itemsize >= 4:
        return indices
    if indices.dtype.itemsize == 8:  # or the largest uint64 would wrap round to -1
        indices = namespace(indices).minimum(indices, np.iinfo(np.int64).max)
    return indices.astype(np.int64)
