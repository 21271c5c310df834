"""Convolution and its two transposes: direct for narrow groups, through columns for the rest."""

import functools
import math

from cupyops.core.arrays import Array
from cupyops.core.geometry import Window, kernel_shape
from cupyops.cuda.convolution import columns, direct
from cupyops.cuda.runtime.boundary import load, zeros

# Cropping a kernel costs a copy of its weights, so it must shrink them by this factor.
_LEAST_CROP = 4


def conv(x: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Correlate (N, C, *input) with (M, C / groups, *kernel), giving (N, M, *output)."""
    window, taps = _crop(window)
    method = direct if _is_direct(x, x.shape[1], w.shape[0], window, groups) else columns
    with x.device:
        return method.conv(load(x), load(w[taps]), bias, window, groups)


def conv_input_grad(gy: Array, w: Array, bias: Array | None, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in `x`, and add a bias of shape (C,)."""
    window, taps = _crop(window)
    method = direct if _is_direct(gy, w.shape[1] * groups, w.shape[0], window, groups) else columns
    with gy.device:
        return method.conv_input_grad(load(gy), load(w[taps]), bias, window, groups)


def conv_weight_grad(x: Array, gy: Array, window: Window, groups: int) -> Array:
    """Apply the transpose of `conv` in `w`."""
    cropped, taps = _crop(window)
    method = direct if _is_direct(x, x.shape[1], gy.shape[1], cropped, groups) else columns
    with x.device:
        gw = method.conv_weight_grad(load(x), load(gy), cropped, groups)
        if cropped == window:
            return gw
        whole = zeros(gw, gw.shape[:2] + kernel_shape(window))
        whole[taps] = gw
        return whole


@functools.lru_cache(maxsize=1024)
def _crop(window: Window) -> tuple[Window, tuple[slice, ...]]:
    """Drop the ends of a kernel that lie in the padding for every output. Index what is kept."""
    kept, befores = [], []
    for n, m, size, stride, dilation, before, _ in zip(*window[1:], strict=True):
        first = min(max((before - max(m - 1, 0) * stride) // dilation, 0), size - 1)
        last = min(max((n - 1 + before) // dilation, first), size - 1)
        kept.append(slice(first, last + 1))
        befores.append(before - first * dilation)
    depth, height, width = (taps.stop - taps.start for taps in kept)
    if depth * height * width * _LEAST_CROP > math.prod(window.kernel):
        return window, ()
    front, top, left = befores
    cropped = window._replace(kernel=(depth, height, width), before=(front, top, left))
    return cropped, (slice(None), slice(None), *kept[-window.rank :])


def _is_direct(images: Array, channels: int, filters: int, window: Window, groups: int) -> bool:
    if 0 in (images.shape[0], channels, filters, *window.input, *window.output):
        return True  # the direct kernels need no special case for empty work
    return direct.pays(images.dtype, channels // groups, filters // groups, window)
