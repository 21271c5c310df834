"""Where sliding windows lie, one axis at a time."""

from typing import NamedTuple

import numpy as np


def per_axis(value, rank):
    values = list(value) if isinstance(value, tuple | list | np.ndarray) else [value]
    return values * rank if len(values) == 1 else values


def ceil_div(a, b):
    return -(-a // b)


def pad_pairs(padding, rank):
    padding = 0 if isinstance(padding, str) else padding
    return [tuple(per_axis(pad, 2)) for pad in per_axis(padding, rank)]


class Axis(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    def position(self, output, tap):
        return output * self.stride + tap * self.dilation - self.before

    def pixels(self, output):
        """The positions inside the input that a window reads."""
        first, last = self.position(output, 0), self.position(output, self.kernel - 1)
        spanned = range(max(first, 0), min(last + 1, self.size))
        return [position for position in spanned if (position - first) % self.dilation == 0]


def window_axes(sizes, kernel_size, stride=1, padding=0, dilation=1, ceil_mode=False):
    rank = len(sizes)
    steps = (per_axis(value, rank) for value in (kernel_size, stride, dilation))
    axes = []
    for size, kernel, step, gap, pads in zip(sizes, *steps, pad_pairs(padding, rank), strict=True):
        before, after = pads
        span = (kernel - 1) * gap + 1
        if isinstance(padding, str) and padding == "same":
            missing = max((ceil_div(size, step) - 1) * step + span - size, 0)
            before, after = missing // 2, missing - missing // 2
        slack = size + before + after - span
        outputs = slack // step + 1
        if ceil_mode:
            outputs = ceil_div(slack, step) + 1
            if (outputs - 1) * step - before >= size:
                outputs -= 1
            outputs = max(outputs, 1)
        axes.append(Axis(size, kernel, step, gap, before, after, outputs))
    return axes
