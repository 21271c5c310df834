"""Convolution, as one matrix product for each tap of the kernel."""

import functools
import math

import numpy as np

from tests.operators.window_axes import Axis, pad_pairs, per_axis, window_axes

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2,
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}


def with_epilogue(product):
    @functools.wraps(product)
    def finished(*arguments, activation=None, residual=0, **options):
        result = product(*arguments, **options) + residual
        name, *slope = activation if isinstance(activation, tuple) else [activation]
        return ACTIVATIONS[name](result, *slope) if name else result

    return finished


@with_epilogue
def conv(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if input.ndim < weight.ndim:
        return conv(input[None], weight, bias, stride, padding, dilation, groups)[0]
    axes = window_axes(input.shape[2:], weight.shape[2:], stride, padding, dilation)
    result = np.zeros((len(input), len(weight), *(axis.outputs for axis in axes)))
    for tap, pixels, outputs in _taps(axes):
        result[..., *outputs] += mix_channels(input[..., *pixels], weight[..., *tap], groups)
    return add_bias(result, bias)


@with_epilogue
def conv_transpose(
    input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    if input.ndim < weight.ndim:
        options = (stride, padding, output_padding, groups, dilation)
        return conv_transpose(input[None], weight, bias, *options)[0]
    rank = weight.ndim - 2
    steps = (per_axis(value, rank) for value in (stride, dilation, output_padding))
    axes = []
    for outputs, kernel, step, gap, extra, pads in zip(
        input.shape[2:], weight.shape[2:], *steps, pad_pairs(padding, rank), strict=True
    ):
        size = (outputs - 1) * step + (kernel - 1) * gap + 1 + extra - sum(pads)
        axes.append(Axis(size, kernel, step, gap, *pads, outputs))
    result = np.zeros((len(input), weight.shape[1] * groups, *(axis.size for axis in axes)))
    for tap, pixels, outputs in _taps(axes):
        matrix = np.concatenate([block.T for block in np.split(weight[..., *tap], groups)])
        result[..., *pixels] += mix_channels(input[..., *outputs], matrix, groups)
    return add_bias(result, bias)


@with_epilogue
def linear(input, weight, bias=0):
    return input @ weight.T + bias


def conv_weight_grad(input, gy, kernel_size, stride=1, padding=0, dilation=1, groups=1):
    """Return the gradient of ``sum(gy * conv(input, weight))`` in the weight."""
    axes = window_axes(input.shape[2:], kernel_size, stride, padding, dilation)
    summed = [0, *range(2, input.ndim)]
    result = np.zeros((gy.shape[1], input.shape[1] // groups, *(axis.kernel for axis in axes)))
    for tap, pixels, outputs in _taps(axes):
        seen = np.split(input[..., *pixels].astype(np.float64), groups, axis=1)
        pairs = zip(np.split(gy[..., *outputs], groups, axis=1), seen, strict=True)
        result[..., *tap] = np.concatenate([np.tensordot(g, x, (summed, summed)) for g, x in pairs])
    return result


def error_scale(source, weight, shape, transposed, stride=1, padding=0, dilation=1, groups=1):
    """Return each filter's summed magnitudes times the largest magnitude in each output's window.

    The outputs have this shape, and are a convolution of `source`, or its transpose.
    """
    (batch, _, *sizes), kernel = source.shape, weight.shape[2:]
    axes = window_axes(shape[2:] if transposed else sizes, kernel, stride, padding, dilation)
    pixels = np.abs(source).reshape(batch, groups, -1, *sizes).max(axis=2)
    largest = np.zeros((batch, groups, *shape[2:]))
    for _, *grids in _taps(axes):
        read, written = grids[::-1] if transposed else grids
        largest[..., *written] = np.maximum(largest[..., *written], pixels[..., *read])
    pairs = np.abs(weight).reshape(groups, len(weight) // groups, weight.shape[1], -1)
    sums = pairs.sum(axis=(1 if transposed else 2, 3), dtype=np.float64)
    return (sums.reshape(*sums.shape, *[1] * len(kernel)) * largest[:, :, None]).reshape(shape)


def mix_channels(pixels, matrix, groups):
    """Multiply each pixel of (N, C, ...) by an (M, C / groups) matrix, group by group."""
    (batch, _, *sizes), (filters, width) = pixels.shape, matrix.shape
    blocks = matrix.astype(np.float64).reshape(groups, filters // groups, width)
    columns = pixels.astype(np.float64).reshape(batch, groups, width, math.prod(sizes))
    return (blocks @ columns).reshape(batch, filters, *sizes)


def add_bias(result, bias):
    return result if bias is None else result + bias.reshape(-1, *[1] * (result.ndim - 2))


def _taps(axes):
    """Yield each tap, with index grids of the pixels it reads and of the outputs they go to."""
    for tap in np.ndindex(*(axis.kernel for axis in axes)):
        pixels, outputs = [], []
        for axis, t in zip(axes, tap, strict=True):
            positions = axis.position(np.arange(axis.outputs), t)
            inside = np.flatnonzero((positions >= 0) & (positions < axis.size))
            pixels.append(positions[inside])
            outputs.append(inside)
        yield tap, np.ix_(*pixels), np.ix_(*outputs)
