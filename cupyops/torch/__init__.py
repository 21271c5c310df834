"""Pooling, convolution, sampling, normalisation and box operators on PyTorch tensors."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError("cupyops.torch needs PyTorch: install cupyops[torch]") from error

import cupyops
from cupyops.torch.adapter import adapt
from cupyops.torch.attention import MultiScaleDeformableAttention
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

max_pool1d = adapt(cupyops.max_pool1d)
max_pool2d = adapt(cupyops.max_pool2d)
max_pool3d = adapt(cupyops.max_pool3d)
max_unpool1d = adapt(cupyops.max_unpool1d)
max_unpool2d = adapt(cupyops.max_unpool2d)
max_unpool3d = adapt(cupyops.max_unpool3d)
avg_pool1d = adapt(cupyops.avg_pool1d)
avg_pool2d = adapt(cupyops.avg_pool2d)
avg_pool3d = adapt(cupyops.avg_pool3d)
adaptive_max_pool1d = adapt(cupyops.adaptive_max_pool1d)
adaptive_max_pool2d = adapt(cupyops.adaptive_max_pool2d)
adaptive_max_pool3d = adapt(cupyops.adaptive_max_pool3d)
adaptive_avg_pool1d = adapt(cupyops.adaptive_avg_pool1d)
adaptive_avg_pool2d = adapt(cupyops.adaptive_avg_pool2d)
adaptive_avg_pool3d = adapt(cupyops.adaptive_avg_pool3d)
conv1d = adapt(cupyops.conv1d)
conv2d = adapt(cupyops.conv2d)
conv3d = adapt(cupyops.conv3d)
conv_transpose1d = adapt(cupyops.conv_transpose1d)
conv_transpose2d = adapt(cupyops.conv_transpose2d)
conv_transpose3d = adapt(cupyops.conv_transpose3d)
deform_conv2d = adapt(cupyops.deform_conv2d)
deform_conv3d = adapt(cupyops.deform_conv3d)
grid_sample = adapt(cupyops.grid_sample)
ms_deform_attn = adapt(cupyops.ms_deform_attn)
affine_grid = adapt(cupyops.affine_grid)
interpolate = adapt(cupyops.interpolate)
pad = adapt(cupyops.pad)
batch_norm = adapt(cupyops.batch_norm)
instance_norm = adapt(cupyops.instance_norm)
group_norm = adapt(cupyops.group_norm)
layer_norm = adapt(cupyops.layer_norm)
roi_pool = adapt(cupyops.roi_pool)
roi_align = adapt(cupyops.roi_align)
ps_roi_pool = adapt(cupyops.ps_roi_pool)
ps_roi_align = adapt(cupyops.ps_roi_align)
box_iou = adapt(cupyops.box_iou)
nms = adapt(cupyops.nms)
batched_nms = adapt(cupyops.batched_nms)
