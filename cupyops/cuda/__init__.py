"""The CUDA back end, for CuPy arrays. `cupyops.backends.Backend` says what each function does."""

from contextlib import AbstractContextManager
from types import ModuleType

import cupy

from cupyops.core.arrays import Array
from cupyops.cuda.convolution import conv, conv_input_grad, conv_weight_grad
from cupyops.cuda.deformable import deform_conv, deform_conv_grads
from cupyops.cuda.matmul import matmul
from cupyops.cuda.nms import box_iou, nms
from cupyops.cuda.pooling import avg_pool, avg_pool_transpose, max_pool, max_pool_argmax
from cupyops.cuda.roi import roi_average, roi_average_transpose, roi_pool, roi_pool_argmax
from cupyops.cuda.roi_bins import find_bad_box
from cupyops.cuda.selection import find_bad_index, gather, last_writers, scatter_add, unpool

__all__ = [
    "avg_pool",
    "avg_pool_transpose",
    "box_iou",
    "conv",
    "conv_input_grad",
    "conv_weight_grad",
    "deform_conv",
    "deform_conv_grads",
    "find_bad_box",
    "find_bad_index",
    "gather",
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

xp: ModuleType = cupy


def on_device(array: Array) -> AbstractContextManager[object]:
    """Make the array's device current."""
    device: AbstractContextManager[object] = array.device
    return device
