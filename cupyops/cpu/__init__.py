"""The CPU back end: Cython loop nests with OpenMP, around vector loops in C++.

`cupyops.backends.Backend` says what each function does.
"""

from contextlib import AbstractContextManager, nullcontext

import numpy as xp
from numpy import empty

try:
    from cupyops.cpu.runtime.platform import has_openmp
except ModuleNotFoundError as error:
    raise ImportError(
        f"cupyops was imported from a source tree whose kernels are not built ({__path__[0]}). "
        "Run `make build` there, or leave that folder to use an installed copy."
    ) from error

from cupyops.cpu.boxes.bins import find_bad_box
from cupyops.cpu.boxes.overlap import box_iou, nms
from cupyops.cpu.boxes.roi import roi_average, roi_average_transpose, roi_pool, roi_pool_argmax
from cupyops.cpu.convolution import conv, conv_input_grad, conv_weight_grad
from cupyops.cpu.convolution.matmul import matmul
from cupyops.cpu.deformable import deform_conv, deform_conv_grads
from cupyops.cpu.pooling.average import avg_pool, avg_pool_transpose
from cupyops.cpu.pooling.maximum import max_pool, max_pool_argmax
from cupyops.cpu.pooling.selection import find_bad_index, gather, last_writers, scatter_add, unpool
from cupyops.cpu.runtime import isa

__all__ = [
    "avg_pool",
    "avg_pool_transpose",
    "box_iou",
    "conv",
    "conv_input_grad",
    "conv_weight_grad",
    "deform_conv",
    "deform_conv_grads",
    "empty",
    "find_bad_box",
    "find_bad_index",
    "gather",
    "has_openmp",
    "isa",
    "last_writers",
    "matmul",
    "max_pool",
    "max_pool_argmax",
    "nms",
    "on_device",
    "roi_average",
    "roi_average_transpose",
    "roi_pool",
    "roi_pool_argmax",
    "scatter_add",
    "unpool",
    "xp",
]

_ALWAYS_CURRENT = nullcontext()


def on_device(array: object) -> AbstractContextManager[object]:
    """Do nothing: there is one CPU."""
    return _ALWAYS_CURRENT
