"""The check of corners and scores."""

import numpy as np

from cupyops.core.arrays import Array


def find_beyond(*bounded: tuple[Array, float]) -> int | None:
    """See `Backend.find_beyond`."""
    for position, (array, limit) in enumerate(bounded):
        if np.count_nonzero(abs(array) <= limit) < array.size:
            return position
    return None
