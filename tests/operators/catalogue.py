"""Small calls of every public operator, for the tests that hold for all of them.

To cover a new operator, add a call here and a function of the same name to its family's reference.
"""

from dataclasses import replace

import numpy as np

from tests.boxes.builders import box_iou, nms, roi
from tests.convolution.builders import conv, conv_transpose
from tests.deformable.builders import deform_conv
from tests.operators.calls import Call
from tests.operators.seeded import normal
from tests.pooling.builders import pool, unpool

SIZES = (4, 5, 7)
KERNEL = (2, 3, 2)
STRIDE = (2, 1, 2)
DILATION = (1, 1, 2)
PADDING = ((1, 0), (1, 2), (0, 1))
BINS = (2, 2, 3)


def catalogue(batch):
    by_rank = [call for rank in (1, 2, 3) for call in _with_windows(batch, rank)]
    return (
        by_rank
        + [call for rank in (2, 3) for call in _with_boxes(batch, rank)]
        + _elementwise(batch)
    )


def select(*families, calls=None):
    """Return the first call of each function in the named families."""
    firsts = {}
    for call in CATALOGUE if calls is None else calls:
        if call.family in families:
            firsts.setdefault((call.name, call.label == "3d"), call)
    return list(firsts.values())


def _labelled(label, call):
    return replace(call, label=label)


def _with_windows(batch, rank):
    sizes, kernel, bins = SIZES[-rank:], KERNEL[-rank:], BINS[-rank:]
    shape, suffix = (batch, 4, *sizes), f"{rank}d"
    window = {"stride": STRIDE[-rank:], "padding": PADDING[-rank:]}
    dilated = window | {"dilation": DILATION[-rank:]}
    uneven = {"kernel_size": kernel, "ceil_mode": True}

    yield pool("max_pool" + suffix, shape, return_indices=True, **uneven, **dilated)
    yield unpool(rank, (batch, 4, *bins), kernel_size=kernel, stride=2)
    yield pool("avg_pool" + suffix, shape, **uneven, **window)
    yield pool("adaptive_max_pool" + suffix, shape, output_size=bins, return_indices=True)
    yield pool("adaptive_avg_pool" + suffix, shape, output_size=bins)
    yield conv(shape, 6, kernel, groups=2, **dilated)
    extra = tuple(step - 1 for step in STRIDE[-rank:])
    yield conv_transpose((batch, 4, *bins), 6, kernel, groups=2, output_padding=extra, **dilated)
    if rank == 1:
        return
    small = (batch, 4, *(3, 3, 5)[-rank:])
    yield deform_conv(small, 2, kernel, groups=2, offset_groups=2, **dilated)
    common = {"stride": 2, "padding": 1}
    yield _labelled("common", pool("max_pool" + suffix, shape, kernel_size=3, **common))
    yield _labelled("depthwise", conv(shape, 4, (3,) * rank, groups=4, padding=1))
    yield _labelled("dense", conv((batch, 17, *bins), 18, (3,) * rank, False, padding=1))
    if rank == 2:
        yield _labelled("v1", deform_conv(small, 3, kernel, bias=False, mask=False))
        inside = {"kernel_size": 3, "count_include_pad": False}
        yield _labelled("inside", pool("avg_pool2d", shape, **inside, **common))
        yield _labelled("global", pool("adaptive_avg_pool2d", shape, output_size=1))


def _with_boxes(batch, rank):
    shape, count = (batch, 6, *SIZES[-rank:]), min(4 * batch, batch + 8)
    grid = {"output_size": BINS[-rank:], "spatial_scale": 0.5}
    calls = [
        roi("roi_pool", shape, count, **grid),
        roi("roi_align", shape, count, **grid),
        box_iou(rank, count, 5),
        nms(rank, 3 * count),
        nms(rank, 3 * count, classes=2),
    ]
    if rank == 3:
        return [_labelled("3d", call) for call in calls]
    shape = (batch, 12, *shape[2:])
    aligned = roi("roi_align", shape, count, sampling_ratio=2, aligned=True, **grid)
    sensitive = [roi(name, shape, count, **grid) for name in ("ps_roi_pool", "ps_roi_align")]
    return [*calls, _labelled("aligned", aligned), *sensitive]


def _elementwise(batch):
    x = normal(batch, 3, 5)
    return [
        *(Call(name, {"input": x}) for name in ("relu", "sigmoid", "tanh", "softplus", "exp")),
        *(Call(name, {"input": np.abs(x) + 0.5}) for name in ("log", "sqrt")),
        Call("leaky_relu", {"input": x}, {"negative_slope": 0.2}),
        Call("log_softmax", {"input": x}, {"axis": 1}),
        Call("concatenate", {"inputs[0]": x, "inputs[1]": normal(batch, 2, 5)}, {"axis": 1}),
        Call("broadcast_to", {"input": normal(batch, 1, 5)}, {"shape": (batch, 3, 5)}),
        Call("linear", {"input": x, "weight": normal(4, 5), "bias": normal(4)}),
        Call("sum", {"input": x}, {"axis": 1}),
        Call("mean", {"input": x}, {"axis": (1, 2), "keepdims": True}),
    ]


CATALOGUE = catalogue(batch=2)
DIFFERENTIABLE = [call for call in CATALOGUE if call.inputs]

POOLING = ("max_pool", "max_unpool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool")
CONVOLUTION = ("conv", "conv_transpose", "deform_conv")
ROI = ("roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align")
NMS = ("nms", "batched_nms")
# These only move values, so they are exact in every dtype.
SELECTING = ("max_pool", "max_unpool", "adaptive_max_pool", "roi_pool")
