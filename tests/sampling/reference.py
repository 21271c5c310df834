"""Sampling at positions that are data: weigh the pixels round each position, and add them up.

Nearest and linear sampling move the position into the image, and cubic sampling moves each tap.
"""

import itertools
import math

import numpy as np

KEYS_A = -0.75


def grid_sample(
    input, grid, mode="bilinear", padding_mode="zeros", align_corners=None, *, normalized=True
):
    size = input.shape[2:]
    pixels = input.reshape(*input.shape[:2], math.prod(size))
    positions = in_pixels(grid, size, align_corners, normalized)
    dtype = np.float64 if input.dtype.kind == "f" else input.dtype
    total = np.zeros((*input.shape[:2], positions.shape[1]), dtype)
    for pixel, weight in taps(positions, size, mode, padding_mode, align_corners):
        values = np.take_along_axis(pixels, pixel[:, None], axis=2)
        weighted = values if mode == "nearest" else values * weight[:, None]
        total += np.where(weight[:, None] != 0, weighted, np.zeros_like(total))
    lost = is_lost(positions, padding_mode).any(axis=-1)[:, None]
    total = np.where(lost, np.nan, total) if input.dtype.kind == "f" else total * ~lost
    return total.reshape(*input.shape[:2], *grid.shape[1:-1])


def ms_deform_attn(value, spatial_shapes, sampling_locations, attention_weights):
    batch, queries, heads, _, points, rank = sampling_locations.shape
    channels = value.shape[-1]
    total = np.zeros((batch, queries, heads, channels))
    for head, (level, image) in itertools.product(range(heads), levels(value, spatial_shapes)):
        size = image.shape[3:]
        positions = sampling_locations[:, :, head, level].astype(np.float64) * size[::-1] - 0.5
        grid = positions.reshape(batch, *[1] * (rank - 2), queries, points, rank)
        samples = grid_sample(image[:, head], grid, normalized=False)
        samples = samples.reshape(batch, channels, queries, points)
        weighted = samples * attention_weights[:, None, :, head, level]
        total[:, :, head] += weighted.sum(axis=-1).transpose(0, 2, 1)
    return total.reshape(batch, queries, heads * channels)


def levels(value, spatial_shapes):
    """Yield each level's number, and a view of it as (N, heads, channels, *size)."""
    start = 0
    for level, size in enumerate(np.asarray(spatial_shapes).tolist()):
        image = np.moveaxis(value[:, start : start + math.prod(size)], 1, -1)
        yield level, image.reshape(*image.shape[:3], *size)
        start += math.prod(size)


def in_pixels(grid, size, align_corners, normalized):
    """Return a grid as (N, samples, rank) positions in pixels, with x last."""
    count = math.prod(grid.shape[1:-1])
    positions = grid.astype(np.float64).reshape(len(grid), count, len(size))[..., ::-1]
    if not normalized:
        return positions
    size = np.array(size)
    span, first = (size - 1, 0) if align_corners else (size, -0.5)
    return np.where(np.isinf(positions), positions, first + (positions + 1) / 2 * span)


def is_lost(positions, padding_mode):
    """An image that repeats has no value at infinity."""
    return np.isnan(positions) if padding_mode in ("zeros", "border") else ~np.isfinite(positions)


def taps(positions, size, mode, padding_mode, align_corners):
    """Yield the flat index and the weight of each pixel round the positions."""
    positions = np.where(is_lost(positions, padding_mode), 0, positions)
    axes = [
        list(_axis_taps(positions[..., axis], n, mode, padding_mode, align_corners))
        for axis, n in enumerate(size)
    ]
    for corner in itertools.product(*axes):
        pixels, weights = zip(*corner, strict=True)
        yield np.ravel_multi_index(pixels, size), math.prod(weights)


def _axis_taps(position, size, mode, padding_mode, aligned):
    if padding_mode in ("zeros", "border"):
        position = position.clip(-3, size + 2)  # beyond which nothing changes
    else:
        position = np.fmod(position, max(2 * size * (size - 1), 2))  # a multiple of each period
    if mode != "bicubic":
        position = _moved(position, size, padding_mode, aligned)
    cell = np.round(position) if mode == "nearest" else np.floor(position)
    steps, weight_at = {
        "nearest": ([0], np.ones_like),
        "bilinear": ([0, 1], lambda distance: 1 - distance),
        "bicubic": ([-1, 0, 1, 2], _keys),
    }[mode]
    for step in steps:
        pixel = _moved(cell + step, size, padding_mode, aligned)
        weight = weight_at(np.abs(position - cell - step)) * ((pixel >= 0) & (pixel < size))
        yield pixel.clip(0, size - 1).astype(np.int64), weight


def _moved(position, size, padding_mode, aligned):
    """Give the place in the image that a position stands for."""
    if padding_mode == "zeros":
        return position
    if padding_mode == "circular":
        return position % size
    if padding_mode == "reflection" and size > 1:
        low, span = (0, size - 1) if aligned else (-0.5, size)
        position = low + span - np.abs((position - low) % (2 * span) - span)
    return position.clip(0, size - 1)


def _keys(distance):
    near = (KEYS_A + 2) * distance**3 - (KEYS_A + 3) * distance**2 + 1
    far = KEYS_A * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    return np.where(distance <= 1, near, far)


def affine_grid(theta, size, align_corners=None):
    return np.einsum("...j,nkj->n...k", lattice(size[2:], align_corners), theta)


def lattice(size, align_corners):
    """Give each pixel's (x, y[, z], 1)."""
    axes = [
        np.linspace(-1, 1, n) if align_corners and n > 1 else (np.arange(n) + 0.5) / n * 2 - 1
        for n in size
    ]
    return np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size)], axis=-1)
