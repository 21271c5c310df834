"""Random calls of the operators on boxes."""

import math

from hypothesis import strategies as st

from tests.boxes import builders
from tests.boxes.cases import NMS, ROI
from tests.operators.strategies import WIDEST, each_axis, seeds, shapes, spread

box_dtypes = st.sampled_from(["float32", "float64"])


@st.composite
def rois(draw, name, work):
    sensitive = name.startswith("ps_")
    rank = 2 if sensitive else draw(st.integers(2, 3))
    bins = draw(each_axis(rank, spread(3 if sensitive or rank == 3 else 8)))
    depth = draw(spread(18)) * math.prod(bins) if sensitive else draw(spread(WIDEST))
    options = {"output_size": bins, "spatial_scale": draw(st.sampled_from([1, 0.25, 0.3, 1.7]))}
    if "align" in name:
        options["sampling_ratio"] = draw(st.integers(-1, 3))
    if name == "roi_align":
        options["aligned"] = draw(st.booleans())
    shape = draw(shapes(rank, depth, work // 20))
    return builders.roi(name, shape, draw(spread(9)), draw(box_dtypes), draw(seeds), **options)


def box_functions(name, work):
    ranks, counts = st.integers(2, 3), spread(2 * WIDEST)
    if name == "box_iou":
        return st.builds(builders.box_iou, ranks, counts, counts, box_dtypes, seeds)
    classes = spread(5) if name == "batched_nms" else st.none()
    thresholds = st.sampled_from([0.3, 0.0, 0.7, 1.0])
    return st.builds(builders.nms, ranks, counts, classes, box_dtypes, seeds, thresholds)


STRATEGIES = dict.fromkeys(ROI, rois) | dict.fromkeys(("box_iou", *NMS), box_functions)
