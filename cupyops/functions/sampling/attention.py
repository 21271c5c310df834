"""Multi-scale deformable attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cupyops.autograd import call
from cupyops.core import arguments
from cupyops.core.arguments import Int
from cupyops.core.arrays import type_name
from cupyops.core.geometry import Shape
from cupyops.core.roles import DATA, roles
from cupyops.core.sampling import MAX_PIXELS, Ruler, Sampling
from cupyops.core.symbolic import exceeds
from cupyops.functions.operators import operator
from cupyops.functions.sampling.checks import check_image_size, checked_operands
from cupyops.functions.sampling.primitives import WIDE_DATA, Sample
from cupyops.functions.signatures import Plain, V

_OPERANDS = roles(value=DATA, sampling_locations=WIDE_DATA, attention_weights=WIDE_DATA)
_NAME = "ms_deform_attn"


@operator(_OPERANDS)
def ms_deform_attn(
    value: V | Plain,
    spatial_shapes: Sequence[Sequence[Int]] | NDArray[np.integer[Any]],
    sampling_locations: V | Plain,
    attention_weights: V | Plain,
) -> V:
    """Give each query a weighted sum of samples from several images, as in Deformable DETR.

    Sampling is linear over each image, extended with zeros. The samples are never stored.

    Parameters
    ----------
    value : array or Variable, shape (N, S, heads, channels)
        Floating-point. S joins the pixels of all levels, each in row-major order.
    spatial_shapes : sequence or NumPy array of ints, shape (levels, 2) or (levels, 3)
        Each level's ``(H, W)``, or ``(D, H, W)`` for volumes.
    sampling_locations : array or Variable, shape (N, Q, heads, levels, points, 2 or 3)
        As ``(x, y)`` or ``(x, y, z)``, with 0 and 1 at an image's outer sides: the pixel is
        ``x * W - 0.5``. It has the dtype of `value`, or float32 beside float16.
    attention_weights : array or Variable, shape (N, Q, heads, levels, points)
        They get no softmax. The same dtypes are allowed.

    Returns
    -------
    array or Variable, shape (N, Q, heads * channels)

    Examples
    --------
    >>> value = np.array([1.0, 3.0]).reshape(1, 2, 1, 1)
    >>> locations = np.array([[0.25, 0.5], [0.5, 0.5]]).reshape(1, 1, 1, 1, 2, 2)
    >>> weights = np.array([10.0, 1.0]).reshape(1, 1, 1, 1, 2)
    >>> cupyops.ms_deform_attn(value, [(1, 2)], locations, weights)
    array([[[12.]]])
    """
    operands = value, sampling_locations, attention_weights
    x, positions, weights = checked_operands(_NAME, _OPERANDS, *operands)
    sizes = spatial_shapes.tolist() if isinstance(spatial_shapes, np.ndarray) else spatial_shapes
    how = _sampling(x.shape, positions.shape, weights.shape, x.dtype.char == "d", sizes)
    y: V = call(Sample(how), *operands)
    return y


@arguments.cached(trusted=4)
def _sampling(
    value: Shape, locations: Shape, weights: Shape, in_float64: bool, spatial_shapes: object
) -> Sampling:
    sizes = _level_sizes(spatial_shapes)
    for size in sizes:
        check_image_size(_NAME, "each level", size, in_float64)
    _check_shapes(value, locations, weights, sizes)
    levels = tuple(tuple(Ruler(n, n / 1, -0.5) for n in reversed(size)) for size in sizes)
    how = Sampling(levels, (0,) * len(sizes[0]), attention=True)
    arguments.check_result_size(_NAME, how.result_shape(value, locations))
    return how


def _level_sizes(shapes: object) -> list[Shape]:
    if not arguments.is_sequence(shapes):
        raise TypeError(
            f"{_NAME}: expected spatial_shapes to be a sequence or a NumPy array, on the host, "
            f"got {type_name(shapes)}"
        )
    ranks = {len(size) if arguments.is_sequence(size) else 0 for size in shapes}
    if ranks not in ({2}, {3}):
        raise ValueError(
            f"{_NAME}: expected spatial_shapes to list one (H, W) for each level, or one "
            f"(D, H, W), got {shapes!r}"
        )
    if not all(arguments.is_int(n) for size in shapes for n in size):
        raise TypeError(f"{_NAME}: expected spatial_shapes to hold ints, got {shapes!r}")
    return [arguments.bounded(_NAME, "each size in spatial_shapes", shapes, s) for s in shapes]


def _check_shapes(value: Shape, locations: Shape, weights: Shape, sizes: list[Shape]) -> None:
    pixels, levels, rank = sum(map(math.prod, sizes)), len(sizes), len(sizes[0])
    if exceeds(MAX_PIXELS, pixels):
        raise ValueError(
            f"{_NAME}: expected spatial_shapes to have at most {MAX_PIXELS} pixels in all, "
            f"got {sizes}"
        )
    if len(value) != 4 or value[1] != pixels:
        raise ValueError(
            f"{_NAME}: expected value of shape (N, {pixels}, heads, channels), with the pixels of "
            f"spatial_shapes {sizes}, got shape {value}"
        )
    batch, _, heads, _ = value
    if len(locations) != 6 or locations != (batch, locations[1], heads, levels, locations[4], rank):
        raise ValueError(
            f"{_NAME}: expected sampling_locations of shape ({batch}, Q, {heads}, {levels}, "
            f"points, {rank}) for value of shape {value} and spatial_shapes {sizes}, "
            f"got shape {locations}"
        )
    if weights != locations[:-1]:
        raise ValueError(
            f"{_NAME}: expected attention_weights of shape {locations[:-1]}, with one weight for "
            f"each of sampling_locations, got shape {weights}"
        )
