"""Frozen descriptions of windows and box grids, and all output-size arithmetic.

Every description has three spatial axes. One of lower `rank` has leading axes of length one, so
that each kernel is written once.
"""

from typing import NamedTuple

Shape = tuple[int, ...]
Triple = tuple[int, int, int]

# The largest kernel, stride, dilation, padding or output_size. The product of two fits in 64 bits.
MAX_SIZE = 2**31 - 1
# Deformable sample positions are 32-bit: the most pixels in one plane, or along one padded axis.
MAX_DEFORMABLE_SIZE = 2**30 - 1
# A fixed sampling ratio costs time however small the box is.
MAX_SAMPLING_RATIO = 1024


class Window(NamedTuple):
    """A sliding window: tap `t` of output `o` reads input ``o * stride + t * dilation - before``.

    `output` alone says how many windows there are. The last may run past `after` (ceil mode) or
    stop short of the input's end. `before` and `after` are never negative.
    """

    rank: int
    input: Triple
    output: Triple
    kernel: Triple
    stride: Triple
    dilation: Triple
    before: Triple
    after: Triple


class AdaptiveWindow(NamedTuple):
    """Of `m` outputs over `n` inputs, `o` covers ``floor(o n / m)`` up to ``ceil((o+1) n / m)``."""

    rank: int
    input: Triple
    output: Triple


class Average(NamedTuple):
    """The sum over each undilated window, divided by a count.

    The count is `divisor` if there is one. Otherwise it is the number of the window's cells that
    lie in the input, or with `count_padding` in the padded input. A count of zero gives zero.
    """

    window: Window | AdaptiveWindow
    count_padding: bool = False
    divisor: int | None = None


class BoxGrid(NamedTuple):
    """How each box is cut into `output` bins over a map of size `input`.

    With a `sampling_ratio` of None, bins hold whole pixels (`roi_pool`, `ps_roi_pool`). Otherwise
    they hold that many interpolated samples per axis, or about one per pixel if it is 0. If
    `position_sensitive`, bin `b` of output channel `c` reads input channel ``c * bins + b``.
    """

    rank: int
    input: Triple
    output: Triple
    scale: tuple[float, float, float]
    sampling_ratio: int | None = None
    aligned: bool = False
    position_sensitive: bool = False


def input_shape(geometry: Window | AdaptiveWindow | BoxGrid) -> Shape:
    """Return the input's spatial shape as the user sees it, with `rank` axes."""
    return geometry.input[-geometry.rank :]


def output_shape(geometry: Window | AdaptiveWindow | BoxGrid) -> Shape:
    """Return the output's spatial shape as the user sees it, with `rank` axes."""
    return geometry.output[-geometry.rank :]
