"""Fast vision operators for CuPy and NumPy arrays, with derivatives of every order."""

from cupyops import _former_paths as _former_paths
from cupyops import gradient_check as gradient_check
from cupyops.autograd import FunctionNode, Variable, get_array_module, grad
from cupyops.core.settings import force_backprop_mode, no_backprop_mode, using_config
from cupyops.cpu.runtime.threads import get_num_threads, set_num_threads
from cupyops.functions.boxes.overlap import batched_nms, box_iou, nms
from cupyops.functions.boxes.roi import ps_roi_align, ps_roi_pool, roi_align, roi_pool
from cupyops.functions.convolution.convolve import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from cupyops.functions.convolution.linear import linear
from cupyops.functions.convolution.packed import PackedWeight
from cupyops.functions.deformable.convolve import deform_conv2d, deform_conv3d
from cupyops.functions.elementwise.activations import (
    elu,
    exp,
    gelu,
    hardsigmoid,
    hardswish,
    leaky_relu,
    log,
    log_softmax,
    relu,
    relu6,
    sigmoid,
    silu,
    softmax,
    softplus,
    sqrt,
    tanh,
)
from cupyops.functions.elementwise.broadcasting import broadcast_to, mean, sum
from cupyops.functions.elementwise.choosing import maximum, minimum, where
from cupyops.functions.elementwise.joining import concatenate, stack
from cupyops.functions.elementwise.trigonometry import cos, sin
from cupyops.functions.normalization.normalize import (
    batch_norm,
    group_norm,
    instance_norm,
    layer_norm,
)
from cupyops.functions.pooling.average import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
)
from cupyops.functions.pooling.maximum import (
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from cupyops.functions.pooling.unpooling import max_unpool1d, max_unpool2d, max_unpool3d
from cupyops.functions.resizing.interpolation import interpolate
from cupyops.functions.resizing.padding import pad
from cupyops.functions.sampling.affine import affine_grid
from cupyops.functions.sampling.attention import ms_deform_attn
from cupyops.functions.sampling.grids import grid_sample

__version__ = "0.1.0"

__all__ = [
    "FunctionNode",
    "PackedWeight",
    "Variable",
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
    "broadcast_to",
    "concatenate",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cos",
    "deform_conv2d",
    "deform_conv3d",
    "elu",
    "exp",
    "force_backprop_mode",
    "gelu",
    "get_array_module",
    "get_num_threads",
    "grad",
    "grid_sample",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "instance_norm",
    "interpolate",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "maximum",
    "mean",
    "minimum",
    "ms_deform_attn",
    "nms",
    "no_backprop_mode",
    "pad",
    "ps_roi_align",
    "ps_roi_pool",
    "relu",
    "relu6",
    "roi_align",
    "roi_pool",
    "set_num_threads",
    "sigmoid",
    "silu",
    "sin",
    "softmax",
    "softplus",
    "sqrt",
    "stack",
    "sum",
    "tanh",
    "using_config",
    "where",
]
