"""Deformable convolution. Tiles of samples go straight into products, with no column matrix.

The kernels' vectors run across the channels of one group. So narrow groups are first joined into
wider ones, whose weights are block-diagonal.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cupyops.cpu.deformable import backward, forward
from cupyops.geometry import Window

Array = NDArray[Any]

_JOINED_CHANNELS = 16
_LARGEST = 1e18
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
    count = _groups_to_join(x, offset, w, window, mask)
    return forward.convolve(x, offset, mask, _joined(w, x, count), bias, window, axes)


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
    count = _groups_to_join(x, offset, w, window, mask, gy)
    joined = _joined(w, x, count)
    gx, goffset, gmask, gw = backward.grads(gy, x, offset, mask, joined, window, axes, wanted)
    if gw is not None and count > 1:
        gw = _diagonal(gw, x, count).copy().reshape(w.shape)
    return gx, goffset, gmask, gw


def _groups_to_join(x: Array, offset: Array, w: Array, window: Window, *more: Array | None) -> int:
    """Count the groups to join. They must share offsets, and zero weights must give zeros."""
    channels = w.shape[1]
    if x.size < _LEAST_WORK or channels == x.shape[1] or 2 * channels > _JOINED_CHANNELS:
        return 1
    offset_groups = offset.shape[1] // (window.rank * math.prod(window.kernel))
    sharing = x.shape[1] // offset_groups
    count = max(
        n
        for n in range(1, _JOINED_CHANNELS // channels + 1)
        if n == 1 or sharing % (n * channels) == 0
    )
    return count if all(map(_is_moderate, (x, *more))) else 1


def _is_moderate(array: Array | None) -> bool:
    """Say whether the values are finite, and too small for a product of two to overflow."""
    return array is None or -_LARGEST < float(array.min()) <= float(array.max()) < _LARGEST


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
