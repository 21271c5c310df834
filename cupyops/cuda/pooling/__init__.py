"""Max and average pooling, and moving elements through indices."""

from cupyops.cuda.pooling.average import avg_pool, avg_pool_transpose
from cupyops.cuda.pooling.maximum import max_pool, max_pool_argmax
from cupyops.cuda.pooling.selection import find_bad_index, gather, last_writers, scatter_add, unpool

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
