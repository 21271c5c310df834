"""Convolution and its two transposes: direct for narrow groups, through columns for the rest."""

from cupyops.backends import Array
from cupyops.cuda import columns, direct
from cupyops.cuda.launch import contiguous
from cupyops.geometry import Window


def conv(x: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Correlate (N, C, *input) with (M, C / groups, *kernel), giving (N, M, *output)."""
    method = direct if _is_direct(x, x.shape[1], w.shape[0], window, groups) else columns
    with x.device:
        return method.conv(contiguous(x), contiguous(w), bias, window, groups)


def conv_input_grad(gy: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in `x`, and add a bias of shape (C,)."""
    method = direct if _is_direct(gy, w.shape[1] * groups, w.shape[0], window, groups) else columns
    with gy.device:
        return method.conv_input_grad(contiguous(gy), contiguous(w), bias, window, groups)


def conv_weight_grad(x: Array, gy: Array, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in `w`."""
    method = direct if _is_direct(x, x.shape[1], gy.shape[1], window, groups) else columns
    with x.device:
        return method.conv_weight_grad(contiguous(x), contiguous(gy), window, groups)


def _is_direct(images: Array, channels: int, filters: int, window: Window, groups: int) -> bool:
    if 0 in (images.shape[0], channels, filters, *window.input, *window.output):
        return True  # the direct kernels need no special case for empty work
    return direct.pays(images.dtype, channels // groups, filters // groups, window)
