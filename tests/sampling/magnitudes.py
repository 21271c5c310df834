"""The summed magnitudes of the terms of each sample and each gradient, which bound their errors.

A pixel counts in full if it has any weight at all: a small weight has the error of a large one.
"""

import math

import numpy as np

from tests.sampling import reference


def grid_sample(call, gy):
    """Return the magnitudes behind the result, and those behind each gradient by name."""
    x, grid = call.inputs["input"], call.inputs["grid"]
    size, aligned = x.shape[2:], call.options.get("align_corners")
    normalized = call.options.get("normalized", True)
    mode, edge = call.options.get("mode", "bilinear"), call.options.get("padding_mode", "zeros")
    positions = reference.in_pixels(grid, size, aligned, normalized)
    taps = reference.taps(positions, size, mode, edge, aligned)
    y, gx = _gathered_and_scattered(x, gy.reshape(*x.shape[:2], -1), taps)
    scales = np.array(size[::-1]) / 2 if normalized else np.ones(len(size))
    y = y.reshape(gy.shape)
    return y, {"input": gx, "grid": (y * np.abs(gy)).sum(axis=1)[..., None] * scales}


def ms_deform_attn(call, gy):
    """Return the same for attention."""
    value, locations, weights = call.inputs.values()
    batch, queries, heads, _, points, rank = locations.shape
    gy = np.abs(gy).reshape(batch, queries, heads, -1)
    y, grads = np.zeros(gy.shape), {key: np.zeros(a.shape) for key, a in call.inputs.items()}
    start = 0
    for level, image in reference.levels(value, call.options["spatial_shapes"]):
        size, area = image.shape[3:], math.prod(image.shape[3:])
        for head in range(heads):
            at = np.s_[:, :, head, level]
            positions = locations[at][..., ::-1].reshape(batch, -1, rank) * size - 0.5
            taps = reference.taps(positions, size, "bilinear", "zeros", False)
            weight, upstream = np.abs(weights[at]), gy[:, :, head]
            spread = np.einsum("nqc,nqp->ncqp", upstream, weight)
            flat = spread.reshape(batch, -1, queries * points)
            samples, gx = _gathered_and_scattered(image[:, head], flat, taps)
            samples = samples.reshape(spread.shape)
            dots = np.einsum("ncqp,nqc->nqp", samples, upstream)
            y[:, :, head] += np.einsum("ncqp,nqp->nqc", samples, weight)
            grads["value"][:, start : start + area, head] = gx.reshape(batch, -1, area).mT
            grads["attention_weights"][at] = dots
            grads["sampling_locations"][at] = (dots * weight)[..., None] * size[::-1]
        start += area
    return y.reshape(batch, queries, -1), grads


def affine_grid(call, gy):
    """Return the same for an affine grid."""
    points = np.abs(reference.lattice(call.options["size"][2:], call.options.get("align_corners")))
    y = np.einsum("...j,nkj->n...k", points, np.abs(call.inputs["theta"]))
    gy = np.abs(gy).reshape(len(y), -1, y.shape[-1])
    return y, {"theta": gy.mT @ points.reshape(gy.shape[1], -1)}


def _gathered_and_scattered(x, gy, taps):
    """Sum the pixels of `x` round each sample, and the (N, C, samples) `gy` round each pixel."""
    pixels = np.abs(x).reshape(*x.shape[:2], -1)
    y, gx = np.zeros(gy.shape), np.zeros(pixels.shape)
    images, channels, _ = np.indices(gy.shape, sparse=True)
    for pixel, weight in taps:
        at, reached = (images, channels, pixel[:, None]), weight[:, None] != 0
        y += pixels[at] * reached
        np.add.at(gx, at, np.abs(gy) * reached)
    return y, gx.reshape(x.shape)
