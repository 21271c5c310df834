"""From the arguments of pooling to a checked window."""

from collections.abc import Callable
from typing import TypeAlias

from cupyops.core import geometry
from cupyops.core.arguments import (
    bounded,
    cached,
    check_result_size,
    flag,
    integer,
    is_sequence,
    per_axis,
    sizes,
)
from cupyops.core.geometry import MAX_ELEMENTS, AdaptiveWindow, Average, Shape, Window
from cupyops.core.window_arguments import parse_window, spatial_shape

Describe: TypeAlias = Callable[..., Window | AdaptiveWindow]  # pooling_window or adaptive_window


def pooling_stride(stride: object, kernel: Shape) -> object:
    """Return the stride that pooling means: the kernel's size if it is None or empty."""
    return kernel if stride is None or (is_sequence(stride) and len(stride) == 0) else stride


@cached(trusted=3)
def pooling_window(
    function: str,
    rank: int,
    shape: Shape,
    kernel_size: object,
    stride: object,
    padding: object,
    dilation: object,
    ceil_mode: object,
) -> Window:
    """Describe the pooling of an input of `shape`."""
    input = spatial_shape(function, shape, rank)
    kernel = sizes(function, "kernel_size", kernel_size, rank)
    stride = pooling_stride(stride, kernel)
    window = parse_window(function, input, kernel, stride, padding, dilation, ceil_mode)
    span = geometry.spans(window.kernel, window.dilation)
    if any(max(pair) >= n for n, *pair in zip(span, window.before, window.after, strict=True)):
        raise ValueError(
            f"{function}: expected padding to be less than the window's size {span[-rank:]}, "
            f"got {padding!r}"
        )
    check_result_size(function, geometry.pooled_shape(shape, window))
    return window


@cached(trusted=3)
def adaptive_window(
    function: str, rank: int, shape: Shape, output_size: object
) -> Window | AdaptiveWindow:
    """Describe the adaptive pooling of an input of `shape`. A size of None keeps its axis."""
    input = spatial_shape(function, shape, rank)
    if output_size is None:
        raise TypeError(
            f"{function}: expected output_size to be an int or a sequence of ints, got None"
        )
    asked = per_axis(function, "output_size", output_size, rank)
    output = tuple(
        n if size is None else bounded(function, "output_size", output_size, [size])[0]
        for n, size in zip(input, asked, strict=True)
    )
    window = geometry.adaptive_window(input, output)
    check_result_size(function, geometry.pooled_shape(shape, window))
    return window


def parse_average(
    function: str, window: Window, count_include_pad: object, divisor_override: object
) -> Average:
    """Describe the averaging of each window."""
    count_padding = flag(function, "count_include_pad", count_include_pad)
    if divisor_override is None:
        return Average(window, count_padding)
    divisor = integer(function, "divisor_override", divisor_override)
    if not 0 < abs(divisor) <= MAX_ELEMENTS:
        raise ValueError(
            f"{function}: expected divisor_override to be non-zero and of size at most "
            f"{MAX_ELEMENTS}, got {divisor}"
        )
    return Average(window, count_padding, divisor)
