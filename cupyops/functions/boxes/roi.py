"""Pooling each box, or region of interest, into a grid of bins."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from cupyops.autograd import call
from cupyops.core import geometry
from cupyops.core.arguments import (
    Int,
    Size,
    cached,
    check_result_size,
    flag,
    integer,
    per_axis,
    real,
    sizes,
)
from cupyops.core.geometry import MAX_SAMPLING_RATIO, BoxGrid, Shape
from cupyops.core.roles import BOXES, DATA, roles
from cupyops.core.window_arguments import AXES, spatial_shape
from cupyops.functions.boxes.primitives import BinPooling, RoiAverage, RoiPool, RoiPoolArgmax
from cupyops.functions.boxes.rows import BoxCheck, box_rows
from cupyops.functions.operands import beside_constants, checked_arrays, is_recorded
from cupyops.functions.operators import operator
from cupyops.functions.signatures import Plain, Scale, V

_OPERANDS = roles(input=DATA, boxes=BOXES._replace(listed=True))
_IMAGES = roles(input=DATA)
_SAMPLING = ("roi_align", "ps_roi_align")
_POSITION_SENSITIVE = ("ps_roi_pool", "ps_roi_align")


@operator(_OPERANDS)
def roi_pool(
    input: V | Plain,
    boxes: V | Plain | Sequence[V | Plain],
    output_size: Size,
    spatial_scale: Scale = 1.0,
) -> V:
    """Cut each box into bins of whole pixels, and take each bin's maximum.

    Corners are rounded, halves away from zero, and the far corner is included. An empty bin gives
    0. Ties and NaN are treated as in `max_pool2d`.

    Parameters
    ----------
    input : array or Variable, shape (N, C, H, W) or (N, C, D, H, W)
        Floating-point.
    boxes : array of shape (K, 5), or list of one array of shape (L, 4) per image
        Rows ``(image, x1, y1, x2, y2)``, or in a list the corners alone. For volumes the corners
        are ``(x1, y1, z1, x2, y2, z2)``. Image -1 marks a padding box, which gives zeros. Boxes
        may have any real dtype, and get no gradient.
    output_size : int or sequence of int
        The number of bins along each axis, in array order.
    spatial_scale : float or sequence of float
        Turns the boxes' coordinates into the input's: one value, or one per axis in array order.

    Returns
    -------
    array or Variable, shape (K, C, *output_size)

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> cupyops.roi_pool(x, np.array([[0, 0, 0, 3, 1]]), (1, 2))
    array([[[[5., 7.]]]])
    """
    primitive = RoiPoolArgmax if is_recorded(input) else RoiPool
    return _pool_boxes("roi_pool", primitive, input, boxes, output_size, spatial_scale)


@operator(_OPERANDS)
def roi_align(
    input: V | Plain,
    boxes: V | Plain | Sequence[V | Plain],
    output_size: Size,
    spatial_scale: Scale = 1.0,
    sampling_ratio: Int = -1,
    aligned: bool = False,
) -> V:
    """Cut each box into bins, and average evenly spaced, interpolated samples in each.

    A sample within one pixel of the border is clamped to it. One further out counts as zero.

    Parameters
    ----------
    input : array or Variable, shape (N, C, H, W) or (N, C, D, H, W)
        Floating-point.
    boxes, output_size, spatial_scale
        As in `roi_pool`.
    sampling_ratio : int
        Samples per bin along each axis, at most 1024. If 0 or less, about one for each pixel.
    aligned : bool
        Take pixel ``i`` to span ``[i, i + 1]``, as Detectron2 does. Otherwise its centre is at
        ``i``, and every box is at least one pixel wide.

    Returns
    -------
    array or Variable, shape (K, C, *output_size)

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> cupyops.roi_align(x, [np.array([[0, 0, 4, 2]])], (1, 2), aligned=True)
    array([[[[2.5, 4.5]]]])
    """
    options = output_size, spatial_scale, sampling_ratio, aligned
    return _pool_boxes("roi_align", RoiAverage, input, boxes, *options)


@operator(_OPERANDS)
def ps_roi_pool(
    input: V | Plain,
    boxes: V | Plain | Sequence[V | Plain],
    output_size: Size,
    spatial_scale: Scale = 1.0,
) -> V:
    """Cut each box into bins of whole pixels, and average each bin in a channel of its own.

    This is R-FCN's position-sensitive pooling: bin ``b`` of output channel ``c`` reads input
    channel ``c * bins + b``.

    Parameters
    ----------
    input : array or Variable, shape (N, C * bins, H, W)
        Floating-point, where ``bins`` is the product of `output_size`.
    boxes, output_size, spatial_scale
        As in `roi_pool`.

    Returns
    -------
    array or Variable, shape (K, C, *output_size)

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> cupyops.ps_roi_pool(x, np.array([[0, 0, 0, 4, 4]]), 1)
    array([[[[7.5]]]])
    """
    return _pool_boxes("ps_roi_pool", RoiAverage, input, boxes, output_size, spatial_scale)


@operator(_OPERANDS)
def ps_roi_align(
    input: V | Plain,
    boxes: V | Plain | Sequence[V | Plain],
    output_size: Size,
    spatial_scale: Scale = 1.0,
    sampling_ratio: Int = -1,
) -> V:
    """Sample as aligned `roi_align` does, from the channels that `ps_roi_pool` reads.

    Parameters
    ----------
    input : array or Variable, shape (N, C * bins, H, W)
        Floating-point, where ``bins`` is the product of `output_size`.
    boxes, output_size, spatial_scale, sampling_ratio
        As in `roi_align`.

    Returns
    -------
    array or Variable, shape (K, C, *output_size)

    Examples
    --------
    >>> x = np.stack([np.full((4, 4), 1.0), np.full((4, 4), 2.0)])[None]
    >>> cupyops.ps_roi_align(x, np.array([[0, 0, 0, 4, 4]]), (1, 2))
    array([[[[1., 2.]]]])
    """
    options = output_size, spatial_scale, sampling_ratio, True
    return _pool_boxes("ps_roi_align", RoiAverage, input, boxes, *options)


def _pool_boxes(
    function: str, primitive: type[BinPooling], input: V | Plain, boxes: Any, *options: Any
) -> V:
    if isinstance(boxes, (list, tuple)):
        (x,), given = checked_arrays(function, _IMAGES, input), boxes
    else:
        given, (x, boxes) = [boxes], checked_arrays(function, _OPERANDS, input, boxes)
    node = primitive(_grid(function, x.shape, *options))
    # The caller may go on to change its boxes, so the graph does not share them.
    rows = box_rows(function, x, boxes, node.options, private=is_recorded(input))
    check_result_size(function, node.bins_shape(x, rows))
    counts = tuple([corners.shape[0] for corners in given]) if given is boxes else None
    y: V = call(node.checked(BoxCheck(function, counts)), beside_constants(input, *given), rows)
    return y


@cached(trusted=2)
def _grid(
    function: str,
    shape: Shape,
    output_size: object,
    spatial_scale: object,
    sampling_ratio: object = None,
    aligned: object = False,
) -> BoxGrid:
    ratio = _sampling_ratio(function, sampling_ratio) if function in _SAMPLING else None
    is_aligned = flag(function, "aligned", aligned)
    position_sensitive = function in _POSITION_SENSITIVE
    rank, ranks = len(shape) - 2, (2,) if position_sensitive else (2, 3)
    if rank not in ranks:
        expected = " or ".join(f"(N, C, {AXES[rank]})" for rank in ranks)
        raise ValueError(f"{function}: expected input of shape {expected}, got shape {shape}")
    input = spatial_shape(function, shape, rank)
    output = sizes(function, "output_size", output_size, rank)
    if position_sensitive and shape[1] % math.prod(output):
        raise ValueError(
            f"{function}: expected input to have a multiple of {math.prod(output)} channels, one "
            f"for each bin of output_size {output}, got {shape[1]} in shape {shape}"
        )
    factors = per_axis(function, "spatial_scale", spatial_scale, rank)
    scale = tuple(real(function, "spatial_scale", factor) for factor in factors)
    if not all(0 < factor < math.inf for factor in scale):
        raise ValueError(
            f"{function}: expected spatial_scale to be positive and finite, got {spatial_scale!r}"
        )
    return geometry.box_grid(shape[0], input, output, scale)._replace(
        sampling_ratio=ratio, aligned=is_aligned, position_sensitive=position_sensitive
    )


def _sampling_ratio(function: str, sampling_ratio: object) -> int:
    ratio = integer(function, "sampling_ratio", sampling_ratio)
    if ratio > MAX_SAMPLING_RATIO:
        raise ValueError(
            f"{function}: expected sampling_ratio to be at most {MAX_SAMPLING_RATIO}, got {ratio}"
        )
    return max(ratio, 0)
