"""Calls that reach each tile of the ROI operators on the CPU, and each way of sharing work."""

import numpy as np

from tests.boxes.builders import roi
from tests.cpu.edges import around
from tests.operators.formats import ChannelsLast, Formatted


def tile_edges():
    for name in ("roi_pool", "roi_align"):
        for n in around(2, 8, 16, 32, 64):
            yield roi(name, (2, n, 9, 11), 9, output_size=(3, 5))
        few = roi(name, (2, 5, 40, 50), 6, output_size=2)
        corners = [[0, 1, 1, 6, 5], [0, 3, 2, 8, 9], [0, 41, 30, 55, 38], [1, 9, 9, 12, 11]]
        yield few.having(boxes=np.array(corners, np.float32))  # a crop for each box
        yield ChannelsLast.like(few.having(boxes=np.array(corners, np.float32)))
        for n in around(16, 32):
            yield ChannelsLast.like(roi(name, (2, n, 9, 11), 9, output_size=(3, 5)))
        crowded = roi(name, (1, 19, 3, 3), 45, output_size=4)  # summed in float64
        yield from (ChannelsLast.like(crowded), Formatted.like(few))
        yield ChannelsLast.like(few, "contiguous")


def shared_out():
    yield roi("roi_pool", (1, 33, 20, 20), 60, output_size=7)
    yield roi("roi_align", (1, 33, 20, 20), 60, output_size=7)
    yield roi("ps_roi_align", (2, 90, 20, 20), 60, output_size=3)
    for name in ("roi_pool", "roi_align"):
        yield ChannelsLast.like(roi(name, (1, 33, 20, 20), 10, output_size=7))
