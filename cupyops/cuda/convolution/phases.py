"""The Python side of phases.cuh."""

import math
from typing import NamedTuple

from cupyops.core.geometry import Window
from cupyops.cuda.runtime.indexing import Divisor, divisor
from cupyops.cuda.runtime.launch import blocks_for


class Line(NamedTuple):
    """How results meet sources along one axis."""

    phases: Divisor
    points: Divisor
    taps: tuple[Divisor, Divisor]
    sources: int
    results: int
    kernel: int
    step: int
    reach: int
    shift: int
    period: int
    tap_step: int
    source_step: int
    inverse: int


def lines(window: Window, transposed: bool) -> list[Line]:
    """Describe each axis of a convolution, or of its transpose."""
    return [
        _line(m, n, kernel, 1, -dilation, before, stride)
        if transposed
        else _line(n, m, kernel, stride, dilation, -before, 1)
        for n, m, kernel, stride, dilation, before, _ in zip(*window[1:], strict=True)
    ]


def _line(
    sources: int, results: int, kernel: int, step: int, reach: int, shift: int, period: int
) -> Line:
    common = math.gcd(reach, period)
    tap_step, source_step = period // common, reach // common
    taps = blocks_for(kernel, tap_step)
    return Line(
        divisor(min(period, results)),
        divisor(blocks_for(results, period)),
        (divisor(taps), divisor(taps - 1)),
        *(sources, results, kernel, step, reach, shift, period, tap_step, source_step),
        inverse=pow(-source_step, -1, tap_step),
    )
