"""Deformable convolution. Tiles of samples go straight into products, with no column matrix.

The kernels' vectors run across the channels of one group. So narrow groups are first joined into
wider ones, whose weights are block-diagonal.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cupyops.core.geometry import Window
from cupyops.cpu.deformable import backward, forward

Array = NDArray[Any]

_JOINED_CHANNELS = 16
_LARGEST = np.float64(1e18)
_LEAST_WORK = 4096  # input elements; below this, joining costs more than it saves


def deform_conv(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    bias: Array | None,
    window: Window,
    axes: frozenset[int],
) -> Array:
    """Convolve, with the samples differentiated along `axes`."""
    count = _groups_to_join(x, offset, w, window)
    y = forward.convolve(x, offset, mask, _joined(w, x, count), bias, window, axes)
    if count > 1 and (wild := _wild_images(x, mask)).any():
        y[wild] = forward.convolve(x, offset, mask, w, bias, window, axes)[wild]
    return y


def deform_conv_grads(
    gy: Array,
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    window: Window,
    axes: frozenset[int],
    wanted: tuple[bool, bool, bool, bool],
) -> tuple[Array | None, Array | None, Array | None, Array | None]:
    """Give the wanted gradients in x, offset, mask and w."""
    count = _groups_to_join(x, offset, w, window)
    joined = _joined(w, x, count)
    gx, goffset, gmask, gw = backward.grads(gy, x, offset, mask, joined, window, axes, wanted)
    if count > 1 and (wild := _wild_images(x, mask, gy)).any():
        *apart, gw = backward.grads(gy, x, offset, mask, w, window, axes, wanted)
        for grad, right in zip((gx, goffset, gmask), apart, strict=True):
            if grad is not None and right is not None:
                grad[wild] = right[wild]
    elif gw is not None and count > 1:
        gw = _diagonal(gw, x, count).copy().reshape(w.shape)
    return gx, goffset, gmask, gw


def _groups_to_join(x: Array, offset: Array, w: Array, window: Window) -> int:
    """Count the groups to join. They must share offsets."""
    channels = w.shape[1]
    if x.size < _LEAST_WORK or channels == x.shape[1] or 2 * channels > _JOINED_CHANNELS:
        return 1
    offset_groups = offset.shape[1] // (window.rank * math.prod(window.kernel))
    sharing = x.shape[1] // offset_groups
    return max(
        n
        for n in range(1, _JOINED_CHANNELS // channels + 1)
        if n == 1 or sharing % (n * channels) == 0
    )


def _wild_images(*batches: Array | None) -> Array:
    """Mark the images in which a zero weight might not give zero, and so groups must stay apart.

    Their values are not finite, or large enough for a product of two to overflow. The other images
    keep their joined results, so that no image changes a bit of another.
    """
    moderate = []
    for batch in batches:
        if batch is not None:
            axes = tuple(range(1, batch.ndim))
            moderate += [batch.min(axes) > -_LARGEST, batch.max(axes) < _LARGEST]
    wild: Array = ~np.all(moderate, axis=0)
    return wild


def _joined(w: Array, x: Array, count: int) -> Array:
    if count == 1:
        return w
    joined = np.zeros((len(w), count * w.shape[1], *w.shape[2:]), w.dtype)
    diagonal = _diagonal(joined, x, count)
    diagonal[...] = w.reshape(diagonal.shape)
    return joined


def _diagonal(joined: Array, x: Array, count: int) -> Array:
    """View the original groups' weights within joined ones."""
    groups = x.shape[1] // joined.shape[1]
    blocks = joined.reshape(groups, count, len(joined) // (groups * count), count, -1)
    view: Array = np.einsum("gjmjk->gjmk", blocks)
    return view
