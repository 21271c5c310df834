"""Pooling, convolution, sampling, normalisation and box operators on PyTorch tensors."""

try:
    import torch
except ImportError as error:
    raise ImportError("cupyops.torch needs PyTorch: install cupyops[torch]") from error

if torch.__version__ < "2.6":  # There, an operator's rule for `vmap` is missing or loses gradients.
    raise ImportError(f"cupyops.torch needs PyTorch 2.6 or later, got {torch.__version__}")

from cupyops.torch.attention import MultiScaleDeformableAttention
from cupyops.torch.functions.boxes import (
    batched_nms,
    box_iou,
    nms,
    ps_roi_align,
    ps_roi_pool,
    roi_align,
    roi_pool,
)
from cupyops.torch.functions.convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    deform_conv2d,
    deform_conv3d,
)
from cupyops.torch.functions.normalization import batch_norm, group_norm, instance_norm, layer_norm
from cupyops.torch.functions.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    max_unpool1d,
    max_unpool2d,
    max_unpool3d,
)
from cupyops.torch.functions.resizing import interpolate, pad
from cupyops.torch.functions.sampling import affine_grid, grid_sample, ms_deform_attn
from cupyops.torch.modules import DeformConv2d, DeformConv3d, RoIAlign, RoIPool

__all__ = [
    "DeformConv2d",
    "DeformConv3d",
    "MultiScaleDeformableAttention",
    "RoIAlign",
    "RoIPool",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "batched_nms",
    "box_iou",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "deform_conv2d",
    "deform_conv3d",
    "grid_sample",
    "group_norm",
    "instance_norm",
    "interpolate",
    "layer_norm",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "ms_deform_attn",
    "nms",
    "pad",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_pool",
]
