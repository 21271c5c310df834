"""Deformable convolutions of seeded random arrays, whose outputs are of order one."""

import math

import numpy as np

from tests.convolution.builders import layer
from tests.operators.calls import Call
from tests.operators.window_axes import window_axes


def deform_conv(
    shape, filters, kernel, bias=True, seed=0, groups=1, offset_groups=1, mask=True, **options
):
    """Offsets keep clear of whole numbers, where finite differences would meet a kink."""
    rng = np.random.default_rng(seed)
    rank, taps = len(kernel), offset_groups * math.prod(kernel)
    outputs = [axis.outputs for axis in window_axes(shape[2:], kernel, **options)]
    inputs = layer(shape, (filters, shape[1] // groups, *kernel), filters if bias else 0, seed)
    whole = np.floor(rng.standard_normal((shape[0], taps * rank, *outputs)))
    inputs["offset"] = whole + rng.uniform(0.1, 0.9, whole.shape)
    if mask:
        inputs["mask"] = rng.uniform(0, 1, (shape[0], taps, *outputs))
    return Call(f"deform_conv{rank}d", inputs, options)
