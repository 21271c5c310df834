"""The Python side of common.cuh."""

import functools
from typing import Any, NamedTuple

import numpy as np

WARP = 32
# About as many threads as the largest cards hold at once. Work is split until it has this many.
FULL_CARD = 2**18


class Divisor(NamedTuple):
    """A positive `value`, with what a kernel needs to divide by it without dividing."""

    magic: np.uint64
    shift: int
    value: int


@functools.lru_cache(maxsize=4096)
def divisor(value: int) -> Divisor:
    """Prepare Granlund and Montgomery's division. Zero, the size of empty work, is taken as one."""
    value = max(value, 1)
    shift = (value - 1).bit_length()
    return Divisor(np.uint64(((2**shift - value) << 64) // value), shift, value)


def sum_type(dtype: Any) -> np.dtype[Any]:
    """Return the dtype in which elements are summed."""
    return np.promote_types(dtype, np.float32)
