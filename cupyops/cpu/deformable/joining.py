"""Narrow groups, joined into wider ones whose weights are block-diagonal.

The vectors of `forward` and `backward` run across the channels of one group, so few would fill one.
"""

import math

import numpy as np

from cupyops.core.arrays import Array
from cupyops.core.geometry import Deformation, Window
from cupyops.cpu.deformable import backward, columns, forward

_JOINED_CHANNELS = 16
_LARGEST = np.float64(1e18)
_LEAST_WORK = 4096  # input elements; below this, joining costs more than it saves


def deform_conv(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    bias: Array | None,
    deformation: Deformation,
    y: Array,
) -> None:
    """Convolve with joined groups, and again without for the images that forbid it."""
    count = _groups_to_join(x, offset, w, deformation.window)
    if count == 1:
        forward.convolve(x, offset, mask, w, bias, deformation, y)
        return
    forward.convolve(x, offset, mask, _joined(w, x, count), bias, deformation, y)
    if (wild := _wild_images(x, mask)).any():
        apart = np.empty_like(y)
        forward.convolve(x, offset, mask, w, bias, deformation, apart)
        y[wild] = apart[wild]


def deform_conv_grads(
    x: Array,
    offset: Array,
    mask: Array | None,
    w: Array,
    gy: Array,
    deformation: Deformation,
    gx: Array | None,
    goffset: Array | None,
    gmask: Array | None,
    gw: Array | None,
) -> None:
    """Find the gradients with joined groups, and again without for the images that forbid it."""
    count = _groups_to_join(x, offset, w, deformation.window)
    if count == 1:
        backward.grads(x, offset, mask, w, gy, deformation, gx, goffset, gmask, gw)
        return
    joined, per_image = _joined(w, x, count), (gx, goffset, gmask)
    gjoined = None if gw is None else np.empty(joined.shape, gw.dtype)
    backward.grads(x, offset, mask, joined, gy, deformation, *per_image, gjoined)
    if (wild := _wild_images(x, mask, gy)).any():
        apart = [None if grad is None else np.empty_like(grad) for grad in per_image]
        backward.grads(x, offset, mask, w, gy, deformation, *apart, gw)
        for grad, right in zip(per_image, apart, strict=True):
            if grad is not None and right is not None:
                grad[wild] = right[wild]
    elif gw is not None:
        gw[...] = _diagonal(gjoined, x, count).reshape(w.shape)


def _groups_to_join(x: Array, offset: Array, w: Array, window: Window) -> int:
    """Count the groups to join. They must share offsets."""
    channels = w.shape[1]
    if x.size < _LEAST_WORK or channels == x.shape[1] or 2 * channels > _JOINED_CHANNELS:
        return 1
    if columns.pays(x, offset, w, window):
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
