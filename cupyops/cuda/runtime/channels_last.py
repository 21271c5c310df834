"""Copies with the channels last, for kernels that read or write at data-dependent positions.

In those, the threads along a block's x axis form a team that shares one position and splits its
channels, so each access covers whole sectors wherever the positions fall.
"""

import math
from typing import Any

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS
from cupyops.cuda.runtime.boundary import copied, empty, load
from cupyops.cuda.runtime.indexing import WARP
from cupyops.cuda.runtime.launch import BASICS, Kernel, blocks_for, is_aligned, variants
from cupyops.cuda.runtime.planes import channels_moved

# The channels that one instruction moves, where their number is a multiple of it.
VECTOR = 4
# A team of this many threads covers a cache line of vectors, or a sector of single channels.
TEAM = 8
_TILE_STEP = 4

_TRANSPOSE = Kernel(
    "transpose",
    (*BASICS, "runtime/channels_last.cu"),
    variants(From=[np.float16, np.float32], To=[np.float16, np.float32], Index=[np.int64])
    + variants(From=[np.float64], To=FLOATS, Index=[np.int64]),
)


def to_channels_last(x: Array, dtype: Any) -> Array:
    """Turn (N, C, ...) into a C-ordered (N, ..., C), aligned for vectors. It may be a view."""
    moved = channels_moved(x)
    if moved.flags.c_contiguous:
        return (load if is_aligned(VECTOR * x.itemsize, x) else copied)(moved, dtype)
    y = empty(x, moved.shape, dtype)
    _transpose(x, None, x.shape[1], math.prod(x.shape[2:]), y)
    return y


def store_channels_last(values: Array, result: Array, bias: Array | None = None) -> None:
    """Round (N, ..., C) into a C-ordered result (N, C, ...), after adding any bias."""
    _transpose(values, bias, math.prod(values.shape[1:-1]), values.shape[-1], result)


def _transpose(x: Array, bias: Array | None, rows: int, columns: int, y: Array) -> None:
    _TRANSPOSE(
        (x, bias, x.shape[0], rows, columns),
        (y,),
        grid=(blocks_for(columns, WARP), blocks_for(rows, WARP), x.shape[0]),
        block=(WARP, _TILE_STEP),
        From=x.dtype,
        To=y.dtype,
        Index=np.int64,
    )
