"""What the tests of all operators need to know of those on boxes."""

from tests.boxes import builders
from tests.operators.example_sizes import BINS, SIZES

ROI = ("roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align")
NMS = ("nms", "batched_nms")
SELECTING = ("roi_pool",)

TYPED_CALLS = [
    *(f"{name}({{}}, {{}}, 2)" for name in ROI),
    "roi_align({}, [a, a], (2, 3), spatial_scale=(0.5, 0.25))",
]
EXACT_TYPES = {
    "box_iou(a, v)": "Array",
    "nms(v, v, 0.5)": "Indices",
    "batched_nms(a, a, a, 0.5)": "Indices",
}


def catalogue(batch):
    return [call for rank in (2, 3) for call in _of_rank(batch, rank)]


def _of_rank(batch, rank):
    shape, count = (batch, 6, *SIZES[-rank:]), min(4 * batch, batch + 8)
    grid = {"output_size": BINS[-rank:], "spatial_scale": 0.5}
    calls = [
        builders.roi("roi_pool", shape, count, **grid),
        builders.roi("roi_align", shape, count, **grid),
        builders.box_iou(rank, count, 5),
        builders.nms(rank, 3 * count),
        builders.nms(rank, 3 * count, classes=2),
    ]
    if rank == 3:
        return [call.labelled("3d") for call in calls]
    shape = (batch, 12, *shape[2:])
    aligned = builders.roi("roi_align", shape, count, sampling_ratio=2, aligned=True, **grid)
    sensitive = [
        builders.roi(name, shape, count, **grid) for name in ("ps_roi_pool", "ps_roi_align")
    ]
    return [*calls, aligned.labelled("aligned"), *sensitive]
