"""Max and average pooling, and moving elements through indices."""

from cupyops.cpu.pooling.kernels import avg_pool, avg_pool_transpose, max_pool, max_pool_argmax
from cupyops.cpu.pooling.selection import find_bad_index, gather, last_writers, scatter_add, unpool

__all__ = [
    "avg_pool",
    "avg_pool_transpose",
    "find_bad_index",
    "gather",
    "last_writers",
    "max_pool",
    "max_pool_argmax",
    "scatter_add",
    "unpool",
]
