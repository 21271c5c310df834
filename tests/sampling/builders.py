"""Sampling of seeded random arrays, at positions inside the image and outside it.

Positions keep clear of whole numbers, or of halves for "nearest", where finite differences would
meet a kink or a step. Up to a hundred pixels along an axis, they still do in float16.
"""

import math

import numpy as np

from tests.operators.calls import Call

MODES = ("nearest", "bilinear", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection", "circular")
# Each padding_mode, with the align_corners that give it another edge.
EDGES = (
    ("zeros", False),
    ("border", False),
    ("reflection", False),
    ("reflection", True),
    ("circular", False),
)
MARGIN = 0.15
STRAYS = 0.1  # the share of coordinates that may lie more than an image away


def grid_sample(shape, output, seed=0, smooth=False, **options):
    """Sample (N, C, *size) anywhere, or if `smooth` within a few pixels of an even grid."""
    rng, size = np.random.default_rng(seed), np.array(shape[:1:-1])
    grid_shape = (shape[0], *output, len(size))
    if smooth:
        even = np.moveaxis(np.indices(output), 0, -1)[..., ::-1] * size // output[::-1]
        cells = even + rng.integers(-2, 2, grid_shape)
    else:
        cells = _any_cells(rng, grid_shape, size)
    grid = _within(rng, cells) - 0.5 * (options.get("mode") == "nearest")
    if options.get("normalized", True):
        grid = normalized(grid, shape[2:], options.get("align_corners"))
    return Call("grid_sample", {"input": rng.standard_normal(shape), "grid": grid}, options)


def ms_deform_attn(batch, sizes, heads, channels, queries, points, seed=0):
    """Attend to levels of the given `sizes`, with weights of either sign."""
    rng, extents = np.random.default_rng(seed), np.array(sizes)[:, None, ::-1]
    shape = (batch, queries, heads, len(sizes), points, len(sizes[0]))
    inputs = {
        "value": rng.standard_normal((batch, sum(map(math.prod, sizes)), heads, channels)),
        "sampling_locations": (_within(rng, _any_cells(rng, shape, extents)) + 0.5) / extents,
        "attention_weights": rng.standard_normal(shape[:-1]) / max(len(sizes) * points, 1) ** 0.5,
    }
    return Call("ms_deform_attn", inputs, {"spatial_shapes": [tuple(size) for size in sizes]})


def in_pixels(image, positions, **options):
    """Sample one channel at a list of positions, which are in pixels unless `normalized`."""
    image = np.asarray(image)
    grid = np.reshape(positions, (*[1] * image.ndim, -1, image.ndim))
    options = {"normalized": False} | options
    return Call.of("grid_sample", input=image[None, None], grid=grid, **options)


def along_a_row(row, xs, **options):
    """Do the same in an image of one row."""
    return in_pixels([row], [(x, 0) for x in xs], **options)


def whole_positions(size, beyond=0):
    """List the pixels in row-major order, with x first, and those up to `beyond` outside."""
    return np.array(list(np.ndindex(*np.add(size, 2 * beyond))))[:, ::-1] - beyond


def affine_grid(batch, size, seed=0, **options):
    theta = np.random.default_rng(seed).standard_normal((batch, len(size), len(size) + 1))
    return Call("affine_grid", {"theta": theta}, {"size": (batch, 3, *size), **options})


def normalized(positions, size, align_corners):
    """Turn (..., rank) positions in pixels, with x first, into those from -1 to 1."""
    size = np.array(size[::-1])
    return (2 * positions + 1 - size) / np.maximum(size - bool(align_corners), 1)


def _any_cells(rng, shape, size):
    near, far = rng.integers(-1, size, shape), rng.integers(-size - 3, 2 * size + 3, shape)
    return np.where(rng.random(shape) < STRAYS, far, near)


def _within(rng, cells):
    return cells + rng.uniform(MARGIN, 1 - MARGIN, cells.shape)
