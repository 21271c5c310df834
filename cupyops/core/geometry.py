"""Frozen descriptions of windows and box grids, and all output-size arithmetic.

Every description has three spatial axes. One of lower `rank` has leading axes of length one, so
that each kernel is written once.
"""

from typing import NamedTuple, TypeVar

from cupyops.core.activations import IDENTITY, Activation
from cupyops.core.symbolic import is_symbolic, larger, smaller

Shape = tuple[int, ...]
Triple = tuple[int, int, int]
Pairs = tuple[tuple[int, int], ...]  # padding: (before, after) for each axis
_Number = TypeVar("_Number", bound=float)

# The largest kernel, stride, dilation, padding or output_size. The product of two fits in 64 bits.
MAX_SIZE = 2**31 - 1
# Deformable sample positions are 32-bit: the most pixels in one plane, or along one padded axis.
MAX_DEFORMABLE_SIZE = 2**30 - 1
# A fixed sampling ratio costs time however small the box is.
MAX_SAMPLING_RATIO = 1024
# The most elements in a result: beyond any memory, yet no count of bytes overflows 64 bits.
MAX_ELEMENTS = 2**48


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

    def settled(self) -> "Window | AdaptiveWindow":
        """Choose again, now that sizes which were symbolic may be known."""
        return adaptive_window(input_shape(self), output_shape(self))


class Average(NamedTuple):
    """The sum over each undilated window, divided by a count.

    The count is `divisor` if there is one. Otherwise it is the number of the window's cells that
    lie in the input, or with `count_padding` in the padded input. A count of zero gives zero.
    """

    window: Window | AdaptiveWindow
    count_padding: bool = False
    divisor: int | None = None


class Convolution(NamedTuple):
    """A window, through which each of `groups` blocks of channels meets filters of its own."""

    window: Window
    groups: int
    activation: Activation = IDENTITY  # of the result, once any bias and residual have joined it


class Deformation(NamedTuple):
    """A window whose samples move, and are differentiated once along each of `axes`.

    Axes count from 0 to ``rank - 1``. Differentiating turns an axis's interpolation weights from
    ``(1 - t, t)`` into ``(-1, 1)``. Where gradients are found, `wanted` numbers their operands.
    """

    window: Window
    axes: frozenset[int] = frozenset()
    wanted: frozenset[int] = frozenset()


class Selection(NamedTuple):
    """How an array of indices picks one element each from an array of shape `source`.

    An index is flat within the last `rank` axes, and is int32 or int64. One out of range picks
    nothing. The leading axes of the indices and `source` match, unless boxes come with them: then
    ``indices[k, c]`` points into ``source[boxes[k, 0], c]``. A `window` promises that each index
    lies in its own window, which lets a GPU scatter without atomics.
    """

    source: Shape
    rank: int
    window: Window | AdaptiveWindow | None = None


class BoxGrid(NamedTuple):
    """How each box is cut into `output` bins over `batch` maps of size `input`.

    With a `sampling_ratio` of None, bins hold whole pixels (`roi_pool`, `ps_roi_pool`). Otherwise
    they hold that many interpolated samples per axis, or about one per pixel if it is 0. If
    `position_sensitive`, bin `b` of output channel `c` reads input channel ``c * bins + b``.
    """

    rank: int
    batch: int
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


def kernel_shape(window: Window) -> Shape:
    """Return the kernel's shape as the user sees it, with `rank` axes."""
    return window.kernel[-window.rank :]


def pooled_shape(shape: Shape, window: Window | AdaptiveWindow) -> Shape:
    """Return the shape that pooling gives to a whole array."""
    rank = window.rank
    return shape[:-rank] + window.output[-rank:]


def spans(kernel: Shape, dilation: Shape) -> Shape:
    """Return the distance that a dilated window covers along each axis."""
    return tuple((k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True))


def padded_shape(input: Shape, padding: Pairs) -> Shape:
    """Return the spatial shape of an input with its padding."""
    return tuple(n + sum(pair) for n, pair in zip(input, padding, strict=True))


def same_padding(input: Shape, span: Shape, stride: Shape) -> Pairs:
    """Return the padding that leaves ``ceil(n / stride)`` outputs, with any odd cell at the end."""
    totals = (
        larger((n - 1) // step * step + extent - n, 0)
        for n, extent, step in zip(input, span, stride, strict=True)
    )
    return tuple((total // 2, total - total // 2) for total in totals)


def window_counts(
    input: Shape, span: Shape, stride: Shape, padding: Pairs, ceil_mode: bool = False
) -> Shape:
    """Return the number of windows along each axis: less than one where none fits."""
    counts = []
    for n, extent, step, (before, after) in zip(input, span, stride, padding, strict=True):
        room = n + before + after - extent
        last = room // step
        if ceil_mode:
            last_inside = (n + before - 1) // step
            last = larger(smaller(-(-room // step), last_inside), 0)
        counts.append(last + 1)
    return tuple(counts)


def covered_shape(output: Shape, span: Shape, stride: Shape, padding: Pairs) -> Shape:
    """Return the smallest input that gives `output`: the inverse of `window_counts`."""
    return tuple(
        (m - 1) * step + extent - sum(pair)
        for m, extent, step, pair in zip(output, span, stride, padding, strict=True)
    )


def sliding_window(
    input: Shape, output: Shape, kernel: Shape, stride: Shape, dilation: Shape, padding: Pairs
) -> Window:
    """Describe a window from one value per spatial axis."""
    before, after = zip(*padding, strict=True)
    sizes = [_lift(values, 1) for values in (input, output, kernel, stride, dilation)]
    return Window._make([len(input), *sizes, _lift(before, 0), _lift(after, 0)])


def adaptive_window(input: Shape, output: Shape) -> Window | AdaptiveWindow:
    """Describe adaptive pooling: as a plain window, which is faster, where it divides evenly."""
    rank = len(input)
    axes = list(zip(input, output, strict=True))
    if is_symbolic(*input, *output) or any(n % m or n // m > MAX_SIZE for n, m in axes):
        return AdaptiveWindow(rank, _lift(input, 1), _lift(output, 1))
    kernel = tuple(n // m for n, m in axes)
    return sliding_window(input, output, kernel, kernel, (1,) * rank, ((0, 0),) * rank)


def box_grid(batch: int, input: Shape, output: Shape, scale: tuple[float, ...]) -> BoxGrid:
    """Describe bins of whole pixels from one value per spatial axis."""
    return BoxGrid(len(input), batch, _lift(input, 1), _lift(output, 1), _lift(scale, 1.0))


def _lift(values: tuple[_Number, ...], fill: _Number) -> tuple[_Number, _Number, _Number]:
    depth, height, width = (fill,) * (3 - len(values)) + values
    return depth, height, width
