"""Calls with seeded random boxes."""

import numpy as np

from tests.operators.calls import Call
from tests.operators.seeded import normal
from tests.operators.window_axes import per_axis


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
