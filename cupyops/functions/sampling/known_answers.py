"""The self-check's cases of sampling."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from cupyops.core.arrays import Array
from cupyops.functions.known_answers import Case, data, windows

# The weights of the pixels round a position that lies a quarter of the way through its cell.
_QUARTER_WEIGHTS = {
    "nearest": np.array([0, 1, 0, 0]),
    "bilinear": np.array([0, 3, 1, 0]) / 4,
    "bicubic": np.array([-27, 225, 67, -9]) / 256,
}


def cases() -> Iterator[Case]:
    """Give one case or more for each operator."""
    yield _shifted(data(2, 3, 4, 8), "bilinear", "zeros", "constant")
    yield _shifted(data(1, 18, 4, 4), "bicubic", "reflection", "symmetric")
    yield _shifted(data(1, 1, 2, 4, 8), "bilinear", "border", "edge")
    yield _shifted(data(1, 2, 2, 2, 4), "nearest", "circular", "wrap")
    yield _attention()
    yield _affine((3, 5))
    yield _affine((2, 3, 5))


def _shifted(x: Array, mode: str, padding_mode: str, numpy_mode: str) -> Case:
    grid = 2 * _past_each_pixel(x.shape[2:])[None].repeat(len(x), axis=0) - 1
    y = _quarter_shift(x, mode, numpy_mode)
    return Case("grid_sample", y, input=x, grid=grid, mode=mode, padding_mode=padding_mode)


def _attention() -> Case:
    """Each query reads the same place in two levels, which have two heads of 18 channels."""
    size, value, weights = (2, 4), data(1, 16, 2, 18), data(1, 8, 2, 2, 1)
    images = value.reshape(2, *size, 36).transpose(0, 3, 1, 2)
    samples = _quarter_shift(images, "bilinear", "constant").reshape(2, 2, 18, 8)
    y = np.einsum("lhcq,nqhlp->nqhc", samples, weights).reshape(1, 8, 36)
    locations = _past_each_pixel(size).reshape(8, 1, 1, 1, 2) + np.zeros((*weights.shape, 2))
    arrays = {"value": value, "sampling_locations": locations, "attention_weights": weights}
    return Case("ms_deform_attn", y, spatial_shapes=[size, size], **arrays)


def _affine(size: tuple[int, ...]) -> Case:
    rank = len(size)
    theta, axes = data(2, rank, rank + 1), [np.linspace(-1, 1, n) for n in size]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size)])
    y = np.einsum("nkj,j...->n...k", theta, points)
    return Case("affine_grid", y, theta=theta, size=(2, 1, *size), align_corners=True)


def _past_each_pixel(size: tuple[int, ...]) -> Array:
    """Give positions from 0 to 1, x first, that lie a quarter of a pixel past each centre."""
    positions: Array = (np.moveaxis(np.indices(size), 0, -1) + 0.75) / size
    return positions[..., ::-1]


def _quarter_shift(x: Array, mode: str, numpy_mode: Any) -> Array:
    rank = x.ndim - 2
    padded = np.pad(x, [(0, 0)] * 2 + [(1, 2)] * rank, numpy_mode)
    y: Array = windows(padded, rank, 4, 1) @ reduce(np.kron, [_QUARTER_WEIGHTS[mode]] * rank)
    return y
