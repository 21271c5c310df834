"""The results that a primitive allocates."""

from typing import Any

import cupy

from cupyops.core.arrays import Array
from cupyops.core.geometry import Shape
from cupyops.core.layouts import Order, empty_in


def empty(shape: Shape, dtype: Any, order: Order = None, /) -> Array:
    """Allocate a dense array whose axes lie in `order`, on the current device."""
    return empty_in(order, cupy.empty, shape, dtype)
