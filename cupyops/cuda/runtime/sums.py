"""Sums over axes."""

import cupy

from cupyops.core.arrays import Array
from cupyops.cuda.runtime.boundary import empty
from cupyops.cuda.runtime.plans import queue


def sum_over(x: Array, axis: int) -> Array:
    """Add up along one axis, which the result lacks."""
    total = empty(x, x.shape[:axis] + x.shape[axis + 1 :])
    queue(cupy.sum, x, axis, None, total)
    return total
