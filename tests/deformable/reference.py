"""Deformable convolution: sample the input for each tap, then mix the channels."""

import itertools

import numpy as np

from tests.convolution.reference import add_bias, mix_channels
from tests.operators.window_axes import window_axes

FAR_OUTSIDE = 2.0**40


def deform_conv(
    input, offset, weight, bias=None, stride=1, padding=0, dilation=1, mask=None, *, along=()
):
    """Convolve, with the samples differentiated once on each spatial axis in `along`."""
    if input.ndim < weight.ndim:
        options = (stride, padding, dilation, None if mask is None else mask[None])
        return deform_conv(input[None], offset[None], weight, bias, *options, along=along)[0]
    axes = window_axes(input.shape[2:], weight.shape[2:], stride, padding, dilation)
    taps, outputs = list(np.ndindex(weight.shape[2:])), [axis.outputs for axis in axes]
    groups = input.shape[1] // weight.shape[1]
    offset_groups = offset.shape[1] // (len(taps) * len(axes))
    # Each offset group is sampled as an image of its own.
    by_tap = (len(input) * offset_groups, len(taps))
    images = input.reshape(by_tap[0], input.shape[1] // offset_groups, *input.shape[2:])
    offset = offset.astype(np.float64).reshape(*by_tap, len(axes), *outputs)
    mask = np.ones((*by_tap, *outputs)) if mask is None else mask.reshape(*by_tap, *outputs)
    result = np.zeros((len(input), len(weight), *outputs))
    for t, tap in enumerate(taps):
        regular = [a.position(o, k) for a, o, k in zip(axes, np.indices(outputs), tap, strict=True)]
        samples = _sample(images, regular, offset[:, t], along) * mask[:, t, None]
        samples = samples.reshape(*input.shape[:2], *outputs)
        result += mix_channels(samples, weight[..., *tap], groups)
    return add_bias(result, bias)


def _sample(input, regular, offset, along):
    """Interpolate the zero-extended (N, C, ...) at `regular` plus (N, rank, *output) offsets."""
    rank = len(regular)
    offset = offset.clip(-FAR_OUTSIDE, FAR_OUTSIDE)
    whole = np.floor(np.nan_to_num(offset)).astype(np.int64)
    fraction = offset - whole
    image = np.arange(len(input)).reshape(-1, *[1] * rank)
    total = 0
    for corner in itertools.product((0, 1), repeat=rank):
        share, inside, pixel = 1, True, []
        for axis, (upper, size) in enumerate(zip(corner, input.shape[2:], strict=True)):
            t = fraction[:, axis]
            share = share * ((-1, 1) if axis in along else (1 - t, t))[upper]
            position = regular[axis] + whole[:, axis] + upper
            inside = inside & (position >= 0) & (position < size)
            pixel.append(position.clip(0, size - 1))
        values = np.moveaxis(input, 1, 0)[:, image, *pixel].astype(np.float64)
        total = total + np.where(inside, values, 0) * share
    return np.moveaxis(np.where(np.isnan(offset).any(axis=1), np.nan, total), 0, 1)
