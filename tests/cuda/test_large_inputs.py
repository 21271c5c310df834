"""Calls on large arrays and views take little memory, and one channel fills the card.

They are only planned, on outlines, so they need no memory and no time.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import pytest

from cupyops.core.geometry import (
    Average,
    Deformation,
    Selection,
    adaptive_window,
    box_grid,
    pooled_shape,
    sliding_window,
)
from tests.cuda.spying import cuda_module

outlines, pooling, roi = map(cuda_module, ("runtime.outlines", "pooling", "boxes.roi"))
FULL_CARD = cuda_module("runtime.indexing").FULL_CARD


class Planned(NamedTuple):
    temporary_bytes: int  # the most at one time
    threads: int  # of the largest launch


class Planner:
    """Makes outlines, and measures what was planned on them."""

    def __init__(self):
        self.draft = outlines.Draft(0, [])

    def array(self, shape, dtype):
        return outlines.Outline(self.draft, shape, dtype)

    def view(self, shape, dtype):
        """Give a cropped, reversed and stepped part of a larger array."""
        return self.array((*shape[:-1], 2 * shape[-1] + 3), dtype)[..., :2:-2]

    def measure(self):
        uses, threads = {}, 0
        for now, (function, arguments) in enumerate(self.draft.steps):
            if isinstance(function, functools.partial):
                threads = max(threads, math.prod(map(math.prod, function.args)))
            for x in arguments:
                if isinstance(x, outlines.Outline) and x.base().derive:
                    uses.setdefault(x.base(), []).append(now)
        held = np.zeros(len(self.draft.steps), int)
        for x, times in uses.items():
            held[times[0] : times[-1] + 1] += x.size * x.itemsize
        return Planned(held.max(), threads)


def window_over(sizes, kernel, stride):
    rank, pad = len(sizes), (kernel - 1) // 2 if stride < kernel else 0
    output = tuple((n + 2 * pad - kernel) // stride + 1 for n in sizes)
    steps = [(value,) * rank for value in (kernel, stride, 1, (pad, pad))]
    return sliding_window(sizes, output, *steps)


# Each plane has 2**28 elements.
WINDOWS = {
    "3x3": window_over((2**14, 2**14), 3, 1),
    "blocks": window_over((2**14, 2**14), 256, 256),
    "adaptive": adaptive_window((2**14, 2**14), (7, 7)),
    "global": adaptive_window((2**14, 2**14), (1, 1)),
    "long 1-D": window_over((2**28,), 1001, 1),
    "long 2-D": window_over((2**14, 2**14), 1001, 1),
    "long 3-D": window_over((2**10, 2**9, 2**9), 31, 1),
    "long and flat": window_over((4, 2**13, 2**13), 7, 1),
}
KERNELS = ["max_pool_argmax", "avg_pool", "avg_pool_transpose", "scatter_add"]


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize(
    ("kernel", "dtype"), [*((kernel, "f2") for kernel in KERNELS), (KERNELS[0], "u1")]
)
def test_pooling_one_channel_of_a_view(kernel, dtype, name):
    window, planner = WINDOWS[name], Planner()
    shape = (1, 1, *window.input[-window.rank :])
    pooled, fill = pooled_shape(shape, window), getattr(pooling, kernel)
    x, y = planner.view(shape, dtype), planner.array(pooled, dtype)
    gy, gx = planner.view(pooled, dtype), planner.array(shape, dtype)
    indices = planner.array(pooled, "i4")
    fill(
        *{
            "max_pool_argmax": (x, window, y, indices),
            "avg_pool": (x, Average(window), y),
            "avg_pool_transpose": (gy, Average(window), gx),
            "scatter_add": (gy, indices, None, Selection(shape, window.rank, window), gx),
        }[kernel]
    )
    planned = planner.measure()
    assert planned.temporary_bytes <= x.size * x.itemsize // 10
    assert planned.threads >= FULL_CARD // 4  # A slab has a thread for every 16 results.


@pytest.mark.parametrize("channels", [1, 64])
@pytest.mark.parametrize("kernel", ["maxima", "their gradient", "averages", "their transpose"])
def test_one_box_on_a_view(kernel, channels):
    planner, shape = Planner(), (1, channels, 2**14, 2**14 // channels)
    grid, pooled = box_grid(1, shape[2:], (7, 7), (1.0, 1.0)), (1, channels, 7, 7)
    x, gx = planner.view(shape, "f2"), planner.array(shape, "f2")
    boxes, y, indices = map(planner.array, [(1, 5), pooled, pooled], ["f4", "f2", "i4"])
    if kernel == "maxima":
        roi.roi_pool_argmax(x, boxes, grid, y, indices)
    elif kernel == "their gradient":
        pooling.scatter_add(y, indices, boxes, Selection(shape, 2), gx)
    elif kernel == "averages":
        roi._average(x, boxes, None, grid, y)
    else:
        roi._spread(y, boxes, None, grid, gx)
    planned = planner.measure()
    assert planned.temporary_bytes <= x.size * x.itemsize // 10
    assert planned.threads >= (y.size if kernel == "their gradient" else FULL_CARD // 2)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_deformable_convolution_at_a_long_stride_copies_no_input(dtype):
    planner, sizes = Planner(), (2**11, 2**11)
    window = sliding_window(sizes, (64, 64), (3, 3), (32, 32), (1, 1), ((1, 1), (1, 1)))
    shapes = [(1, 32, *sizes), (1, 18, 64, 64), (8, 32, 3, 3), (1, 8, 64, 64)]
    x, offset, w, y = (planner.array(shape, dtype) for shape in shapes)
    kernel = cuda_module("deformable.sampler").deform_conv.__wrapped__
    kernel(x, offset, None, w, None, Deformation(window), y)
    assert planner.measure().temporary_bytes <= x.size * x.itemsize // 10
