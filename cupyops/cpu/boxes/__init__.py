"""ROI operators, IoU and non-maximum suppression."""

from cupyops.cpu.boxes.bins import find_bad_box
from cupyops.cpu.boxes.limits import find_beyond
from cupyops.cpu.boxes.overlap import box_iou, nms
from cupyops.cpu.boxes.roi import roi_average, roi_average_transpose, roi_pool, roi_pool_argmax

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
