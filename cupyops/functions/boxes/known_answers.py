"""The self-check's cases of the operators on boxes."""

from collections.abc import Iterator

import numpy as np

from cupyops.functions.known_answers import Case, data, windows


def cases() -> Iterator[Case]:
    """Give one case or more for each operator."""
    for rank in (2, 3):
        x = data(2, 20, *[6] * rank)
        bins = windows(x[(slice(1, 2), ..., *[slice(1, 5)] * rank)], rank, 2, 2)
        box = np.array([[1.0, *[1] * rank, *[5] * rank]])
        inclusive, shared = box - [0, *[0] * rank, *[1] * rank], {"input": x, "output_size": 2}
        yield Case("roi_pool", bins.max(axis=-1), boxes=inclusive, **shared)
        yield Case("roi_align", bins.mean(axis=-1), boxes=box, aligned=True, **shared)
        if rank == 2:
            own_bins = np.einsum("kcijij->kcij", bins.mean(axis=-1).reshape(1, 5, 2, 2, 2, 2))
            yield Case("ps_roi_pool", own_bins, boxes=box, **shared)
            yield Case("ps_roi_align", own_bins, boxes=box, **shared)

    # Each box has an IoU of 3/5 with the next, and 1/3 with the one after that.
    left, rows = np.arange(100.0), np.arange(100)
    boxes = np.stack([left, 0 * left, left + 4, 0 * left + 1], axis=1)
    common = np.maximum(4 - abs(left - left[:, None]), 0)
    yield Case("box_iou", common / (8 - common), boxes1=boxes, boxes2=boxes)
    yield Case("nms", rows[::-2], boxes=boxes, scores=left, iou_threshold=0.5)
    kept = rows[rows % 5 % 2 == 0]
    yield Case("batched_nms", kept, boxes=boxes, scores=-left, idxs=rows // 5, iou_threshold=0.5)
