"""Calls that reach the kernels and limits of the operators on boxes on the GPU."""

import numpy as np

from tests.boxes.builders import box_iou, corners, nms, roi
from tests.boxes.cases import ROI
from tests.operators.calls import Call


def other_kernels():
    for name in ("roi_pool", "roi_align"):
        yield roi(name, (2, 72, 5, 6), 9, output_size=2)
        yield roi(name, (2, 3, 5, 6), 9, np.float64, output_size=2)
        yield roi(name, (1, 2, 30, 80), 2, output_size=(1, 2))


def other_dtypes():
    for rank in (2, 3):
        yield box_iou(rank, 40, 30, np.float64)
        yield nms(rank, 99, 2, np.float64)


def crowded():
    return [roi(name, (1, 4, 3, 3), 60, output_size=2) for name in ROI]


def many_planes(batch, channels):
    return _rois((batch, channels, 2, 2), 50 if batch > 1 else 1)


def many_boxes(count):
    boxes, rows = corners(count, (20, 20)), np.arange(count)
    # Classes of two keep the quadratic work small.
    pairs = Call.of(
        "batched_nms", boxes=boxes, scores=rows % 7.0, idxs=rows // 2, iou_threshold=0.1
    )
    return _rois((2, 1, 2, 2), count) | {
        "iou rows": box_iou(2, count, 2),
        "iou columns": box_iou(2, 2, count),
        "batched_nms": pairs,
    }


def _rois(shape, count):
    return {name: roi(name, shape, count, output_size=1) for name in ROI}


def channels_last():
    calls = {}
    for name in ROI:
        calls[name] = roi(name, (2, 12, 5, 6), 8, output_size=2)
        if not name.startswith("ps_"):
            calls[f"{name}, vectors"] = roi(name, (2, 36, 5, 6), 8, output_size=2)
    return calls
