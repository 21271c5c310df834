"""More images, channels and boxes than a grid's y or z axis can count."""

import numpy as np
import pytest

from tests.boxes.builders import box_iou, corners, roi
from tests.convolution.builders import conv, conv_transpose
from tests.cuda.rehearsal import assert_agrees_with_cpu
from tests.cuda.runtime import why_no_gpu
from tests.deformable.builders import deform_conv
from tests.operators.calls import Call
from tests.operators.catalogue import ROI
from tests.pooling.builders import pool, unpool

MANY = 65_540


def windowed(batch, channels):
    shape = (batch, channels, 2, 2)
    return {
        "max_pool": pool("max_pool2d", shape, kernel_size=2, return_indices=True),
        "adaptive_max_pool": pool("adaptive_max_pool2d", shape, output_size=1),
        "avg_pool": pool("avg_pool2d", shape, kernel_size=2),
        "max_unpool": unpool(1, shape[:3], kernel_size=2),
        "depthwise": conv(shape, channels, (1, 2), groups=channels),
        "dense": conv(shape, 5, (2, 1)),
        "conv_transpose": conv_transpose(shape[:3], channels, (2,), groups=channels),
        "deform_conv": deform_conv(shape, 1, (1, 1), stride=2),
    }


def with_boxes(batch, channels, count):
    shape = (batch, channels, 2, 2)
    return {name: roi(name, shape, count, output_size=1) for name in ROI}


def pairs_of_boxes():
    """Classes of two keep the quadratic work small."""
    boxes, rows = corners(MANY, (20, 20)), np.arange(MANY)
    return Call.of("batched_nms", boxes=boxes, scores=rows % 7.0, idxs=rows // 2, iou_threshold=0.1)


CALLS = {
    "images": windowed(MANY, 1) | with_boxes(MANY, 1, 50),
    "channels": windowed(1, MANY) | with_boxes(1, MANY, 1),
    "boxes": with_boxes(2, 1, MANY)
    | {
        "iou rows": box_iou(2, MANY, 2),
        "iou columns": box_iou(2, 2, MANY),
        "batched_nms": pairs_of_boxes(),
    },
}
# These give each item a whole warp or block, which takes the host runner tens of seconds.
SLOW_BACKWARD = {
    ("images", "deform_conv"),
    ("channels", "depthwise"),
    ("channels", "conv_transpose"),
}


@pytest.mark.parametrize(
    ("many", "name"), [(many, name) for many, calls in CALLS.items() for name in calls]
)
def test_counts_above_65535(many, name, gpu):
    forward_only = (many, name) in SLOW_BACKWARD and why_no_gpu()
    assert_agrees_with_cpu(CALLS[many][name], gpu, order=0 if forward_only else 1)
