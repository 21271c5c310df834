"""Pooling calls with seeded random arrays."""

import math

import numpy as np

from tests.operators.calls import Call
from tests.operators.seeded import normal
from tests.operators.window_axes import pad_pairs, per_axis


def pool(name, shape, seed=0, **options):
    return Call(name, {"input": normal(*shape, seed=seed)}, options)


def unpool(rank, shape, seed=0, **options):
    """Unpool at indices that often clash, and include -1."""
    sizes = options.get("output_size")
    if sizes is None:
        kernels = per_axis(options["kernel_size"], rank)
        strides = per_axis(options.get("stride") or kernels, rank)
        pads = pad_pairs(options.get("padding", 0), rank)
        axes = zip(shape[-rank:], kernels, strides, pads, strict=True)
        sizes = [(size - 1) * step + kernel - sum(pad) for size, kernel, step, pad in axes]
    indices = np.random.default_rng(seed).integers(-1, math.prod(sizes[-rank:]), shape)
    inputs = {"input": normal(*shape, seed=seed)}
    return Call(f"max_unpool{rank}d", inputs, options, {"indices": indices})
