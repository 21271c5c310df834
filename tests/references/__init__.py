"""Slow, obvious NumPy versions of the operators, which share no code with the package.

Each takes its operator's arguments and serves every rank; pooling takes the rank first. Sums are
float64 whatever the input's dtype. Nothing is checked.
"""

from tests.references.boxes import batched_nms, box_iou, nms
from tests.references.convolution import conv, conv_transpose, conv_weight_grad
from tests.references.deformable import deform_conv
from tests.references.pooling import (
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    max_pool,
    max_unpool,
)
from tests.references.roi import ps_roi_align, ps_roi_pool, roi_align, roi_pool

__all__ = [
    "adaptive_avg_pool",
    "adaptive_max_pool",
    "avg_pool",
    "batched_nms",
    "box_iou",
    "conv",
    "conv_transpose",
    "conv_weight_grad",
    "deform_conv",
    "max_pool",
    "max_unpool",
    "nms",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_pool",
]
