"""Pooling over boxes, their overlaps, and greedy suppression.

Geometry is rounded as torchvision rounds it, in the boxes' dtype.
"""

import math

import numpy as np

from tests.operators.window_axes import per_axis
from tests.pooling.reference import max_over_bins, mean_over_bins


def roi_pool(input, boxes, output_size, spatial_scale=1.0):
    """Return the maxima and their flat indices."""
    maxima = _zeros(input, boxes, output_size).astype(input.dtype)
    indices = np.full(maxima.shape, -1, np.int64)
    for row, image, axes in _each_box(input, boxes, output_size, spatial_scale):
        bins = [_pixel_bins(*axis, includes_end=True) for axis in axes]
        maxima[row], indices[row] = max_over_bins(image, bins, empty=0)
    return maxima, indices


def ps_roi_pool(input, boxes, output_size, spatial_scale=1.0):
    means = _zeros(input, boxes, output_size)
    for row, image, axes in _each_box(input, boxes, output_size, spatial_scale):
        means[row] = mean_over_bins(image, [_pixel_bins(*a, includes_end=False) for a in axes])
    return _own_channel_of_each_bin(means)


def roi_align(input, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1, aligned=False):
    means = _zeros(input, boxes, output_size)
    for row, image, axes in _each_box(input, boxes, output_size, spatial_scale):
        for axis in axes:  # each turn takes the first spatial axis, and puts its bins last
            image = np.tensordot(image, _shares(*axis, sampling_ratio, aligned), (1, 1))
        means[row] = image
    return means


def ps_roi_align(input, boxes, output_size, spatial_scale=1.0, sampling_ratio=-1):
    means = roi_align(input, boxes, output_size, spatial_scale, sampling_ratio, aligned=True)
    return _own_channel_of_each_bin(means)


def _as_geometry(boxes):
    return boxes.astype(np.float64 if boxes.dtype.type is np.float64 else np.float32)


def box_iou(boxes1, boxes2):
    boxes1, boxes2 = _as_geometry(boxes1), _as_geometry(boxes2)
    dtype = np.result_type(boxes1, boxes2)
    start1, end1 = np.split(boxes1.astype(dtype)[:, None], 2, axis=-1)
    start2, end2 = np.split(boxes2.astype(dtype)[None], 2, axis=-1)
    shared = (np.minimum(end1, end2) - np.maximum(start1, start2)).clip(min=0).prod(-1)
    union = (end1 - start1).prod(-1) + (end2 - start2).prod(-1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union != 0)


def nms(boxes, scores, iou_threshold):
    return batched_nms(boxes, scores, np.zeros(len(boxes)), iou_threshold)


def batched_nms(boxes, scores, idxs, iou_threshold):
    clashes = (box_iou(boxes, boxes).astype(np.float64) > iou_threshold) & (idxs[:, None] == idxs)
    kept = []
    for i in sorted(range(len(boxes)), key=lambda i: -scores[i].item()):
        if not clashes[i, kept].any():
            kept.append(i)
    return np.array(kept, np.int64)


def _rows(boxes):
    if isinstance(boxes, np.ndarray):
        return _as_geometry(boxes)
    return np.concatenate([np.insert(_as_geometry(b), 0, i, axis=1) for i, b in enumerate(boxes)])


def _zeros(input, boxes, output_size):
    return np.zeros((len(_rows(boxes)), input.shape[1], *per_axis(output_size, input.ndim - 2)))


def _each_box(input, boxes, output_size, spatial_scale):
    """Yield each real box's row, its image, and (start, end, bins, size) for each array axis."""
    boxes, rank = _rows(boxes), input.ndim - 2
    scale = np.array(per_axis(spatial_scale, rank), boxes.dtype)
    for row, box in enumerate(boxes):
        if box[0] != -1:
            starts, ends = box[1:].reshape(2, rank)[:, ::-1] * scale
            axes = zip(starts, ends, per_axis(output_size, rank), input.shape[2:], strict=True)
            yield row, input[int(box[0])], list(axes)


def _round_half_away(value):
    whole = int(value)
    return whole + int(float(value) - whole >= 0.5) - int(float(value) - whole <= -0.5)


def _pixel_bins(start, end, bins, size, includes_end):
    real = type(start)
    first, last = _round_half_away(start), _round_half_away(end)
    width = real(max(last - first + includes_end, 1)) / real(bins)
    edges = [real(i) * width for i in range(bins + 1)]
    return [
        range(max(first + math.floor(edges[i]), 0), min(first + math.ceil(edges[i + 1]), size))
        for i in range(bins)
    ]


def _shares(start, end, bins, size, sampling_ratio, aligned):
    """Return, as (bins, size), each pixel's share in each bin's mean along one axis."""
    real = type(start)
    if aligned:
        start, end = start - real(0.5), end - real(0.5)
    width = (end - start if aligned else max(end - start, real(1))) / real(bins)
    samples = sampling_ratio if sampling_ratio > 0 else max(math.ceil(width), 0)
    shares = np.zeros((bins, size))
    for i, sample in np.ndindex(bins, samples):
        position = float(start + real(i) * width + real(sample + 0.5) * width / real(samples))
        if -1 <= position <= size:
            position = min(max(position, 0), size - 1)
            low = math.floor(position)
            shares[i, low] += (1 - (position - low)) / samples
            shares[i, min(low + 1, size - 1)] += (position - low) / samples
    return shares


def _own_channel_of_each_bin(means):
    boxes, channels, *sizes = means.shape
    bins = math.prod(sizes)
    by_bin = means.reshape(boxes, channels // bins, bins, bins)
    return by_bin.diagonal(axis1=2, axis2=3).reshape(boxes, channels // bins, *sizes)
