"""Pooling. Along each axis, a bin is the list of the pixels that one output covers."""

import math

import numpy as np

from tests.operators.window_axes import ceil_div, pad_pairs, per_axis, window_axes


def max_pool(rank, input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    """Return the maxima and their flat indices."""
    stride = stride or kernel_size
    axes = window_axes(input.shape[-rank:], kernel_size, stride, padding, dilation, ceil_mode)
    return max_over_bins(input, _window_bins(axes), empty=lowest(input.dtype))


def adaptive_max_pool(rank, input, output_size):
    """Return the maxima and their flat indices."""
    bins = _adaptive_bins(input.shape[-rank:], output_size)
    return max_over_bins(input, bins, empty=lowest(input.dtype))


def avg_pool(
    rank,
    input,
    kernel_size,
    stride=None,
    padding=0,
    ceil_mode=False,
    count_include_pad=True,
    divisor_override=None,
):
    stride = stride or kernel_size
    axes = window_axes(input.shape[-rank:], kernel_size, stride, padding, 1, ceil_mode)

    def divisor(output):
        return divisor_override or math.prod(map(cells, axes, output))

    def cells(axis, output):
        if not count_include_pad:
            return len(axis.pixels(output))
        return min(axis.kernel, axis.size + axis.after - axis.position(output, 0))

    return mean_over_bins(input, _window_bins(axes), divisor)


def adaptive_avg_pool(rank, input, output_size):
    return mean_over_bins(input, _adaptive_bins(input.shape[-rank:], output_size))


def max_unpool(rank, input, indices, kernel_size, stride=None, padding=0, output_size=None):
    if output_size is None:
        kernels, strides = per_axis(kernel_size, rank), per_axis(stride or kernel_size, rank)
        axes = zip(input.shape[-rank:], kernels, strides, pad_pairs(padding, rank), strict=True)
        output_size = [(size - 1) * step + kernel - sum(pads) for size, kernel, step, pads in axes]
    leading, sizes = input.shape[:-rank], per_axis(output_size, rank)[-rank:]
    result = np.zeros((*leading, math.prod(sizes)), input.dtype)
    for at in np.ndindex(input.shape):
        if indices[at] != -1:
            result[(*at[:-rank], indices[at])] = input[at]
    return result.reshape(*leading, *sizes)


def lowest(dtype):
    if dtype.kind == "b":
        return False
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def max_over_bins(input, bins, empty):
    maxima = np.full(_pooled_shape(input, bins), empty, input.dtype)
    indices = np.full(maxima.shape, -1, np.int64)
    for output, flat, values in _occupied_bins(input, bins):
        is_nan = values != values
        last_nan = flat.size - 1 - is_nan[..., ::-1].argmax(-1)
        winner = np.where(is_nan.any(-1), last_nan, values.argmax(-1))
        maxima[..., *output] = np.take_along_axis(values, winner[..., None], -1)[..., 0]
        indices[..., *output] = flat[winner]
    return maxima, indices


def mean_over_bins(input, bins, divisor=None):
    means = np.zeros(_pooled_shape(input, bins))
    for output, flat, values in _occupied_bins(input, bins):
        count = divisor(output) if divisor else flat.size
        means[..., *output] = values.sum(-1, dtype=np.float64) / count
    return means


def _pooled_shape(input, bins):
    return (*input.shape[: -len(bins)], *map(len, bins))


def _occupied_bins(input, bins):
    """Yield each output's position, with the flat indices and the values of its pixels."""
    leading, sizes = input.shape[: -len(bins)], input.shape[-len(bins) :]
    planes = input.reshape(*leading, math.prod(sizes))
    numbering = np.arange(math.prod(sizes)).reshape(sizes)
    for output in np.ndindex(*map(len, bins)):
        flat = numbering[np.ix_(*(axis[i] for axis, i in zip(bins, output, strict=True)))].ravel()
        if flat.size:
            yield output, flat, planes[..., flat]


def _window_bins(axes):
    return [[axis.pixels(output) for output in range(axis.outputs)] for axis in axes]


def _adaptive_bins(sizes, output_size):
    bins = []
    for size, outputs in zip(sizes, per_axis(output_size, len(sizes)), strict=True):
        count = size if outputs is None else outputs
        bins.append(
            [range(i * size // count, ceil_div((i + 1) * size, count)) for i in range(count)]
        )
    return bins
