"""Convolution and its two transposes: direct for narrow groups, through columns for the rest."""

import functools
import math
from types import ModuleType

from cupyops.core.arrays import Array
from cupyops.core.geometry import Convolution, Window
from cupyops.cuda.convolution import columns, direct
from cupyops.cuda.runtime.boundary import clear, fills, stage, store
from cupyops.cuda.runtime.epilogue import Epilogue
from cupyops.cuda.runtime.planes import dense

# Cropping a kernel costs a copy of its weights, so it must shrink them by this factor.
_LEAST_CROP = 4


@fills(1, channels_last=True)
def conv(
    x: Array,
    w: Array,
    bias: Array | None,
    residual: Array | None,
    convolution: Convolution,
    y: Array,
) -> None:
    """Correlate `x` with `w`, and apply the epilogue."""
    (window, taps), groups = _crop(convolution.window), convolution.groups
    epilogue = Epilogue.of(bias, residual, convolution.activation)
    _method(x, y, window, groups).conv(dense(x), w[taps], epilogue, window, groups, y)


@fills(1, channels_last=True)
def conv_input_grad(
    gy: Array,
    w: Array,
    bias: Array | None,
    residual: Array | None,
    convolution: Convolution,
    gx: Array,
) -> None:
    """Apply the transpose of `conv` in `x`, and then the epilogue, with a bias of shape (C,)."""
    (window, taps), groups = _crop(convolution.window), convolution.groups
    epilogue = Epilogue.of(bias, residual, convolution.activation)
    method = _method(gx, gy, window, groups)
    method.conv_input_grad(dense(gy), w[taps], epilogue, window, groups, gx)


@fills(1)
def conv_weight_grad(x: Array, gy: Array, convolution: Convolution, gw: Array) -> None:
    """Apply the transpose of `conv` in `w`."""
    (window, taps), groups = _crop(convolution.window), convolution.groups
    if taps:
        clear(gw)
    reached = gw[taps]
    values = stage(reached)
    _method(x, gy, window, groups).conv_weight_grad(dense(x), dense(gy), window, groups, values)
    store(values, reached)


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


def _method(x: Array, y: Array, window: Window, groups: int) -> ModuleType:
    if not (x.size and y.size):
        return direct  # whose kernels need no special case for empty work
    narrow = direct.pays(x.dtype, x.shape[1] // groups, y.shape[1] // groups, window)
    return direct if narrow else columns
