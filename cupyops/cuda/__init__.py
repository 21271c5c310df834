"""The CUDA back end, for CuPy arrays. `cupyops.backends.Backend` says what each function does."""

from contextlib import AbstractContextManager
from types import ModuleType

import cupy
from cupy import empty

from cupyops.core.arrays import Array
from cupyops.cuda.boxes.bins import find_bad_box
from cupyops.cuda.boxes.overlap import box_iou, nms
from cupyops.cuda.boxes.roi import roi_average, roi_average_transpose, roi_pool, roi_pool_argmax
from cupyops.cuda.convolution.methods import conv, conv_input_grad, conv_weight_grad
from cupyops.cuda.deformable.sampler import deform_conv, deform_conv_grads
from cupyops.cuda.pooling.average import avg_pool, avg_pool_transpose
from cupyops.cuda.pooling.maximum import max_pool, max_pool_argmax
from cupyops.cuda.pooling.selection import find_bad_index, gather, last_writers, scatter_add, unpool
from cupyops.cuda.runtime.cublas import matmul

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
