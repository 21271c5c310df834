"""What a back end offers, and the choice of one from an array's type."""

import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from numpy import ndarray

from cupyops import cpu
from cupyops.core.arrays import Array
from cupyops.core.geometry import BoxGrid, Shape
from cupyops.core.layouts import Order

# The position that a search found, or None. A back end that queues its work gives a function that
# waits for that, and which must be called.
Finding: TypeAlias = int | Callable[[], int | None] | None


class Backend(Protocol):
    """A module with these functions, and with the kernel of every `Primitive` under its name.

    A kernel takes its primitive's operands, then its options, then its results, which it fills.
    Callers have checked types, shapes and devices, but not values: no value may make a kernel leave
    its arrays. All arrays may have any layout, and operands any byte order. Only a batch, channel
    or box axis may be empty, and some result is not.
    """

    def empty(self, shape: Shape, dtype: Any, order: Order = None, /) -> Array:
        """Allocate a dense array whose axes lie in `order`, on the current device."""

    def find_bad_index(self, indices: Array, size: int) -> int | None:
        """Give the flat position of the first index (int32 or int64) outside ``[-1, size)``."""

    def find_bad_box(self, boxes: Array, grid: BoxGrid) -> Finding:
        """Give the first row whose image is no whole number in ``[-1, batch)``, or not finite.

        A box is finite if ``end * scale - start * scale`` is, on each axis and in its own dtype.
        """

    def find_beyond(self, *bounded: tuple[Array, float]) -> Finding:
        """Give the first array that holds NaN, or a magnitude above its limit in its own dtype."""


def backend_for(array: Array) -> Backend:
    """Return the back end that serves a NumPy or CuPy array."""
    return cpu if isinstance(array, ndarray) else _cuda()


@functools.cache
def gpu_sum() -> Callable[[Array, tuple[int, ...], int | None], Array]:
    """Return the routine that sums CuPy arrays of floats. The CPU's are chosen by size instead."""
    from cupyops.cuda.runtime.sums import precise_sum

    return precise_sum


@functools.cache
def _cuda() -> Backend:
    from cupyops import cuda  # CuPy is optional, and slow to import.

    return cuda
