"""Convolution and its two transposes, and the choice among three methods.

Narrow groups are convolved directly, and wider ones as an implicit product. Weight gradients, and
whatever that product does not serve, go through columns and cuBLAS.
"""

import functools
import math
from types import ModuleType

from cupyops.core.arrays import Array
from cupyops.core.dtypes import FLOATS, DType
from cupyops.core.geometry import Convolution, Shape, Window
from cupyops.core.packing import forms_of
from cupyops.cuda.convolution import columns, direct, implicit
from cupyops.cuda.runtime.boundary import clear, fills, stage, store
from cupyops.cuda.runtime.constants import kept_with_innermost
from cupyops.cuda.runtime.epilogue import Epilogue
from cupyops.cuda.runtime.planes import dense, is_interleaved

# The benchmark empties this, to time columns in the implicit product's place.
IMPLICIT_DTYPES = FLOATS[:2]
_FILTERS, _CHANNELS = 0, 1  # the axes of a weight
# Cropping a kernel costs a copy of its weights, so it must shrink them by this factor.
_LEAST_CROP = 4


def conv(
    x: Array,
    w: Array,
    bias: Array | None,
    residual: Array | None,
    convolution: Convolution,
    y: Array,
) -> None:
    """Correlate `x` with `w`, and apply the epilogue."""
    w = _kept_form(w, x, convolution, transposed=False)
    _conv(x, w, bias, residual, convolution, y)


def conv_input_grad(
    gy: Array,
    w: Array,
    bias: Array | None,
    residual: Array | None,
    convolution: Convolution,
    gx: Array,
) -> None:
    """Apply the transpose of `conv` in `x`, and then the epilogue, with a bias of shape (C,)."""
    w = _kept_form(w, gy, convolution, transposed=True)
    _conv_input_grad(gy, w, bias, residual, convolution, gx)


def _kept_form(w: Array, source: Array, convolution: Convolution, *, transposed: bool) -> Array:
    """Give a `PackedWeight` in the order in which its method reads it. Plans cannot keep arrays."""
    if forms_of(w) is None:
        return w
    axis = _innermost_axis(w.dtype, w.shape, convolution, is_interleaved(source), transposed)
    return w if axis is None else kept_with_innermost(axis, w)


@functools.lru_cache(maxsize=1024)
def _innermost_axis(
    dtype: DType, weight: Shape, convolution: Convolution, channels_last: bool, transposed: bool
) -> int | None:
    """Foresee the method, and give the axis that it wants innermost, or None for C order."""
    (window, _), filters = _crop(convolution.window), weight[0] // convolution.groups
    if direct.pays(dtype, weight[1], filters, window):
        in_runs = not transposed and direct.targets_at_once(dtype, window, filters) > 1
        return _FILTERS if channels_last or in_runs else None
    if transposed:
        return _FILTERS
    return _CHANNELS if channels_last else None


@fills(1, channels_last=True)
def _conv(
    x: Array,
    w: Array,
    bias: Array | None,
    residual: Array | None,
    convolution: Convolution,
    y: Array,
) -> None:
    (window, taps), groups = _crop(convolution.window), convolution.groups
    epilogue = Epilogue.of(bias, residual, convolution.activation)
    _method(x, y, window, groups).conv(dense(x), w[taps], epilogue, window, groups, y)


@fills(1, channels_last=True)
def _conv_input_grad(
    gy: Array,
    w: Array,
    bias: Array | None,
    residual: Array | None,
    convolution: Convolution,
    gx: Array,
) -> None:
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
    method = direct if _is_direct(x, gy, window, groups) else columns
    method.conv_weight_grad(dense(x), dense(gy), window, groups, values)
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


def is_implicit(x: Array, y: Array, window: Window, groups: int) -> bool:
    """Say whether the implicit product takes a dense convolution from `x` to `y`, and back."""
    return x.dtype in IMPLICIT_DTYPES and implicit.serves(x, y, window, groups)


def _method(x: Array, y: Array, window: Window, groups: int) -> ModuleType:
    if _is_direct(x, y, window, groups):
        return direct
    return implicit if is_implicit(x, y, window, groups) else columns


def _is_direct(x: Array, y: Array, window: Window, groups: int) -> bool:
    if not (x.size and y.size):
        return True  # Its kernels need no special case for empty work.
    return direct.pays(x.dtype, x.shape[1] // groups, y.shape[1] // groups, window)
