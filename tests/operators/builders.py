"""Calls with seeded random arrays whose shapes agree. Convolutions' outputs are of order one."""

import math

import numpy as np

from tests.operators.calls import Call
from tests.operators.window_axes import pad_pairs, per_axis, window_axes


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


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


def conv(shape, filters, kernel, bias=True, seed=0, **options):
    weight_shape = (filters, shape[1] // options.get("groups", 1), *kernel)
    inputs = _layer(shape, weight_shape, filters if bias else 0, seed)
    return Call(f"conv{len(kernel)}d", inputs, options)


def conv_transpose(shape, filters, kernel, bias=True, seed=0, **options):
    weight_shape = (shape[1], filters // options.get("groups", 1), *kernel)
    inputs = _layer(shape, weight_shape, filters if bias else 0, seed)
    return Call(f"conv_transpose{len(kernel)}d", inputs, options)


def deform_conv(
    shape, filters, kernel, bias=True, seed=0, groups=1, offset_groups=1, mask=True, **options
):
    """Offsets keep clear of whole numbers, where finite differences would meet a kink."""
    rng = np.random.default_rng(seed)
    rank, taps = len(kernel), offset_groups * math.prod(kernel)
    outputs = [axis.outputs for axis in window_axes(shape[2:], kernel, **options)]
    inputs = _layer(shape, (filters, shape[1] // groups, *kernel), filters if bias else 0, seed)
    whole = np.floor(rng.standard_normal((shape[0], taps * rank, *outputs)))
    inputs["offset"] = whole + rng.uniform(0.1, 0.9, whole.shape)
    if mask:
        inputs["mask"] = rng.uniform(0, 1, (shape[0], taps, *outputs))
    return Call(f"deform_conv{rank}d", inputs, options)


def roi(name, shape, count, box_dtype=np.float32, seed=0, **options):
    """Pool boxes that overlap each other and the border. Every seventh is a padding box."""
    scale = per_axis(options.get("spatial_scale", 1), len(shape) - 2)
    images = np.random.default_rng(seed).integers(0, max(shape[0], 1), count)
    images[6::7] = -1
    boxes = np.column_stack([images, corners(count, np.divide(shape[2:], scale), seed)])
    inputs = {"input": normal(*shape, seed=seed)}
    return Call(name, inputs, options, {"boxes": boxes.astype(box_dtype)})


def box_iou(rank, rows, columns, dtype=np.float32, seed=0):
    boxes = corners(rows + columns, [20] * rank, seed).astype(dtype)
    return Call("box_iou", {}, {}, {"boxes1": boxes[:rows], "boxes2": boxes[rows:]})


def nms(rank, count, classes=None, dtype=np.float32, seed=0, iou_threshold=0.2):
    """Suppress boxes whose scores often tie."""
    rng = np.random.default_rng(seed)
    boxes, scores = corners(count, [20] * rank, seed), rng.standard_normal(count).round(1)
    constants = {"boxes": boxes.astype(dtype), "scores": scores.astype(dtype)}
    if classes:
        constants["idxs"] = rng.integers(0, classes, count)
    name = "batched_nms" if classes else "nms"
    return Call(name, {}, {"iou_threshold": iou_threshold}, constants)


def corners(count, sizes, seed=0):
    """Return (x1, y1, ..., x2, y2, ...) rows in and around an image of the given array shape."""
    fractions = np.random.default_rng([seed, 1]).uniform(-0.3, 1.2, (count, 2, len(sizes)))
    return (np.sort(fractions, axis=1) * sizes[::-1]).reshape(count, 2 * len(sizes))


def _layer(shape, weight_shape, biases, seed):
    weight = normal(*weight_shape, seed=seed + 1) / math.sqrt(math.prod(weight_shape[1:]))
    inputs = {"input": normal(*shape, seed=seed), "weight": weight}
    return inputs | {"bias": normal(biases, seed=seed + 2)} if biases else inputs
