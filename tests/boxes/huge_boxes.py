"""Boxes and scales far beyond any image, for `tests.operators.extremes`."""

import itertools

import numpy as np

from tests.boxes.cases import NMS
from tests.operators.catalogue import select, taking


def huge_boxes():
    for call, dtype in itertools.product(taking("spatial_scale"), (np.float32, np.float64)):
        call = call.having(boxes=call.constants["boxes"].astype(dtype))
        ratios = (
            [{"sampling_ratio": n} for n in (-1, 3)]
            if "sampling_ratio" in call.parameters
            else [{}]
        )
        for ratio, far in itertools.product(ratios, (2.0**32, 2.0**64, 1e30, 3e38)):
            yield call.having(spatial_scale=far, **ratio)
            yield call.having(spatial_scale=1 / far, **ratio)
            for start, end in ((0, far), (-far, far), (-far, 0), (far, far), (far, -far)):
                box = np.array([[1, *[start] * call.rank, *[end] * call.rank]], dtype)
                yield call.having(boxes=box, **ratio)
    for call in select("box_iou", *NMS):
        boxes = {key: a.astype(float) for key, a in call.constants.items() if "boxes" in key}
        yield call.having(**{key: 1e30 * a for key, a in boxes.items()})


def has_countless_samples(call):
    if "sampling_ratio" not in call.parameters or call.options.get("sampling_ratio", -1) > 0:
        return False
    starts, ends = np.split(call.constants["boxes"][:, 1:].astype(float), 2, axis=1)
    return (ends - starts).max() * call.options["spatial_scale"] > 1e6
