"""ROI operators, IoU and non-maximum suppression."""

from cupyops.cuda.boxes.bins import find_bad_box
from cupyops.cuda.boxes.overlap import box_iou, find_beyond, nms
from cupyops.cuda.boxes.roi import roi_average, roi_average_transpose, roi_pool, roi_pool_argmax

__all__ = [
    "box_iou",
    "find_bad_box",
    "find_beyond",
    "nms",
    "roi_average",
    "roi_average_transpose",
    "roi_pool",
    "roi_pool_argmax",
]
