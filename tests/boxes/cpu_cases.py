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
        for n in around(4, 8, 16):  # vectors along the rows of one channel, and of two
            yield _covering(name, (1, 3, 4, 2 * n), output_size=2)
        for n in around(64):  # as many pixels as a piece of 32 channels holds, and as many bins
            yield _covering(name, (1, 33, 32, n), output_size=1)
            yield _covering(name, (1, 32, 5, 6), output_size=(32, n))
        yield _covering(name, (1, 33, 9, 17, 30), output_size=(1, 1, 2))
        yield _covering(name, (1, 33, 2, 4100), output_size=1)
    sparse = _covering("roi_align", (1, 9, 70, 90), output_size=(2, 3), sampling_ratio=2)
    yield from (sparse, ChannelsLast.like(sparse))
    yield _covering("roi_align", (1, 32, 70, 150), output_size=1, sampling_ratio=30)
    for n in around(512):  # as many pixels as a run of position-sensitive planes holds
        yield ChannelsLast.like(_covering("ps_roi_align", (1, 18, 16, n), output_size=3))


def _covering(name, shape, **options):
    """Pool one box that covers the image."""
    box = [0, *[0] * len(shape[2:]), *(np.array(shape[:1:-1]) - (name == "roi_pool"))]
    return roi(name, shape, 1, **options).having(boxes=np.array([box], np.float32))


def shared_out():
    yield roi("roi_pool", (1, 33, 20, 20), 60, output_size=7)
    yield roi("roi_align", (1, 33, 20, 20), 60, output_size=7)
    yield roi("ps_roi_align", (2, 90, 20, 20), 60, output_size=3)
    for name in ("roi_pool", "roi_align"):
        yield ChannelsLast.like(roi(name, (1, 33, 20, 20), 10, output_size=7))
        yield roi(name, (1, 1, 200, 210), 12, output_size=5)
        yield _covering(name, (1, 16, 90, 110), output_size=1)
    yield roi("ps_roi_pool", (1, 1, 200, 210), 12, output_size=1)
